// Vectors as wide as the processor's, and the few instructions that C++ has no operator for.
#pragma once

#include <cmath>
#include <cstdint>

#if defined(__AVX512BW__) && defined(__AVX512DQ__)
#define X86(name) _mm512_##name
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define X86(name) _mm256_##name
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#ifdef X86
#include <immintrin.h>
#endif

#define INLINE [[gnu::always_inline]] inline
#define LAMBDA __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef int16_t Shorts __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef int32_t Ints __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef int64_t Longs __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef float Floats __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef long long Bits __attribute__((vector_size(VECTOR_BYTES)));

constexpr int LANES = VECTOR_BYTES / 4, ROW_VECTORS = 4, BLOCK = ROW_VECTORS * LANES;

// One element of a tensor, for each event of a block. In 64 bits, each vector's even events come before its odd.
template <class T>
struct Row;
template <>
struct Row<int32_t> {
    using Vector = Ints;
    static constexpr int SIZE = ROW_VECTORS;
    Ints at[SIZE];
};
template <>
struct Row<int64_t> {
    using Vector = Longs;
    static constexpr int SIZE = 2 * ROW_VECTORS;
    Longs at[SIZE];
};
using Narrow = Row<int32_t>;
using Wide = Row<int64_t>;

#define EACH_VECTOR(k) UNROLLED for (int k = 0; k < Row<T>::SIZE; k++)

constexpr int wide_lane(int event) { return event / LANES * LANES + event % 2 * (LANES / 2) + event % LANES / 2; }

template <class T>
INLINE typename Row<T>::Vector splat(int64_t value) {
    return typename Row<T>::Vector{} + T(value);
}

INLINE Floats power_of_two(int64_t exponent) { return Floats(splat<int32_t>((127 + exponent) << 23)); }

// A count in every lane shifts in one operation, where GCC would choose the two that a single count takes.
template <class T>
INLINE typename Row<T>::Vector shift_count(int64_t count) {
    auto counts = splat<T>(count);
#ifdef X86
    asm("" : "+v"(counts));
#endif
    return counts;
}

template <class V>
INLINE V larger(V a, V b) { return a > b ? a : b; }
template <class V>
INLINE V smaller(V a, V b) { return a < b ? a : b; }

INLINE Wide widened(const Narrow &row) {
    Wide wide;
    UNROLLED for (int k = 0; k < ROW_VECTORS; k++) {
        wide.at[2 * k] = Longs(row.at[k]) << 32 >> 32;
        wide.at[2 * k + 1] = Longs(row.at[k]) >> 32;
    }
    return wide;
}

INLINE Narrow narrowed(const Wide &wide) {
    Narrow row;
    UNROLLED for (int k = 0; k < ROW_VECTORS; k++) row.at[k] = Ints((wide.at[2 * k] & 0xFFFFFFFF) | wide.at[2 * k + 1] << 32);
    return row;
}

INLINE Ints extended(const int16_t *x) {
#if VECTOR_BYTES == 64
    return Ints(_mm512_cvtepi16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i *>(x))));
#elif defined(X86)
    return Ints(_mm256_cvtepi16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i *>(x))));
#else
    return Ints{x[0], x[1], x[2], x[3]};
#endif
}

// Of factors that fit 32 bits.
INLINE Ints short_product(Ints a, Ints b) { return a * b; }
INLINE Longs short_product(Longs a, Longs b) {
#ifdef X86
    return Longs(X86(mul_epi32)(Bits(a), Bits(b)));
#else
    return a * b;
#endif
}

template <class V>
INLINE V looked_up(const int64_t *table, V index) {
#if VECTOR_BYTES == 64
    if constexpr (sizeof index[0] == 4) return V(_mm512_i32gather_epi32(Bits(index), table, 8));
#endif
    V values{};
    for (unsigned lane = 0; lane < sizeof index / sizeof index[0]; lane++) values[lane] = table[index[lane]];
    return values;
}

enum Direction : int64_t { NEAREST, DOWN, TO_ZERO = 3 };

// INT32_MIN for NaN, and for values of either sign that 32 bits do not hold.
template <Direction TO>
INLINE Ints whole(Floats v) {
#if VECTOR_BYTES == 64
    return Ints(_mm512_cvt_roundps_epi32(__m512(v), TO | _MM_FROUND_NO_EXC));
#elif defined(X86)
    return Ints(_mm256_cvtps_epi32(TO == NEAREST ? __m256(v) : _mm256_round_ps(__m256(v), TO | _MM_FROUND_NO_EXC)));
#else
    Ints codes;
    for (int lane = 0; lane < LANES; lane++) {
        const float x = v[lane], rounded = TO == NEAREST ? std::nearbyint(x) : TO == DOWN ? std::floor(x) : x;
        codes[lane] = std::fabs(x) < 0x1p31f ? int32_t(rounded) : INT32_MIN;
    }
    return codes;
#endif
}

#ifdef X86
// The low 16 bits of each lane of both.
INLINE Ints paired(Ints low, Ints high) {
#if VECTOR_BYTES == 64
    const __m512i up = _mm512_set4_epi32(0x0D0C0000, 0x09080000, 0x05040000, 0x01000000);
    return Ints(_mm512_mask_shuffle_epi8(Bits(low), 0xCCCCCCCCCCCCCCCC, Bits(high), up));
#else
    return Ints(_mm256_blend_epi16(Bits(low), Bits(high << 16), 0xAA));
#endif
}

// Ties a sum to its register, where GCC would move it about in every turn of a loop.
INLINE Ints in_place(Ints sum) {
    asm("" : "+v"(sum));
    return sum;
}

#if VECTOR_BYTES == 64 && defined(__AVX512VNNI__)
#define DOT_PRODUCT(name) _mm512_##name##_epi32
#elif VECTOR_BYTES == 32 && defined(__AVXVNNI__)
#define DOT_PRODUCT(name) _mm256_##name##_avx_epi32
#endif

#ifdef DOT_PRODUCT
constexpr bool VNNI = true;
INLINE Ints add_pairs(Ints sum, Ints x, Ints w) { return in_place(Ints(DOT_PRODUCT(dpwssd)(Bits(sum), Bits(x), Bits(w)))); }
INLINE Ints add_bytes(Ints sum, Ints x, Ints w) { return in_place(Ints(DOT_PRODUCT(dpbusd)(Bits(sum), Bits(x), Bits(w)))); }
INLINE Ints total_of_bytes(Ints sum) { return sum; }
#else
constexpr bool VNNI = false;
INLINE Ints add_pairs(Ints sum, Ints x, Ints w) { return in_place(sum + Ints(X86(madd_epi16)(Bits(x), Bits(w)))); }
// Each half of a lane sums two of its products in 16 bits, for a run of inputs too short to overflow.
INLINE Ints add_bytes(Ints sum, Ints x, Ints w) { return in_place(Ints(Shorts(sum) + Shorts(X86(maddubs_epi16)(Bits(x), Bits(w))))); }
INLINE Ints total_of_bytes(Ints sum) { return Ints(X86(madd_epi16)(Bits(sum), X86(set1_epi16)(1))); }
#endif

// In each half of a lane, adds the high 16 bits of the product.
INLINE Ints add_high_halves(Ints sum, Ints x, Ints w) {
    return in_place(Ints(Shorts(sum) + Shorts(X86(mulhi_epi16)(Bits(x), Bits(w)))));
}
#endif
