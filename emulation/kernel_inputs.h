// From events of real or whole numbers to rows of codes.
#pragma once

#include <algorithm>

#include "kernel_block.h"

// Four columns of one vector's events.
INLINE void transpose(const float *x, int64_t inputs, Floats (&columns)[4]) {
#ifdef X86
    // Loads do the moves between a vector's 128-bit parts, which leaves half the shuffles.
    Bits v[4];
    UNROLLED for (int e = 0; e < 4; e++) {
        const float *event = x + e * inputs;
        // Or GCC reaches each address from the one before, in a chain that takes longer than the loads.
        asm("" : "+r"(event));
        const auto part = [&](int p) LAMBDA { return _mm_loadu_ps(event + 4 * p * inputs); };
#if VECTOR_BYTES == 64
        __m512 parts = _mm512_broadcast_f32x4(part(0));
        UNROLLED for (int p = 1; p < 4; p++) parts = _mm512_mask_broadcast_f32x4(parts, 15 << 4 * p, part(p));
        v[e] = Bits(parts);
#else
        v[e] = Bits(_mm256_set_m128(part(1), part(0)));
#endif
    }
    const Bits low01 = X86(unpacklo_epi32)(v[0], v[1]), high01 = X86(unpackhi_epi32)(v[0], v[1]);
    const Bits low23 = X86(unpacklo_epi32)(v[2], v[3]), high23 = X86(unpackhi_epi32)(v[2], v[3]);
    columns[0] = Floats(X86(unpacklo_epi64)(low01, low23));
    columns[1] = Floats(X86(unpackhi_epi64)(low01, low23));
    columns[2] = Floats(X86(unpacklo_epi64)(high01, high23));
    columns[3] = Floats(X86(unpackhi_epi64)(high01, high23));
#else
    for (int column = 0; column < 4; column++)
        for (int e = 0; e < LANES; e++) columns[column][e] = x[e * inputs + column];
#endif
}

// Rounds `count` columns of a block's events into as many rows. `look` sees every code.
template <Direction TO, class Look>
INLINE void round_columns(const float *x, int64_t inputs, int64_t count, Floats scale, Narrow *rows, Look look) {
    if (count < 4) {
        for (int column = 0; column < count; column++)
            for (int k = 0; k < ROW_VECTORS; k++) {
                Floats v{};
                for (int e = 0; e < LANES; e++) v[e] = x[(k * LANES + e) * inputs + column];
                look(rows[column].at[k] = whole<TO>(v * scale));
            }
        return;
    }
    for (int k = 0; k < ROW_VECTORS; k++, x += LANES * inputs)
        for (int64_t next = 0; next < count; next += 4) {
            const int64_t first = std::min(next, count - 4);
            Floats columns[4];
            transpose(x + first, inputs, columns);
            UNROLLED for (int c = 0; c < 4; c++) look(rows[first + c].at[k] = whole<TO>(columns[c] * scale));
        }
}

// Where it is HOPEFUL, it only checks that no code needs limiting, which costs less than limiting them.
template <class T, Direction TO, bool HOPEFUL>
[[gnu::noinline]] bool round_towards(const Step &s, const float *x, int64_t inputs, Block &block) {
    const Ints least = splat<int32_t>(s.result.least);
    // Rows that are to widen start half-way, so that none is written over before it is read.
    Narrow *const codes = block.rows + s.out + s.wide_out * s.size;
    Ints seen{};
    round_columns<TO>(x + s.column, inputs, s.size, power_of_two(s.fraction + s.result.bits), codes,
                      [&](Ints code) LAMBDA { seen = HOPEFUL ? seen | (code - least) : smaller(seen, code); });
    if constexpr (!HOPEFUL)
        block.write_cheap<T, CLIP>(s, 0, s.size, [=](int64_t i) LAMBDA { return load<T>(codes + i, {}); });
    bool failed = false;
    for (int lane = 0; lane < LANES; lane++) failed |= HOPEFUL ? uint32_t(seen[lane]) > s.result.most - s.result.least : seen[lane] == INT32_MIN;
    return !failed;
}

// After a block that needed limiting, so many more are taken to need it.
constexpr int WARY_BLOCKS = 32;

