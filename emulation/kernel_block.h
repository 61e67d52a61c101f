// A block of events on its way through the steps: reading operands, and casting and storing results.
#pragma once

#include "kernel_steps.h"
#include "kernel_vectors.h"

template <class T>
INLINE void cast(Row<T> &row, const Cast &to) {
    auto &v = row.at;
    if (to.drop) {
        const auto drop = shift_count<T>(to.drop);
        if (to.if_negative) EACH_VECTOR(k) v[k] += (v[k] < 0) & splat<T>(to.if_negative);
        if (to.nudge) EACH_VECTOR(k) v[k] += splat<T>(to.nudge);
        if (to.if_odd) EACH_VECTOR(k) v[k] += v[k] >> drop & 1;
        EACH_VECTOR(k) v[k] >>= drop;
    } else if (to.append) {
        EACH_VECTOR(k) v[k] <<= shift_count<T>(to.append);
    }
    if (!to.limit) return;
    const auto least = splat<T>(to.least), most = splat<T>(to.most);
    if (to.limit == WRAP) {
        EACH_VECTOR(k) v[k] = ((v[k] - least) & (most - least)) + least;
    } else if (to.limit == ZERO) {
        EACH_VECTOR(k) v[k] &= (v[k] >= least) & (v[k] <= most);
    } else {
        if (to.limit & FLOOR) EACH_VECTOR(k) v[k] = larger(v[k], least);
        if (to.limit & CEILING) EACH_VECTOR(k) v[k] = smaller(v[k], most);
    }
}

struct Block {
    Narrow *rows, *scratch;
    // The next block's events come from memory while this one is scored, a few cache lines with each row.
    const char *ahead, *end;
    int64_t bytes_a_row;

    template <class T>
    INLINE Row<T> load(Operand from) const {
        const Narrow &narrow = rows[from.row];
        const Wide &wide = reinterpret_cast<const Wide &>(narrow);
        Row<T> row;
        if constexpr (sizeof(T) == 4) {
            if (from.wide) row = narrowed(wide);
            else EACH_VECTOR(k) row.at[k] = narrow.at[k];
        } else {
            if (from.wide) EACH_VECTOR(k) row.at[k] = wide.at[k];
            else row = widened(narrow);
        }
        if (from.shift) EACH_VECTOR(k) row.at[k] <<= shift_count<T>(from.shift);
        return row;
    }

    template <class T>
    INLINE void store(const Step &s, int64_t element, const Row<T> &row) {
        if constexpr (sizeof(T) == 4) {
            EACH_VECTOR(k) rows[s.out + element].at[k] = row.at[k];
        } else if (s.wide_out) {
            EACH_VECTOR(k) reinterpret_cast<Wide *>(rows + s.out)[element].at[k] = row.at[k];
        } else {
            rows[s.out + element] = narrowed(row);
        }
        if (ahead < end) {
            const char *line = ahead, *last = ahead += bytes_a_row;
            for (; line < last; line += 64) __builtin_prefetch(line, 0, 2);
        }
    }

    template <class T>
    INLINE void finish(const Step &s, int64_t element, Row<T> row) {
        if (s.accumulator.limit) cast(row, s.accumulator);
        cast(row, s.result);
        store(s, element, row);
    }
};
