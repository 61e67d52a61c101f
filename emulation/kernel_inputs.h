// From events of real numbers to rows of codes.
#pragma once

#include <algorithm>

#include "kernel_block.h"

// The inputs take the workspace's first rows, still as floats.
inline void transpose(const float *x, int64_t inputs, Narrow *rows) {
#ifdef X86
    if (inputs >= 4) {
        for (int64_t next = 0; next < inputs; next += 4) {
            const int64_t column = std::min(next, inputs - 4);
            UNROLLED for (int k = 0; k < ROW_VECTORS; k++) {
                // Loads do the moves between a vector's 128-bit parts, which leaves half the shuffles.
                Floats v[4];
                UNROLLED for (int e = 0; e < 4; e++) {
                    const auto part = [&](int p) { return _mm_loadu_ps(x + (k * LANES + 4 * p + e) * inputs + column); };
#if VECTOR_BYTES == 64
                    __m512 parts = _mm512_broadcast_f32x4(part(0));
                    UNROLLED for (int p = 1; p < 4; p++) parts = _mm512_mask_broadcast_f32x4(parts, 15 << 4 * p, part(p));
                    v[e] = parts;
#else
                    v[e] = _mm256_set_m128(part(1), part(0));
#endif
                }
                const Bits low01 = X86(unpacklo_epi32)(Bits(v[0]), Bits(v[1])), high01 = X86(unpackhi_epi32)(Bits(v[0]), Bits(v[1]));
                const Bits low23 = X86(unpacklo_epi32)(Bits(v[2]), Bits(v[3])), high23 = X86(unpackhi_epi32)(Bits(v[2]), Bits(v[3]));
                rows[column].at[k] = Ints(X86(unpacklo_epi64)(low01, low23));
                rows[column + 1].at[k] = Ints(X86(unpackhi_epi64)(low01, low23));
                rows[column + 2].at[k] = Ints(X86(unpacklo_epi64)(high01, high23));
                rows[column + 3].at[k] = Ints(X86(unpackhi_epi64)(high01, high23));
            }
        }
        return;
    }
#endif
    for (int64_t column = 0; column < inputs; column++)
        for (int e = 0; e < BLOCK; e++) __builtin_memcpy(reinterpret_cast<float *>(rows + column) + e, x + e * inputs + column, 4);
}

template <class T, Direction TO>
bool round_towards(const Step &s, Block &block) {
    const float scale = std::ldexp(1.0f, s.fraction + s.result.drop);
    Ints lowest{};
    for (int64_t i = 0; i < s.size; i++) {
        Narrow codes;
        UNROLLED for (int k = 0; k < ROW_VECTORS; k++) codes.at[k] = whole<TO>(Floats(block.rows[s.a[i].row].at[k]) * scale);
        lowest = smaller(lowest, smaller(smaller(codes.at[0], codes.at[1]), smaller(codes.at[2], codes.at[3])));
        if constexpr (sizeof(T) == 4) block.finish(s, i, codes);
        else block.finish(s, i, widened(codes));
    }
    int32_t least = 0;
    for (int lane = 0; lane < LANES; lane++) least = std::min(least, lowest[lane]);
    return least != INT32_MIN;
}

// Returns false if a value, or the rounding mode, needs `round_singly`.
template <class T>
bool round_in_vectors(const Step &s, Block &block) {
    switch (s.direction) {
    case NEAREST: return round_towards<T, NEAREST>(s, block);
    case DOWN: return round_towards<T, DOWN>(s, block);
    case TO_ZERO: return round_towards<T, TO_ZERO>(s, block);
    }
    return false;
}

// Any value in any mode. `s.term` casts from two bits below the format's last, of which the lower is set if
// anything lay beneath it. Returns false for NaN, and for an infinity that would wrap.
template <class Real>
bool round_singly(const Step &s, const Real *x, int64_t inputs, Block &block) {
    const double scale = std::ldexp(4.0, s.fraction), far = 0x1p60;
    for (int64_t i = 0; i < s.size; i++) {
        Wide row;
        for (int e = 0; e < BLOCK; e++) {
            const double given = x[e * inputs + s.a[i].row];
            double v = given * scale;
            if (!(std::fabs(v) < far)) {
                if (s.term.limit == WRAP ? !std::isfinite(given) : std::isnan(given)) return false;
                v = s.term.limit != WRAP ? std::copysign(far, v) : std::isinf(v) ? 0 : std::fmod(v, far);
            } else if (v == 0) {
                v = 0.5 * ((given > 0) - (given < 0));  // The product may have underflowed.
            }
            const double below = std::floor(v);
            row.at[wide_lane(e) / (LANES / 2)][wide_lane(e) % (LANES / 2)] = int64_t(below) | (below != v);
        }
        cast(row, s.term);
        block.store(s, i, row);
    }
    return true;
}
