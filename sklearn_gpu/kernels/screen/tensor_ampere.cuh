// The copies and products of sm_80 and later: every thread copies, and mma.sync multiplies.

#define DYNAMIC_SHARED_BYTES 101376

struct Pipeline : Stages {
    static __forceinline__ void copy(void* target, const void* source) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(target)),
                     "l"(source)
                     : "memory");
    }

    static __forceinline__ bool fetches(int) { return true; }
    __forceinline__ void open() {}
    __forceinline__ void start() { __syncthreads(); }

    __forceinline__ void fetch(const Step& step, int) {
        UNROLLED(round, STEP_PIECES * TILE / GROUP) {
            const int i = round * GROUP + ITEM;
            if (i >= step.n_pieces * TILE) break;
            copy(rows[step.slot] + i, step.rows + i);
            if (step.queries) copy(queries[step.query_slot] + i, step.queries + i);
        }
        if (step.units && ITEM < TILE / 4) {
            copy(units[step.slot] + 4 * ITEM, step.units + 4 * ITEM);
            copy(norms[step.slot] + 4 * ITEM, step.norms + 4 * ITEM);
        }
        fetch_nothing();
    }

    // Every step commits a group of copies, so that counting groups counts steps.
    __forceinline__ void fetch_nothing() { asm volatile("cp.async.commit_group;" ::: "memory"); }

    // The barrier also tells that all are done with the step before, whose slot is fetched next.
    __forceinline__ void acquire(int, int) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
    }

    __forceinline__ void release(int) {}
    __forceinline__ void release_as_warp(int) {}
};

ALWAYS_INLINE void load_blocks(uint (&blocks)[4], const uint4* own_row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(shared_address(own_row))
                 : "memory");
}

template <int n_pieces>
ALWAYS_INLINE void multiply_pieces(const uint4* queries, const uint4* rows, int warp, bool,
                                   float (&d)[64]) {
    const int own = ITEM % 32 / 16 * PANEL + ITEM % 16;
    UNROLLED(i, n_pieces / 2) {
        uint a[4], b[4];
        load_blocks(a, queries + 2 * i * PANEL + warp * 16 + own);
        UNROLLED(pair, TILE / 16) {
            load_blocks(b, rows + 2 * i * PANEL + 16 * pair + own);
            UNROLLED(block, 2) {
                float* own_dots = d + 8 * pair + 4 * block;
                asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                    "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                    : "+f"(own_dots[0]), "+f"(own_dots[1]), "+f"(own_dots[2]), "+f"(own_dots[3])
                    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[block]), "r"(b[block + 2]));
            }
        }
    }
}

ALWAYS_INLINE void start_products(float (&d)[64]) {
    UNROLLED(i, 64) d[i] = 0;
}
ALWAYS_INLINE void finish_products(float (&d)[64]) {}
