// Finds each row's original: the first row with the same values. A hash only proposes it.

#ifdef __CUDACC__
#define atomic_cmpxchg atomicCAS
#endif

#define EMPTY INT_MAX

ALWAYS_INLINE ulong mixed(ulong bits) {
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93u;
    return bits ^ bits >> 32;
}

kernel void hash_rows(global const y_t* rows, long n_rows, int n_features, global ulong* hashes) {
    FOR_EACH_TEAM(row, n_rows) {
        ulong hash = 0;
        for (int j = TEAM_RANK; j < n_features; j += TEAM) {
            const double value = READ_VALUE(rows, row * n_features + j);
            hash += mixed((value == 0 ? 0 : as_ulong(value)) + (j + 1) * 0x9e3779b97f4a7c15u);
        }
        ADD_OVER_TEAM(hash);
        if (LEADS_TEAM) hashes[row] = hash;
    }
}

// Each hash gets a slot of the table, which ends up holding the first row that has it.
kernel void claim_slots(global const ulong* hashes, long n_rows, global int* table, long n_slots,
                        global uint* slots) {
    FOR_EACH(row, n_rows) {
        long slot = hashes[row] % n_slots;
        int holder;
        while ((holder = atomic_cmpxchg(table + slot, EMPTY, (int)row)) != EMPTY &&
               hashes[holder] != hashes[row])
            slot = (slot + 1) % n_slots;
        if (holder != EMPTY && row < holder) atomic_min(table + slot, (int)row);
        slots[row] = slot;
    }
}

// Also lists the originals, in scattered order.
kernel void compare_rows(global const y_t* rows, long n_rows, int n_features, long step,
                         global const int* table, global const uint* slots, global int* originals,
                         global int* distinct, global int* n_distinct) {
    FOR_EACH_TEAM(position, n_rows) {
        const long row = position * step % n_rows, first = table[slots[row]];
        int n_unequal = first == row;
        for (int j = TEAM_RANK; j < n_features && first != row; j += TEAM)
            n_unequal +=
                READ_VALUE(rows, row * n_features + j) != READ_VALUE(rows, first * n_features + j);
        ADD_OVER_TEAM(n_unequal);
        if (!LEADS_TEAM) continue;
        originals[row] = n_unequal ? row : first;
        if (n_unequal) distinct[atomic_inc(n_distinct)] = row;
    }
}