template <Direction TO>
bool round_towards(const Step &s, const float *x, int64_t inputs, Block &block) {
    if (s.wide) return round_towards<int64_t, TO, false>(s, x, inputs, block);
    if (!s.result.bits && --block.wary < 0) {
        if (round_towards<int32_t, TO, true>(s, x, inputs, block)) return true;
        block.wary = WARY_BLOCKS;
    }
    return round_towards<int32_t, TO, false>(s, x, inputs, block);
}

// Doubles are rounded to the grid first, where floats hold them exactly unless they are very large.
template <Direction TO>
bool round_towards(const Step &s, const double *x, int64_t inputs, Block &block) {
    const double scale = std::ldexp(1.0, s.fraction + s.result.bits), step = 1 / scale;
    const int64_t parts = s.size == inputs ? 1 : BLOCK, length = s.size * BLOCK / parts;
    float *floats = block.floats;
    int64_t changed = 0;
    for (int64_t part = 0, first = s.column; part < parts; part++, first += inputs) {
#pragma omp simd reduction(| : changed)
        for (int64_t i = first; i < first + length; i++) {
            const double v = x[i] * scale, on_grid = step * (TO == NEAREST ? std::nearbyint(v) : TO == DOWN ? std::floor(v) : std::trunc(v));
            changed |= (floats[i] = on_grid) != on_grid;
        }
    }
    return !changed && round_towards<TO>(s, floats, inputs, block);
}

// Returns false if a value, or the rounding mode, needs `round_singly`.
template <class Real>
bool round_in_vectors(const Step &s, const Real *x, int64_t inputs, Block &block) {
    switch (s.direction) {
    case NEAREST: return round_towards<NEAREST>(s, x, inputs, block);
    case DOWN: return round_towards<DOWN>(s, x, inputs, block);
    case TO_ZERO: return round_towards<TO_ZERO>(s, x, inputs, block);
    }
    return false;
}

// Any value in any mode. `s.term` casts from two bits below the format's last, of which the lower is set if
// anything lay beneath it. Returns false for NaN, and for an infinity that would wrap.
template <class Real>
bool round_singly(const Step &s, const Real *x, int64_t inputs, Block &block) {
    const double scale = std::ldexp(4.0, s.fraction), far = 0x1p60;
    const bool wraps = s.term.parts & WRAP;
    bool all_have_codes = true;
    block.write<int64_t>(s, s.term, 0, s.size, [&](int64_t i) {
        Wide row;
        for (int e = 0; e < BLOCK; e++) {
            const double given = x[e * inputs + s.column + i];
            double v = given * scale;
            if (RARELY(!(std::fabs(v) < far))) {
                all_have_codes &= wraps ? std::isfinite(given) : !std::isnan(given);
                v = !wraps ? std::copysign(far, v) : std::isfinite(v) ? std::fmod(v, far) : 0;
            } else if (RARELY((v == 0) & (given != 0))) {
                v = std::copysign(0.5, given);  // The product underflowed.
            }
            const double below = std::floor(v);
            row.at[wide_lane(e) / (LANES / 2)][wide_lane(e) % (LANES / 2)] = int64_t(below) | (below != v);
        }
        return row;
    });
    return all_have_codes;
}

// Whole numbers come in tiles: so many events of one input, then the same events of the next. The last is filled up.
constexpr int TILE_EVENTS = 64;

// As SCALE, but each operand's row is an input's number. The plan relies on the limits that they were checked against.
template <class T>
[[gnu::noinline]] void scale_integers(const Step &s, Block &block) {
    const int64_t *slopes = static_cast<const int64_t *>(s.weights), *offsets = s.bias;
    block.write_cheap<T, 0, DROP>(s, 0, s.size, [=, x = block.integers, a = s.a](int64_t i) LAMBDA {
        Narrow given;
        UNROLLED for (int k = 0; k < ROW_VECTORS; k++) given.at[k] = extended(x + a[i].row * TILE_EVENTS + k * LANES);
        Row<T> row = load<T>(&given, {});
        EACH_VECTOR(k) row.at[k] = row.at[k] * splat<T>(slopes[i]) + splat<T>(offsets[i]);
        return row;
    });
}
