// All distances between the rows of x and y, in the order of summation of distance.cl.
//
// A task takes TILE_Y rows of y, one per vector lane, and transposes them to float64 once for its
// TILE_X rows of x. Wide rows go through in chunks of features.
//   result_t, weight_t
//   TILE_X, TILE_Y  TILE_Y doubles fill a vector register

#define CHUNK 256
#define X(j) ((real)x_tile[i][j])
#define Y(j) y_tile[j]

kernel void pairwise(global const x_t* x, long n_x, global const y_t* y, long n_y, int n_features,
                     global const weight_t* weights, double p, global result_t* result) {
    const long n_x_tiles = CEIL_DIV(n_x, TILE_X), n_y_tiles = CEIL_DIV(n_y, TILE_Y);
    double x_tile[TILE_X][CHUNK];
    real y_tile[CHUNK], carried[TILE_X][8], seconds[TILE_X];
    Direction of_x[TILE_X], of_y[TILE_Y];
    long held_x = -1;
    FOR_EACH(task, n_x_tiles * n_y_tiles) {
        const long first_x = task / n_y_tiles * TILE_X, first_y = task % n_y_tiles * TILE_Y;
        const int height = min(n_x - first_x, (long)TILE_X),
                  width = min(n_y - first_y, (long)TILE_Y);
#if DIRECTIONS
        for (int i = 0; held_x != first_x && i < height; i++)
            of_x[i] = direction_of_x(x + (first_x + i) * n_features, n_features);
        real y_squared_lengths = 0;
        for (int lane = 0; lane < TILE_Y; lane++) {
            of_y[lane] =
                direction_of_y(y + (first_y + min(lane, width - 1)) * n_features, n_features);
            y_squared_lengths[lane] = of_y[lane].squared_length;
        }
#endif
        for (int start = 0; start == 0 || start < n_features; start += CHUNK) {
            const int size = min(n_features - start, CHUNK);
            if (held_x != first_x || n_features > CHUNK)
                for (int i = 0; i < height; i++)
                    for (int j = 0; j < size; j++)
                        x_tile[i][j] =
                            CENTRED(of_x[i], READ_VALUE(x, (first_x + i) * n_features + start + j));
            held_x = first_x;
            for (int lane = 0; lane < TILE_Y; lane++) {
                global const y_t* row = y + (first_y + min(lane, width - 1)) * n_features + start;
                for (int j = 0; j < size; j++)
                    ((double*)y_tile)[j * TILE_Y + lane] = CENTRED(of_y[lane], READ_VALUE(row, j));
            }

            for (int i = 0; i < height; i++) {
                real s[8], total = 0, second = HAS_SECOND && start ? seconds[i] : 0;
                for (int j = 0; HAS_SECOND && j < size; j++) second += second_term(X(j), Y(j));
                if (HAS_SECOND) seconds[i] = second;
                int j = 0;
                if (n_features >= 8) {
#pragma unroll
                    for (int sum = 0; sum < 8; sum++) s[sum] = start ? carried[i][sum] : 0;
                    for (; j + 8 <= size; j += 8)
#pragma unroll
                        for (int sum = 0; sum < 8; sum++)
                            s[sum] = fold(s[sum],
                                          term(X(j + sum), Y(j + sum), WEIGHT(start + j + sum), p));
                    if (start + CHUNK < n_features) {
#pragma unroll
                        for (int sum = 0; sum < 8; sum++) carried[i][sum] = s[sum];
                        continue;
                    }
                    total = FOLD_ARRAY(s);
                }
                for (; j < size; j++) total = fold(total, term(X(j), Y(j), WEIGHT(start + j), p));
#if DIRECTIONS
                const real key =
                    keys_of_products(total, of_x[i].squared_length * y_squared_lengths);
#endif
                real distance = FINISH;
#ifdef POWER
                for (int lane = 0; lane < width; lane++)
                    distance[lane] =
                        mended(distance[lane], total[lane], x + (first_x + i) * n_features,
                               y + (first_y + lane) * n_features, n_features, weights, p);
#endif
                global result_t* target = result + (first_x + i) * n_y + first_y;
                if (width == TILE_Y)
                    PASTE(vstore, TILE_Y)(PASTE(convert_, PASTE(result_t, TILE_Y))(distance), 0,
                                          target);
                else
                    for (int lane = 0; lane < width; lane++) target[lane] = distance[lane];
            }
        }
    }
}
