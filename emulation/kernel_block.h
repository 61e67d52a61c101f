// A block of events on its way through the steps: reading operands, and casting and storing results.
#pragma once

#include "kernel_steps.h"
#include "kernel_vectors.h"

#define RARELY(condition) __builtin_expect(bool(condition), false)

// A cast, with its constants in registers. Where KNOWN gives its parts, it has no branches either.
template <class T, int KNOWN = -1>
struct Caster {
    using Vector = typename Row<T>::Vector;
    const int chosen;
    const Vector bits, nudge, if_negative, least, most;
    const Floats step, offset;

    INLINE explicit Caster(const Cast &to)
        : chosen(to.parts), bits(shift_count<T>(to.bits)), nudge(splat<T>(to.nudge)), if_negative(splat<T>(to.if_negative)),
          least(splat<T>(to.least)), most(splat<T>(to.most)), step(power_of_two(-to.bits)),
          offset(Floats(splat<int32_t>(FLOAT_ZERO)) * (1 - step)) {}

    INLINE void operator()(Row<T> &row) const {
        const int parts = KNOWN < 0 ? chosen : KNOWN;
        auto &v = row.at;
        if (RARELY(parts & APPEND)) EACH_VECTOR(k) v[k] <<= bits;
        if (RARELY(parts & IF_NEGATIVE)) EACH_VECTOR(k) v[k] += (v[k] < 0) & if_negative;
        if (parts & NUDGE) EACH_VECTOR(k) v[k] += nudge;
        if (parts & CLIP) EACH_VECTOR(k) v[k] = smaller(larger(v[k], least), most);
        if (parts & AS_FLOAT) EACH_VECTOR(k) v[k] = Vector(Floats(v[k]) * step + offset);
        if (parts & FROM_FLOAT) EACH_VECTOR(k) v[k] -= FLOAT_ZERO;
        if (parts & IF_ODD) EACH_VECTOR(k) v[k] += v[k] >> bits & 1;
        if (parts & DROP) EACH_VECTOR(k) v[k] >>= bits;
        if (parts & WRAP) EACH_VECTOR(k) v[k] = ((v[k] - least) & (most - least)) + least;
        if (RARELY(parts & ZERO)) EACH_VECTOR(k) v[k] &= (v[k] >= least) & (v[k] <= most);
    }
};

template <class T>
INLINE Row<T> load(const Narrow *rows, const Operand &from) {
    const Narrow &narrow = rows[from.row];
    const Wide &wide = reinterpret_cast<const Wide &>(narrow);
    Row<T> row;
    if constexpr (sizeof(T) == 4) {
        EACH_VECTOR(k) row.at[k] = narrow.at[k];
        if (!RARELY(from.wide | from.shift)) return row;
        if (from.wide) row = narrowed(wide);
    } else {
        if (from.wide) EACH_VECTOR(k) row.at[k] = wide.at[k];
        else row = widened(narrow);
    }
    if (from.shift) EACH_VECTOR(k) row.at[k] <<= shift_count<T>(from.shift);
    return row;
}

// The next block's events come from memory while this one is scored: a little with each row that is written, and
// with each turn of a dense layer's inner loop.
struct Prefetcher {
    uintptr_t ahead, stride;

    INLINE void operator()() { __builtin_prefetch(reinterpret_cast<const void *>(ahead += stride), 0, 2); }
};

struct Block {
    Narrow *rows, *scratch;
    float *floats;  // room for the events, if they come as doubles
    Prefetcher prefetcher;
    const int16_t *integers;  // the events, if they come as whole numbers
    int64_t wary;  // for how many more blocks inputs are expected to need limiting

    // Casts `value(i)` into each of the step's elements from `first` to `end`.
    template <class T, int KNOWN = -1, class Value>
    INLINE void write(const Step &s, const Cast &to, int64_t first, int64_t end, Value value) {
        const Caster<T, KNOWN> cast(to);
        const bool wide_out = s.wide_out;
        Narrow *const out = rows + s.out;
        Prefetcher fetch = prefetcher;
        for (int64_t i = first; i < end; i++) {
            Row<T> row = value(i);
            cast(row);
            if constexpr (sizeof(T) == 4) EACH_VECTOR(k) out[i].at[k] = row.at[k];
            else if (wide_out) EACH_VECTOR(k) reinterpret_cast<Wide *>(out)[i].at[k] = row.at[k];
            else out[i] = narrowed(row);
            fetch();
        }
        prefetcher = fetch;
    }

    // The same, for values that cost little: a loop of its own serves each of the COMMON casts.
    template <class T, int... COMMON, class Value>
    INLINE void write_cheap(const Step &s, int64_t first, int64_t end, Value value) {
        if constexpr (sizeof(T) == 4)
            if (((s.result.parts == COMMON && (write<T, COMMON>(s, s.result, first, end, value), true)) || ...)) return;
        write<T>(s, s.result, first, end, value);
    }
};
