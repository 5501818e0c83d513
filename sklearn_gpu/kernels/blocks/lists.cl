// Each query's candidates for a radius, in any order. Those that it has no room for are counted.

ALWAYS_INLINE void take_pair(const Queries* all, long query, long position, bool serves_both) {
    int row = all->order[position], n_copies = 1;
    // The point of a row without a direction is only 1 from a query's.
    if (!kept_direction(all->row_directions, row).exists &&
        all->keys[query] < KEY_WITHOUT_DIRECTION)
        return;
    for (int copy = all->next_copies[row]; copy; copy = all->next_copies[copy]) n_copies++;
    const int first = atomic_add(all->counts + query, n_copies);
    if (first + n_copies > all->room) return;
    for (int i = 0; i < n_copies; i++, row = all->next_copies[row])
        all->ids[query * all->room + first + i] = row;
}
