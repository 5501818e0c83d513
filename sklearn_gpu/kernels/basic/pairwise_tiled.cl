// All distances between the rows of x and y, in the order of summation of distance.cl.
//
// A group of 16 x 16 items takes 32 x 32 pairs, through local memory, 16 features at a time.
//   result_t, weight_t

#define SIDE 16
#define OWN 2
#define TILE (SIDE * OWN)
#define CHUNK 16

#define FOR_OWN_PAIRS \
    _Pragma("unroll") for (int a = 0; a < OWN; a++) _Pragma("unroll") for (int b = 0; b < OWN; b++)
#define X(j) x_tile[j][down + a * SIDE]
#define Y(j) y_tile[j][across + b * SIDE]

kernel void pairwise(global const x_t* x, long n_x, global const y_t* y, long n_y, int n_features,
                     global const weight_t* weights, double p, global result_t* result) {
    local double x_tile[CHUNK][TILE + 1], y_tile[CHUNK][TILE + 1];
#if DIRECTIONS
    local Direction of_x[TILE], of_y[TILE];
#endif
    const int down = ITEM / SIDE, across = ITEM % SIDE;
    const long n_x_tiles = CEIL_DIV(n_x, TILE), n_y_tiles = CEIL_DIV(n_y, TILE);
    for (long task = GROUP_ID; task < n_x_tiles * n_y_tiles; task += N_GROUPS) {
        const long first_x = task % n_x_tiles * TILE, first_y = task / n_x_tiles * TILE;
#if DIRECTIONS
        sync_group();
        for (int i = TEAM_ID; i < TILE; i += N_TEAMS) {
            const Direction x_found =
                team_direction_of_x(x + min(first_x + i, n_x - 1) * n_features, n_features);
            const Direction y_found =
                team_direction_of_y(y + min(first_y + i, n_y - 1) * n_features, n_features);
            if (LEADS_TEAM) of_x[i] = x_found, of_y[i] = y_found;
        }
#endif
        double s[OWN][OWN][8] = {{{0}}}, seconds[OWN][OWN] = {{0}};
        int size = 0;
        for (int start = 0; start < n_features; start += CHUNK) {
            size = min(n_features - start, CHUNK);
            sync_group();
            for (int i = down; i < TILE && across < size; i += SIDE) {
                x_tile[across][i] =
                    CENTRED(of_x[i],
                            READ_VALUE(x, min(first_x + i, n_x - 1) * n_features + start + across));
                y_tile[across][i] =
                    CENTRED(of_y[i],
                            READ_VALUE(y, min(first_y + i, n_y - 1) * n_features + start + across));
            }
            sync_group();
            for (int j = 0; j + 8 <= size; j += 8)
#pragma unroll
                for (int sum = 0; sum < 8; sum++) FOR_OWN_PAIRS
            s[a][b][sum] =
                fold(s[a][b][sum], term(X(j + sum), Y(j + sum), WEIGHT(start + j + sum), p));
            for (int j = 0; HAS_SECOND && j < size; j++)
                FOR_OWN_PAIRS seconds[a][b] += second_term(X(j), Y(j));
        }
        FOR_OWN_PAIRS {
            double total = FOLD_ARRAY(s[a][b]);
            for (int j = size - size % 8; j < size; j++)
                total = fold(total, term(X(j), Y(j), WEIGHT(n_features - size + j), p));
            const long row = first_x + down + a * SIDE, column = first_y + across + b * SIDE;
            if (row >= n_x || column >= n_y) continue;
            const double second = seconds[a][b];
#if DIRECTIONS
            const double key = keys_of_products(total, of_x[down + a * SIDE].squared_length *
                                                           of_y[across + b * SIDE].squared_length);
#endif
            double distance = FINISH;
#ifdef POWER
            distance = mended(distance, total, x + row * n_features, y + column * n_features,
                              n_features, weights, p);
#endif
            result[row * n_y + column] = distance;
        }
    }
}
