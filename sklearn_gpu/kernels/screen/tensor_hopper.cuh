// Hopper's copies and products: one thread starts bulk copies, and wgmma reads shared memory
// itself. Barriers in shared memory say when a stage is full, and when all warps are done with it.

#ifndef DYNAMIC_SHARED_BYTES
#define DYNAMIC_SHARED_BYTES 101424
#endif
#define HAS_SPARE_SHARED  // Some other generations have only as much as the pipeline takes.

ALWAYS_INLINE bool is_elected() {
    int elected;
    asm volatile("{.reg .pred one; elect.sync _|one, 0xffffffff; selp.b32 %0, 1, 0, one;}"
                 : "=r"(elected));
    return elected;
}

struct Pipeline : Stages {
    ulong full[STAGES], empty[STAGES];

    static __forceinline__ void wait(ulong& gate, int parity) {
        asm volatile(
            "{.reg .pred open; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 open, [%0], %1;"
            "@!open bra.uni AGAIN;}" ::"r"(shared_address(&gate)),
            "r"(parity)
            : "memory");
    }

    __forceinline__ void copy(void* target, const void* source, int n_bytes, int slot) {
        asm volatile(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
            "[%0], [%1], %2, [%3];" ::"r"(shared_address(target)),
            "l"(source), "r"(n_bytes), "r"(shared_address(full + slot))
            : "memory");
    }

    __forceinline__ void copy_once(void* target, const void* source, int n_bytes, int slot) {
        asm volatile(
            "{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
            "[%0], [%1], %2, [%3], policy;}" ::"r"(shared_address(target)),
            "l"(source), "r"(n_bytes), "r"(shared_address(full + slot))
            : "memory");
    }

    static __forceinline__ bool fetches(int warp) { return warp == 0; }

    __forceinline__ void open() {
        if (ITEM < STAGES) {
            asm volatile(
                "mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(full + ITEM)));
            asm volatile(
                "mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(empty + ITEM)),
                "n"(GROUP));
        }
    }

    __forceinline__ void start() {
        asm volatile("fence.proxy.async;" ::: "memory");  // Bulk copies must see ordinary writes.
        __syncthreads();
    }

    // `parity` is that of the number of times that the slot was filled before.
    __forceinline__ void fetch(const Step& step, int parity) {
        wait(empty[step.slot], parity ^ 1);
        if (!is_elected()) return;
        const int n_bytes = step.n_pieces * PIECE_BYTES;
        const int per_row_bytes = step.n_tiles * 4 * TILE;
        const int total = (step.n_tiles + (step.queries ? 1 : 0)) * n_bytes +
                          (step.units ? 2 * per_row_bytes : 0);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                         shared_address(full + step.slot)),
                     "r"(total)
                     : "memory");
        UNROLLED(tile, TILES_AT_ONCE) {
            if (tile == step.n_tiles) break;
            uint4* target = rows[step.slot] + tile * STEP_PIECES * TILE;
            if (step.is_read_once)
                copy_once(target, step.rows + tile * step.tile_stride, n_bytes, step.slot);
            else
                copy(target, step.rows + tile * step.tile_stride, n_bytes, step.slot);
        }
        if (step.queries) copy(queries[step.query_slot], step.queries, n_bytes, step.slot);
        if (step.units) {
            copy(units[step.slot], step.units, per_row_bytes, step.slot);
            copy(norms[step.slot], step.norms, per_row_bytes, step.slot);
        }
    }

    __forceinline__ void fetch_nothing() {}
    __forceinline__ void acquire(int slot, int parity) { wait(full[slot], parity); }

    __forceinline__ void arrive(int slot, int n_threads) {
        asm volatile(
            "mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(empty + slot)),
            "r"(n_threads)
            : "memory");
    }

    // Each thread speaks for its own reads of the units and norms. The barrier alone doesn't order
    // those before the next bulk copy, which can overtake a load that is still queued.
    __forceinline__ void release(int slot) {
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        arrive(slot, 1);
    }

    // Only wgmma has read the slot, and it has finished for the whole warp.
    __forceinline__ void release_as_warp(int slot) {
        __syncwarp();
        if (is_elected()) arrive(slot, 32);
    }
};

// Adjacent 8 x 8 blocks are a piece apart along the features, and 128 bytes apart along the rows.
ALWAYS_INLINE ulong descriptor_of(const uint4* first) {
    return shared_address(first) >> 4 | (ulong)(PIECE_BYTES >> 4) << 16 | (ulong)(128 >> 4) << 32;
}

#define EIGHT_DOTS(i)                                                                           \
    "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), \
        "+f"(d[i + 6]), "+f"(d[i + 7])
#define ALL_DOTS                                                                                  \
    EIGHT_DOTS(0), EIGHT_DOTS(8), EIGHT_DOTS(16), EIGHT_DOTS(24), EIGHT_DOTS(32), EIGHT_DOTS(40), \
        EIGHT_DOTS(48), EIGHT_DOTS(56)

template <int n_pieces>
ALWAYS_INLINE void multiply_pieces(const uint4* queries, const uint4* rows, int warp,
                                   bool continues, float (&d)[64]) {
    const ulong a = descriptor_of(queries + warp / 4 * 64), b = descriptor_of(rows);
    asm volatile("wgmma.fence.sync.aligned;" : ALL_DOTS::"memory");
    UNROLLED(i, n_pieces / 2) {
        const int offset = i * (2 * PIECE_BYTES >> 4);
        asm volatile(
            "{.reg .pred adds; setp.ne.b32 adds, %66, 0;"
            "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
            "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
            "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"
            "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
            "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
            "}, %64, %65, adds, 1, 1, 0, 0;}"
            : ALL_DOTS
            : "l"(a + offset), "l"(b + offset), "r"((int)(continues || i > 0)));
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

ALWAYS_INLINE void start_products(float (&d)[64]) {}  // The first wgmma overwrites them.

ALWAYS_INLINE void finish_products(float (&d)[64]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ALL_DOTS::"memory");
}
