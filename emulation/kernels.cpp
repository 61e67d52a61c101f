// The emulator's native kernels. Compiled once for a processor; a graph reaches them as a list of steps.
//
// A block of events is scored at a time. The workspace has one row for each element of a live tensor, and
// the block's events lie along the row, so every operation is on whole vectors. blindmap.emulation.plan has
// proven that no value outgrows its step's lanes.

#include <algorithm>
#include <memory>
#include <utility>

#include "kernel_inputs.h"
#ifdef X86
#include "kernel_dense.h"
#endif

namespace {

// Writes each element's sum of products. `terms_of(element)` gives the function that gives its term i.
template <class T, class Terms>
INLINE void accumulate(const Step &s, Block &block, Terms terms_of) {
    const Caster<T> cast_term(s.term), cast_sum(s.sum), cast_total(s.accumulator);
    const int64_t terms = s.terms;
    block.write<T>(s, s.result, 0, s.size, [&](int64_t element) LAMBDA {
        const auto product = terms_of(element);
        Row<T> sum;
        EACH_VECTOR(k) sum.at[k] = splat<T>(s.bias[element]);
        const auto add_all = [&](auto cast) LAMBDA {
            for (int64_t i = 0; i < terms; i++) {
                Row<T> term = product(i);
                cast(term);
                EACH_VECTOR(k) sum.at[k] += term.at[k];
            }
        };
        if (!s.casts_sums && !s.term.parts) {
            add_all([](Row<T> &) LAMBDA {});
        } else if (!s.casts_sums && s.term.parts == DROP) {
            add_all(Caster<T, DROP>(s.term));
        } else if (!s.casts_sums && s.term.parts == (NUDGE | DROP)) {
            add_all(Caster<T, NUDGE | DROP>(s.term));
        } else {
            for (int64_t i = 0; i < terms; i++) {
                Row<T> term = product(i);
                cast_term(term);
                EACH_VECTOR(k) sum.at[k] = (sum.at[k] << shift_count<T>(s.sum_shift)) + (term.at[k] << shift_count<T>(s.term_shift));
                cast_sum(sum);
            }
        }
        cast_total(sum);
        return sum;
    });
}

template <class T, class Factor>
INLINE Row<T> times(bool short_factors, const Row<T> &a, Factor b) {
    Row<T> product;
    if (sizeof(T) == 8 && short_factors) EACH_VECTOR(k) product.at[k] = short_product(a.at[k], b(k));
    else EACH_VECTOR(k) product.at[k] = a.at[k] * b(k);
    return product;
}

template <class T>
[[gnu::noinline]] void dense(const Step &s, Block &block) {
    Row<T> *x = reinterpret_cast<Row<T> *>(block.scratch);
    const int64_t terms = s.terms, *next = nullptr;
    const bool short_factors = s.short_factors;
    int64_t row = 0, group = 0, outputs_left = 0;
    accumulate<T>(s, block, [&](int64_t) LAMBDA {
        if (!outputs_left--) {
            for (int64_t i = 0; i < terms; i++) x[i] = load<T>(block.rows, s.a[row * terms + i]);
            group += row++ == (group + 1) * s.rows;
            next = static_cast<const int64_t *>(s.weights) + group * s.outputs * terms, outputs_left = s.outputs - 1;
        }
        const int64_t *w = std::exchange(next, next + terms);
        return [=](int64_t i) LAMBDA { return times(short_factors, x[i], [=](int) LAMBDA { return splat<T>(w[i]); }); };
    });
}

template <class T>
[[gnu::noinline]] void dot(const Step &s, Block &block) {
    accumulate<T>(s, block, [&](int64_t element) LAMBDA {
        return [&s, rows = block.rows, a = s.a + element * s.terms, b = s.b + element * s.terms](int64_t i) LAMBDA {
            const Row<T> other = load<T>(rows, b[i]);
            return times(s.short_factors, load<T>(rows, a[i]), [&](int k) LAMBDA { return other.at[k]; });
        };
    });
}

// `operation(a, b, i)` gives a vector of element i. Only a BINARY one has a b.
template <class T, bool BINARY, int... COMMON, class Operation>
[[gnu::noinline]] void element_wise(const Step &s, Block &block, Operation operation) {
    block.write_cheap<T, COMMON...>(s, 0, s.size, [=, rows = block.rows, a = s.a, b = s.b](int64_t i) LAMBDA {
        Row<T> row = load<T>(rows, a[i]);
        const Row<T> other = BINARY ? load<T>(rows, b[i]) : row;
        EACH_VECTOR(k) row.at[k] = operation(row.at[k], other.at[k], i);
        return row;
    });
}

// A tree's splits come children first. Each selects between two leaves, or the results of splits before it.
struct Split {
    int32_t feature, edge, low_edge, left, right;
    int16_t left_is_leaf, right_is_leaf;
};

// Inputs too wide for a lane are compared in two parts, of which the low one has `s.run` bits.
template <bool IN_PARTS>
[[gnu::noinline]] void forest(const Step &s, Block &block) {
    using T = int32_t;
    Narrow *x = block.scratch, *lows = x + s.terms, *stack = lows + (IN_PARTS ? s.terms : 0);
    for (int64_t i = 0; i < s.terms; i++)
        if constexpr (IN_PARTS) {
            Wide high = load<int64_t>(block.rows, s.a[i]), low = high;
            for (auto &each : high.at) each >>= s.run;
            for (auto &each : low.at) each &= (int64_t(1) << s.run) - 1;
            x[i] = narrowed(high), lows[i] = narrowed(low);
        } else
            x[i] = load<T>(block.rows, s.a[i]);
    const Split *split = static_cast<const Split *>(s.weights);
    block.write<T>(s, s.result, 0, s.size, [&](int64_t tree) LAMBDA {
        Narrow *pending = stack, top{};
        for (const Split *end = split + s.bias[tree]; split < end; split++) {
            const Ints *v = x[split->feature].at, edge = splat<T>(split->edge);
            Narrow borrowed;
            if constexpr (IN_PARTS) {
                EACH_VECTOR(k) borrowed.at[k] = lows[split->feature].at[k] < splat<T>(split->low_edge) ? v[k] - 1 : v[k];
                v = borrowed.at;
            }
            if (split->left_is_leaf && split->right_is_leaf) {
                EACH_VECTOR(k) pending->at[k] = top.at[k];
                pending++;
                EACH_VECTOR(k) top.at[k] = v[k] < edge ? splat<T>(split->left) : splat<T>(split->right);
            } else if (split->left_is_leaf) {
                EACH_VECTOR(k) top.at[k] = v[k] < edge ? splat<T>(split->left) : top.at[k];
            } else if (split->right_is_leaf) {
                EACH_VECTOR(k) top.at[k] = v[k] < edge ? top.at[k] : splat<T>(split->right);
            } else {
                pending--;
                EACH_VECTOR(k) top.at[k] = v[k] < edge ? pending->at[k] : top.at[k];
            }
        }
        return top;
    });
}

template <class T>
void run_step(const Step &s, Block &block) {
    using V = typename Row<T>::Vector;
    const int64_t *values = static_cast<const int64_t *>(s.weights), *bias = s.bias, first_code = s.first_code;
    switch (s.kind) {
    case COPY:
        return element_wise<T, false, NUDGE | CLIP | AS_FLOAT | FROM_FLOAT, NUDGE | DROP | WRAP, NUDGE | CLIP | DROP, APPEND | CLIP>(
            s, block, [](V a, V, int64_t) LAMBDA { return a; });
    case SCALE:
        return element_wise<T, false, CLIP | AS_FLOAT, WRAP, DROP | WRAP>(
            s, block, [=](V a, V, int64_t i) LAMBDA { return a * splat<T>(values[i]) + splat<T>(bias[i]); });
    case TABLE:
        return element_wise<T, false, 0>(s, block, [=](V a, V, int64_t) LAMBDA { return looked_up(values, a - splat<T>(first_code)); });
    case RELU: return element_wise<T, false, 0>(s, block, [](V a, V, int64_t) LAMBDA { return larger(a, V{}); });
    case LARGER: return element_wise<T, true, 0>(s, block, [](V a, V b, int64_t) LAMBDA { return larger(a, b); });
    case SMALLER: return element_wise<T, true, 0>(s, block, [](V a, V b, int64_t) LAMBDA { return smaller(a, b); });
    case ADD: return element_wise<T, true, 0, NUDGE | CLIP | AS_FLOAT, NUDGE | CLIP | AS_FLOAT | FROM_FLOAT>(s, block, [](V a, V b, int64_t) LAMBDA { return a + b; });
    case SUBTRACT: return element_wise<T, true, 0>(s, block, [](V a, V b, int64_t) LAMBDA { return a - b; });
    case MULTIPLY: return element_wise<T, true>(s, block, [](V a, V b, int64_t) LAMBDA { return a * b; });
    case INTEGERS: return scale_integers<T>(s, block);
    case DOT: return dot<T>(s, block);
    case DENSE: return dense<T>(s, block);
    case FOREST: return s.run ? forest<true>(s, block) : forest<false>(s, block);
#ifdef X86
    case PAIRS: return packed_dense<Pairs>(s, block);
    case BYTES: return packed_dense<Bytes>(s, block);
    case TRUNCATING: return packed_dense<Truncating>(s, block);
#endif
    }
}

void decode(const Plan &plan, const Narrow *rows, int64_t events, double *y) {
    typedef int32_t __attribute__((may_alias)) Code;
    typedef int64_t __attribute__((may_alias)) WideCode;
    const int64_t outputs = plan.outputs;
    // A cache line of each event's results at a time.
    for (int64_t first = 0; first < outputs; first += 8)
        for (int start = 0; start < events; start += LANES)
            for (int64_t o = first; o < std::min(first + 8, outputs); o++) {
                const Operand from = plan.output[o];
                const Code *codes = reinterpret_cast<const Code *>(rows + from.row);
                const double step = plan.output_step[o];
                double *out = y + start * outputs + o, values[LANES];
                if (from.wide)
                    for (int e = 0; e < LANES; e++) values[e] = reinterpret_cast<const WideCode *>(codes)[start + wide_lane(e)] * step;
                else
                    for (int e = 0; e < LANES; e++) values[e] = codes[start + e] * step;
                if (start + LANES > events)
                    for (int e = 0; start + e < events; e++) out[e * outputs] = values[e];
                else if (outputs == 1)
                    std::copy_n(values, LANES, out);
                else
                    UNROLLED for (int e = 0; e < LANES; e++) out[e * outputs] = values[e];
            }
}

template <class Real>
bool run(const Plan &plan, const Real *x, int64_t events, double *y) {
    const int64_t values = BLOCK * plan.inputs;
    const std::unique_ptr<Narrow[]> rows(new Narrow[plan.workspace_rows + plan.scratch_rows]);
    const std::unique_ptr<float[]> floats(new float[values]());
    const std::unique_ptr<Real[]> last_block(new Real[values]);
    Block block{rows.get(), rows.get() + plan.workspace_rows, floats.get(), {}, nullptr, 0};
    uintptr_t stride = 1;
    for (int64_t left = events; left > 0; left -= BLOCK, x += values, y += BLOCK * plan.outputs) {
        const Real *given = x;
        if (left < BLOCK) {
            std::fill(std::copy_n(x, left * plan.inputs, last_block.get()), last_block.get() + values, 0);
            given = last_block.get();
        }
        const uintptr_t next = reinterpret_cast<uintptr_t>(given + values);
        block.prefetcher = {next, 0};
        for (const Step *s = plan.step; s < plan.step + plan.steps; s++) {
            // Rounding the inputs keeps the caches busy enough.
            block.prefetcher.stride = s->kind == INPUT ? 0 : stride;
            if (s->kind != INPUT) (s->wide ? run_step<int64_t> : run_step<int32_t>)(*s, block);
            else if (!round_in_vectors(*s, given, plan.inputs, block) && !round_singly(*s, given, plan.inputs, block)) return false;
        }
        // The first block, with a stride of 1, has counted the fetches.
        if (left == events) stride = values * sizeof(Real) / (block.prefetcher.ahead - next + 1) + 1;
        decode(plan, block.rows, std::min<int64_t>(left, BLOCK), y);
    }
    return true;
}

void run(const Plan &plan, const int16_t *x, int64_t events, double *y) {
    const std::unique_ptr<Narrow[]> rows(new Narrow[plan.workspace_rows + plan.scratch_rows]);
    Block block{rows.get(), rows.get() + plan.workspace_rows, nullptr, {}, nullptr, 0};
    uintptr_t stride = 1;
    for (int64_t first = 0; first < events; first += BLOCK) {
        const int64_t place = first % TILE_EVENTS;
        block.integers = x + (first - place) * plan.inputs + place;
        const uintptr_t next = reinterpret_cast<uintptr_t>(x + (first + TILE_EVENTS) * plan.inputs);
        block.prefetcher = {next, stride};
        for (const Step *s = plan.step; s < plan.step + plan.steps; s++) (s->wide ? run_step<int64_t> : run_step<int32_t>)(*s, block);
        if (!first) stride = BLOCK * plan.inputs * sizeof *x / (block.prefetcher.ahead - next + 1) + 1;
        decode(plan, block.rows, std::min<int64_t>(events - first, BLOCK), y + first * plan.outputs);
    }
}

}  // namespace

// Scores rows of float32, or float64, into rows of float64. Returns 0 if an input has no code.
extern "C" [[gnu::visibility("default")]] int blindmap_score(const Plan *plan, const void *x, int doubles, int64_t events, double *y) {
    return doubles ? run(*plan, static_cast<const double *>(x), events, y) : run(*plan, static_cast<const float *>(x), events, y);
}

// The same from whole numbers, in tiles.
extern "C" [[gnu::visibility("default")]] void blindmap_score_integers(const Plan *plan, const int16_t *x, int64_t events, double *y) {
    run(*plan, x, events, y);
}

// 0 for neither, 1 for AVX2 or AVX-512, and 2 for VNNI too.
extern "C" [[gnu::visibility("default")]] int blindmap_vectors() {
#ifdef X86
    return 1 + VNNI;
#else
    return 0;
#endif
}
