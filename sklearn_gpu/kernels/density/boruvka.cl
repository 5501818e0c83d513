// The steps of Boruvka's rounds, around the visits that find each row's lightest edge.
//
// A component's winner is its row with the lightest edge, or -1. It is stored at the root.

kernel void start_records(global const double* keys, global const long* indices, long n_rows, int k,
                          global const long* cores, double alpha, global long* kept) {
    global Record* records = (global Record*)kept;
    FOR_EACH(row, n_rows) {
        const long last = row * k + k - 1;
        records[row].best = edge_past(NO_WEIGHT);
        records[row].floor = edge_between(row, indices[last], cores[row], keys[last], alpha);
    }
}

// Forgets the edges that no longer leave their components.
kernel void start_round(global const int* components, long n_rows, global long* kept,
                        global int* winners) {
    global Record* records = (global Record*)kept;
    FOR_EACH(row, n_rows) {
        const Edge best = records[row].best;
        if (best.weight != NO_WEIGHT && components[lower_end(best)] == components[higher_end(best)])
            records[row].best = edge_past(NO_WEIGHT);
        records[row].cap = NO_WEIGHT;
        winners[row] = -1;
    }
}

kernel void elect(global const int* components, long n_rows, global const long* kept,
                  volatile global int* winners) {
    global const Record* records = (global const Record*)kept;
    FOR_EACH(row, n_rows) {
        const Edge own = records[row].best;
        if (own.weight == NO_WEIGHT) continue;
        global int* place = (global int*)winners + components[row];
        int winner = winners[components[row]];
        while (winner < 0 || is_lighter(own, records[winner].best)) {
            const int seen = atomic_cmpxchg(place, winner, (int)row);
            winner = seen == winner ? (int)row : seen;
        }
    }
}

// Writes the component of each row that may have an edge lighter than the winner's, and else -1.
// Such a row will look `slack` times as far, so that its floor lasts into later rounds.
kernel void find_unsettled(global const int* components, long n_rows, global const int* winners,
                           double slack, global long* kept, global int* unsettled) {
    global Record* records = (global Record*)kept;
    FOR_EACH(row, n_rows) {
        const int winner = winners[components[row]];
        const Edge best = winner < 0 ? edge_past(NO_WEIGHT) : records[winner].best;
        unsettled[row] = is_lighter(records[row].floor, best) ? components[row] : -1;
        if (winner >= 0) records[row].cap = as_long(as_double(best.weight) * slack);
    }
}

kernel void raise_floors(global const int* searched, long n_searched, global long* kept) {
    global Record* records = (global Record*)kept;
    FOR_EACH(i, n_searched) records[searched[i]].floor = edge_to_beat(records + searched[i]);
}

kernel void postpone(global const int* roots, long n_roots, global int* winners) {
    FOR_EACH(i, n_roots) winners[roots[i]] = -1;
}

// Adds the winners' edges to the tree. Each is stored at the root that it ends, so none at row 0.
kernel void join(global const int* winners, long n_rows, global const long* kept,
                 global int* parents, global long* tree, global int* n_edges) {
    global const Record* records = (global const Record*)kept;
    int n_added = 0;
    FOR_EACH(root, n_rows) {
        if (winners[root] < 0) continue;
        const Edge edge = records[winners[root]].best;
        const int ended = unite(parents, lower_end(edge), higher_end(edge));
        if (ended < 0) continue;  // The other component chose it too.
        ((global Edge*)tree)[ended] = edge;
        n_added++;
    }
    if (n_added) atomic_add(n_edges, n_added);
}
