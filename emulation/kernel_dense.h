// Dense layers on x86, with two or four factors in each 32-bit lane. blindmap.emulation.layouts lays out the
// weights, and proves that the narrow sums are exact.
#pragma once

#include <algorithm>
#include <utility>

#include "kernel_block.h"

// How many of a row's vectors the registers hold sums for.
constexpr int SPAN = VECTOR_BYTES == 64 ? 4 : 2;

// `sums` += the products of `count` packed inputs, `stride` vectors apart, with their words of weights.
template <auto add, int OUTPUTS, int VECTORS>
INLINE void multiply(Ints (&sums)[OUTPUTS][VECTORS], const Ints *x, int stride, const int32_t *w, int64_t count, Prefetcher &prefetcher) {
    Prefetcher fetch = prefetcher;
    do {
        fetch();
        UNROLLED for (int o = 0; o < OUTPUTS; o++) {
            const Ints weight = splat<int32_t>(w[o]);
            UNROLLED for (int k = 0; k < VECTORS; k++) sums[o][k] = add(sums[o][k], x[k], weight);
        }
        x += stride, w += TILE_OUTPUTS;
    } while (--count);
    prefetcher = fetch;
}

// Inputs and weights of 16 bits.
struct Pairs {
    static int64_t tile_words(const Step &s) { return (s.terms + 1) / 2 * TILE_OUTPUTS; }

    INLINE static void pack(const Step &s, const Operand *a, const Narrow *rows, Narrow *packed) {
        for (int64_t i = 0, last = s.terms - 1; i <= last; i += 2) {
            const Narrow low = load<int32_t>(rows, a[i]), high = load<int32_t>(rows, a[std::min(i + 1, last)]);
            UNROLLED for (int k = 0; k < ROW_VECTORS; k++) packed[i / 2].at[k] = paired(low.at[k], high.at[k]);
        }
    }

    template <int OUTPUTS>
    [[gnu::noinline]] static void sum(const Step &s, const Ints *x, const int32_t *w, const int64_t *bias, Narrow *out, Prefetcher &fetch) {
        for (int first = 0; first < ROW_VECTORS; first += SPAN) {
            Ints sums[OUTPUTS][SPAN];
            UNROLLED for (int i = 0; i < OUTPUTS * SPAN; i++) sums[i / SPAN][i % SPAN] = splat<int32_t>(bias[i / SPAN]);
            multiply<add_pairs>(sums, x + first, ROW_VECTORS, w, (s.terms + 1) / 2, fetch);
            UNROLLED for (int i = 0; i < OUTPUTS * SPAN; i++) out[i / SPAN].at[first + i % SPAN] = sums[i / SPAN][i % SPAN];
        }
    }
};

// Inputs and weights of 8 bits. `s.first_code` becomes byte 0. Each run of words follows its sums' starting values.
struct Bytes {
    static int64_t tile_words(const Step &s) { return ((s.terms + 3) / 4 + s.run - 1) / s.run * (s.run + 1) * TILE_OUTPUTS; }

    INLINE static void pack(const Step &s, const Operand *a, const Narrow *rows, Narrow *packed) {
        const Ints zero = splat<int32_t>(s.first_code * 0x01010101);
        for (int64_t i = 0, last = s.terms - 1; i <= last; i += 4) {
            Narrow quad = load<int32_t>(rows, a[i]);
            UNROLLED for (int byte = 1; byte < 4; byte++) {
                const Narrow next = load<int32_t>(rows, a[std::min(i + byte, last)]);
                UNROLLED for (int k = 0; k < ROW_VECTORS; k++) quad.at[k] += next.at[k] << 8 * byte;
            }
            UNROLLED for (int k = 0; k < ROW_VECTORS; k++) packed[i / 4].at[k] = quad.at[k] - zero;
        }
    }

    template <int OUTPUTS>
    [[gnu::noinline]] static void sum(const Step &s, const Ints *x, const int32_t *words, const int64_t *bias, Narrow *out, Prefetcher &fetch) {
        const int64_t quads = (s.terms + 3) / 4, run = s.run;
        for (int first = 0; first < ROW_VECTORS; first += SPAN) {
            const int32_t *w = words;
            for (int64_t done = 0; done < quads; done += run, w += (run + 1) * TILE_OUTPUTS) {
                Ints sums[OUTPUTS][SPAN];
                UNROLLED for (int i = 0; i < OUTPUTS * SPAN; i++) sums[i / SPAN][i % SPAN] = splat<int32_t>(VNNI ? bias[i / SPAN] : w[i / SPAN]);
                multiply<add_bytes>(sums, x + done * ROW_VECTORS + first, ROW_VECTORS, w + TILE_OUTPUTS, std::min(run, quads - done), fetch);
                UNROLLED for (int i = 0; i < OUTPUTS * SPAN; i++) {
                    Ints &total = out[i / SPAN].at[first + i % SPAN];
                    total = total_of_bytes(sums[i / SPAN][i % SPAN]) + (VNNI ? Ints{} : done ? total : splat<int32_t>(bias[i / SPAN]));
                }
            }
        }
    }
};

