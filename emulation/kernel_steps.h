// What blindmap.emulation.plan hands to the kernels. blindmap.emulation.steps mirrors these.
#pragma once

#include <cstdint>

constexpr int TILE_OUTPUTS = 4;

// COPY to SCALE are element-wise, and may write over their operand.
enum Kind : int64_t { INPUT, COPY, RELU, LARGER, SMALLER, ADD, SUBTRACT, MULTIPLY, TABLE, SCALE, DOT, DENSE, PAIRS, BYTES, TRUNCATING, FOREST, INTEGERS };

// The parts of a cast, in their order. Every rounding is (v + a share for negative values + nudge + a share for odd
// results) >> bits. Clipping comes before the shift, so its limits are shifted and nudged too.
enum Part {
    APPEND = 1, IF_NEGATIVE = 2, NUDGE = 4, CLIP = 8, AS_FLOAT = 16, FROM_FLOAT = 32, IF_ODD = 64, DROP = 128, WRAP = 256, ZERO = 512
};

// Nudged by this, a code of 22 bits is the float 1.5 * 2^23 + code, and the processor rounds floats to even.
// Its low 16 bits are then right even without FROM_FLOAT.
constexpr int32_t FLOAT_ZERO = 0x4B400000;

struct Cast {
    int64_t parts, bits, nudge, if_negative, least, most;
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
    int64_t casts_sums, sum_shift, term_shift;
    int64_t column, direction, fraction;  // where an input starts, how vectors can round it, and to which bit
    Cast term, sum, accumulator, result;
};

struct Plan {
    int64_t workspace_rows, scratch_rows, inputs, outputs, steps;
    const Operand *output;
    const double *output_step;
    const Step *step;
};
