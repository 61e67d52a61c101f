// Loops that keep the vector units full and touch no memory: the limit on each kind of step, and the control for threads.

#include "kernel_vectors.h"

// Returns how many operations it did, at `each` to a lane.
template <class Operation>
int64_t repeat(int64_t turns, int each, Operation operation) {
    constexpr int SUMS = 12;
    Ints sums[SUMS], x = splat<int32_t>(turns), w = x + 1;
    UNROLLED for (int k = 0; k < SUMS; k++) sums[k] = x + k;
    for (int64_t turn = 0; turn < turns; turn++)
        UNROLLED for (int k = 0; k < SUMS; k++) {
#ifdef X86
            asm volatile("" : "+v"(x));
#else
            asm volatile("" : "+m"(x));
#endif
            sums[k] = operation(sums[k], x, w);
        }
    UNROLLED for (int k = 0; k < SUMS; k++) [[maybe_unused]] volatile Ints kept = sums[k];
    return turns * SUMS * LANES * each;
}

#define LOOP(name, each, result) \
    extern "C" [[gnu::visibility("default")]] int64_t name(int64_t turns) { \
        return repeat(turns, each, [](Ints sum, Ints x, Ints w) LAMBDA { return result; }); \
    }

LOOP(DENSE, 1, sum + x * w)
LOOP(FOREST, 1, sum < x ? w : sum)
#ifdef X86
LOOP(BYTES, 4, add_bytes(sum, x, w))
LOOP(PAIRS, 2, add_pairs(sum, x, w))
LOOP(TRUNCATING, 2, add_high_halves(sum, x, w))
#endif
