// What blindmap.emulation.plan hands to the kernels. blindmap.emulation.steps mirrors these.
#pragma once

#include <cstdint>

constexpr int TILE_OUTPUTS = 4;

enum Kind : int64_t { INPUT, COPY, RELU, LARGER, SMALLER, ADD, SUBTRACT, TABLE, DOT, DENSE, PAIRS, BYTES, TRUNCATING, FOREST };
enum Limit : int64_t { FLOOR = 1, CEILING = 2, ZERO = 4, WRAP = 8 };

// Every rounding is (v + nudge + a share for odd results + a share for negative values) >> drop.
struct Cast {
    int64_t append, drop, nudge, if_odd, if_negative, limit, least, most;
};

// An element's code is its row, shifted left. So gathers, joins and exact casts take no step.
struct Operand {
    int32_t row;
    int16_t shift, wide;
};

struct Step {
    int64_t kind, out, size;
    int64_t wide, wide_out;  // whether it computes, and stores, in 64 bits
    const Operand *a, *b;
    const void *weights, *extra;
    const int64_t *bias;
    int64_t groups, rows, terms, outputs;
    int64_t first_code, run, short_factors;
    int64_t casts_terms, casts_sums, sum_shift, term_shift;
    int64_t direction, fraction;  // how an input is rounded in vectors, if it can be, and to which bit
    Cast term, sum, accumulator, result;
};

struct Plan {
    int64_t workspace_rows, scratch_rows, rows_written, inputs, outputs, steps;
    const Operand *output;
    const double *output_step;
    const Step *step;
};