// hls4ml's default: each product is rounded down, and the sum wraps within 16 bits. Two events share a lane.
// With w = a * 2^drop + b, a term is x * a plus the high half of x * (b << 16 - drop). Few weights have an a.
struct Truncating {
    static int64_t tile_words(const Step &s) { return (s.terms + 1) * TILE_OUTPUTS; }

    INLINE static void pack(const Step &s, const Operand *a, const Narrow *rows, Narrow *packed) {
        Ints *x = packed->at;
        for (int64_t i = 0, terms = s.terms; i < terms; i++) {
            const Narrow row = load<int32_t>(rows, a[i]);
            *x++ = paired(row.at[0], row.at[1]), *x++ = paired(row.at[2], row.at[3]);
        }
    }

    // A tile's first words say where each output's list of (term, a) starts in `s.extra`. A term of -1 ends it.
    template <int OUTPUTS>
    [[gnu::noinline]] static void sum(const Step &s, const Ints *x, const int32_t *w, const int64_t *bias, Narrow *out, Prefetcher &fetch) {
        Ints sums[OUTPUTS][2];
        UNROLLED for (int o = 0; o < OUTPUTS; o++) sums[o][0] = sums[o][1] = Ints(Shorts{} + int16_t(bias[o]));
        multiply<add_high_halves>(sums, x, 2, w + TILE_OUTPUTS, s.terms, fetch);
        UNROLLED for (int o = 0; o < OUTPUTS; o++) {
            for (const int32_t *large = static_cast<const int32_t *>(s.extra) + 2 * w[o]; large[0] >= 0; large += 2)
                UNROLLED for (int k = 0; k < 2; k++)
                    sums[o][k] = Ints(Shorts(sums[o][k]) + Shorts(x[2 * large[0] + k]) * Shorts(splat<int32_t>(large[1])));
            UNROLLED for (int k = 0; k < 2; k++) out[o].at[2 * k] = sums[o][k] << 16 >> 16, out[o].at[2 * k + 1] = sums[o][k] >> 16;
        }
    }
};

// Sums that are cast together: few enough to be still in the nearest cache.
constexpr int CAST_TOGETHER = 32;

[[gnu::noinline]] inline void cast_sums(const Step &s, Block &block, int64_t first, int64_t end) {
    const auto sum = [sums = block.rows + s.out](int64_t i) LAMBDA { return sums[i]; };
    if (s.accumulator.parts) block.write<int32_t>(s, s.accumulator, first, end, sum);
    if (s.result.parts) block.write_cheap<int32_t, CLIP | AS_FLOAT, CLIP | AS_FLOAT | FROM_FLOAT, CLIP | DROP, DROP | WRAP>(s, first, end, sum);
}

template <class Packing>
void packed_dense(const Step &s, Block &block) {
    static constexpr decltype(&Packing::template sum<1>) sum_tile[] = {
        Packing::template sum<1>, Packing::template sum<2>, Packing::template sum<3>, Packing::template sum<4>};
    const int64_t tiles = (s.outputs + TILE_OUTPUTS - 1) / TILE_OUTPUTS, tile_words = Packing::tile_words(s);
    const Operand *a = s.a;
    int64_t summed = 0, cast = 0;
    for (int64_t group = 0; group < s.groups; group++)
        for (int64_t row = 0; row < s.rows; row++, a += s.terms) {
            Packing::pack(s, a, block.rows, block.scratch);
            const int32_t *w = static_cast<const int32_t *>(s.weights) + group * tiles * tile_words;
            for (int64_t left = s.outputs; left > 0; left -= TILE_OUTPUTS, w += tile_words) {
                const int64_t outputs = std::min<int64_t>(left, TILE_OUTPUTS);
                sum_tile[outputs - 1](s, block.scratch->at, w, s.bias + summed, block.rows + s.out + summed, block.prefetcher);
                summed += outputs;
                if (summed - cast >= CAST_TOGETHER || summed == s.size) cast_sums(s, block, std::exchange(cast, summed), summed);
            }
        }
}
