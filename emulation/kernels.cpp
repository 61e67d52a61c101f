// The emulator's native kernels. Compiled once for a processor; a graph reaches them as a list of steps.
//
// A block of events is scored at a time. The workspace has one row for each element of a live tensor, and
// the block's events lie along the row, so every operation is on whole vectors. blindmap.emulation.plan has
// proven that no value outgrows its step's lanes.

#include <algorithm>
#include <memory>

#include "kernel_inputs.h"
#ifdef X86
#include "kernel_dense.h"
#endif

namespace {

// One output of a sum of products. `product(i)` gives term i.
template <class T, class Product>
INLINE Row<T> accumulate(const Step &s, int64_t start, Product product) {
    Row<T> sum;
    EACH_VECTOR(k) sum.at[k] = splat<T>(start);
    for (int64_t i = 0; i < s.terms; i++) {
        Row<T> term = product(i);
        if (s.casts_terms) cast(term, s.term);
        if (s.casts_sums) {
            EACH_VECTOR(k) sum.at[k] = (sum.at[k] << shift_count<T>(s.sum_shift)) + (term.at[k] << shift_count<T>(s.term_shift));
            cast(sum, s.sum);
        } else {
            EACH_VECTOR(k) sum.at[k] += term.at[k];
        }
    }
    return sum;
}

template <class T, class Factor>
INLINE Row<T> times(const Step &s, const Row<T> &a, Factor b) {
    Row<T> product;
    if (sizeof(T) == 8 && s.short_factors) EACH_VECTOR(k) product.at[k] = short_product(a.at[k], b(k));
    else EACH_VECTOR(k) product.at[k] = a.at[k] * b(k);
    return product;
}

template <class T>
void dense(const Step &s, Block &block) {
    Row<T> *x = reinterpret_cast<Row<T> *>(block.scratch);
    const Operand *a = s.a;
    int64_t element = 0;
    for (int64_t group = 0; group < s.groups; group++)
        for (int64_t row = 0; row < s.rows; row++) {
            for (int64_t i = 0; i < s.terms; i++) x[i] = block.load<T>(*a++);
            const int64_t *w = static_cast<const int64_t *>(s.weights) + group * s.outputs * s.terms;
            for (int64_t o = 0; o < s.outputs; o++, element++, w += s.terms) {
                const auto product = [&](int64_t i) { return times(s, x[i], [&](int) { return splat<T>(w[i]); }); };
                block.finish(s, element, accumulate<T>(s, s.bias[element], product));
            }
        }
}

template <class T>
void dot(const Step &s, Block &block) {
    for (int64_t o = 0; o < s.size; o++) {
        const auto product = [&](int64_t i) {
            const Row<T> b = block.load<T>(s.b[o * s.terms + i]);
            return times(s, block.load<T>(s.a[o * s.terms + i]), [&](int k) { return b.at[k]; });
        };
        block.finish(s, o, accumulate<T>(s, 0, product));
    }
}

template <class T>
void element_wise(const Step &s, Block &block) {
    for (int64_t i = 0; i < s.size; i++) {
        Row<T> row = block.load<T>(s.a[i]);
        auto &v = row.at;
        if (s.kind == RELU) {
            EACH_VECTOR(k) v[k] = larger(v[k], splat<T>(0));
        } else if (s.kind == TABLE) {
            EACH_VECTOR(k) v[k] = looked_up(static_cast<const int64_t *>(s.weights), v[k] - splat<T>(s.first_code));
        } else if (s.kind != COPY) {
            const Row<T> b = block.load<T>(s.b[i]);
            if (s.kind == ADD) EACH_VECTOR(k) v[k] += b.at[k];
            else if (s.kind == SUBTRACT) EACH_VECTOR(k) v[k] -= b.at[k];
            else if (s.kind == LARGER) EACH_VECTOR(k) v[k] = larger(v[k], b.at[k]);
            else EACH_VECTOR(k) v[k] = smaller(v[k], b.at[k]);
        }
        block.finish(s, i, row);
    }
}

// A tree's splits come children first. Each selects between two leaves, or the results of splits before it.
struct Split {
    int32_t feature, edge, left, right;
    int16_t left_is_leaf, right_is_leaf;
};

void forest(const Step &s, Block &block) {
    using T = int32_t;
    Narrow *x = block.scratch, *stack = x + s.terms, top{};
    for (int64_t i = 0; i < s.terms; i++) x[i] = block.load<T>(s.a[i]);
    const Split *split = static_cast<const Split *>(s.weights);
    for (int64_t tree = 0; tree < s.size; tree++) {
        Narrow *pending = stack;
        for (const Split *end = split + s.bias[tree]; split < end; split++) {
            const Ints *v = x[split->feature].at, edge = splat<T>(split->edge);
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
        block.finish(s, tree, top);
    }
}

void run_step(const Step &s, Block &block) {
    switch (s.kind) {
    case DOT: return s.wide ? dot<int64_t>(s, block) : dot<int32_t>(s, block);
    case DENSE: return s.wide ? dense<int64_t>(s, block) : dense<int32_t>(s, block);
    case FOREST: return forest(s, block);
#ifdef X86
    case PAIRS: return packed_dense<Pairs>(s, block);
    case BYTES: return packed_dense<Bytes>(s, block);
    case TRUNCATING: return packed_dense<Truncating>(s, block);
#endif
    default: return s.wide ? element_wise<int64_t>(s, block) : element_wise<int32_t>(s, block);
    }
}

void decode(const Plan &plan, const Narrow *rows, int64_t events, double *y) {
    typedef int32_t __attribute__((may_alias)) Code;
    typedef int64_t __attribute__((may_alias)) WideCode;
    for (int64_t o = 0; o < plan.outputs; o++) {
        const Operand from = plan.output[o];
        const double step = plan.output_step[o];
        const Code *codes = reinterpret_cast<const Code *>(rows + from.row);
        if (from.wide)
            for (int e = 0; e < events; e++) y[e * plan.outputs + o] = reinterpret_cast<const WideCode *>(codes)[wide_lane(e)] * step;
        else if (plan.outputs == 1 && events == BLOCK)
            for (int e = 0; e < BLOCK; e++) y[e] = codes[e] * step;
        else
            for (int e = 0; e < events; e++) y[e * plan.outputs + o] = codes[e] * step;
    }
}

// The block as floats, or null if that would change a value.
const float *as_floats(const float *x, int64_t, float *) { return x; }
const float *as_floats(const double *x, int64_t inputs, float *floats) {
    int64_t changed = 0;
    for (int64_t first = 0; first < inputs * BLOCK && !changed; first += BLOCK)
        for (int i = 0; i < BLOCK; i++) changed |= (floats[first + i] = x[first + i]) != x[first + i];
    return changed ? nullptr : floats;
}

template <class Real>
bool run(const Plan &plan, const Real *x, int64_t events, double *y) {
    const int64_t values = BLOCK * plan.inputs;
    const std::unique_ptr<Narrow[]> rows(new Narrow[plan.workspace_rows + plan.scratch_rows]);
    const std::unique_ptr<float[]> floats(new float[values]);
    const std::unique_ptr<Real[]> last_block(new Real[values]);
    const int64_t lines = (values * sizeof(Real) / 64 + plan.rows_written - 1) / plan.rows_written;
    Block block{rows.get(), rows.get() + plan.workspace_rows, nullptr, nullptr, 64 * lines};
    for (int64_t left = events; left > 0; left -= BLOCK, x += values, y += BLOCK * plan.outputs) {
        const Real *given = x;
        if (left < BLOCK) {
            std::fill(std::copy_n(x, left * plan.inputs, last_block.get()), last_block.get() + values, 0);
            given = last_block.get();
        }
        block.ahead = reinterpret_cast<const char *>(given + values);
        block.end = block.ahead + (left < 2 * BLOCK ? 0 : values * sizeof(Real));
        const float *singles = as_floats(given, plan.inputs, floats.get());
        if (singles) transpose(singles, plan.inputs, block.rows);
        for (const Step *s = plan.step; s < plan.step + plan.steps; s++) {
            if (s->kind != INPUT) run_step(*s, block);
            else if (singles && (s->wide ? round_in_vectors<int64_t>(*s, block) : round_in_vectors<int32_t>(*s, block))) continue;
            else if (!round_singly(*s, given, plan.inputs, block)) return false;
        }
        decode(plan, block.rows, std::min<int64_t>(left, BLOCK), y);
    }
    return true;
}

}  // namespace

// Scores rows of float32, or float64, into rows of float64. Returns 0 if an input has no code.
extern "C" int blindmap_score(const Plan *plan, const void *x, int doubles, int64_t events, double *y) {
    return doubles ? run(*plan, static_cast<const double *>(x), events, y) : run(*plan, static_cast<const float *>(x), events, y);
}

// 0 for neither, 1 for AVX2 or AVX-512, and 2 for VNNI too.
extern "C" int blindmap_vectors() {
#ifdef X86
    return 1 + VNNI;
#else
    return 0;
#endif
}
