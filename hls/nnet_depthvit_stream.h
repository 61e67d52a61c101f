// DepthViT's streaming layers for hls4ml's Vitis back end. A beat is one depth's token.
// Every loop has static bounds, and only arrays of a beat or a few are partitioned whole.
#ifndef NNET_DEPTHVIT_STREAM_H_
#define NNET_DEPTHVIT_STREAM_H_

#include "hls_stream.h"
#include "nnet_activation.h"
#include "nnet_common.h"
#include "nnet_dense.h"
#include "nnet_dense_stream.h"
#include "nnet_types.h"

namespace nnet {

// The start of a residual branch: each beat goes on as it is, and narrowed into the branch.
template <class data_T, class res_T, typename CONFIG_T>
void residual_branch(hls::stream<data_T> &data, hls::stream<res_T> &branch, hls::stream<data_T> &skip) {
BranchLoop:
    for (unsigned i = 0; i < CONFIG_T::n_in / data_T::size; i++) {
        #pragma HLS PIPELINE

        data_T token = data.read();
        res_T narrowed;
        PRAGMA_DATA_PACK(narrowed)

    BranchPack:
        for (unsigned j = 0; j < data_T::size; j++) {
            #pragma HLS UNROLL
            narrowed[j] = token[j];
        }
        skip.write(token);
        branch.write(narrowed);
    }
}

// hls4ml's dense layer on each token in turn.
template <class data_T, class res_T, typename CONFIG_T>
void token_dense(hls::stream<data_T> &data, hls::stream<res_T> &res,
                 typename CONFIG_T::weight_t weights[CONFIG_T::n_in * CONFIG_T::n_out],
                 typename CONFIG_T::bias_t biases[CONFIG_T::n_out]) {
TokenLoop:
    for (unsigned i = 0; i < CONFIG_T::n_tokens; i++) {
        #pragma HLS PIPELINE off
        dense<data_T, res_T, CONFIG_T>(data, res, weights, biases);
    }
}

// One beat of results, in reuse_factor cycles. The weights are in the order (token, input, output), and a row
// of their RAM has those of one cycle. reuse_factor divides n_in.
template <class data_T, class res_T, typename CONFIG_T>
void write_token(data_T data[CONFIG_T::n_in], unsigned token, hls::stream<res_T> &res,
                 typename CONFIG_T::weight_t weights[CONFIG_T::n_tokens * CONFIG_T::n_in * CONFIG_T::n_out],
                 typename CONFIG_T::bias_t biases[CONFIG_T::n_tokens * CONFIG_T::n_out]) {
    #pragma HLS INLINE
    static_assert(CONFIG_T::n_in % CONFIG_T::reuse_factor == 0, "reuse_factor must divide n_in");
    const unsigned inputs_a_cycle = CONFIG_T::n_in / CONFIG_T::reuse_factor;
    const unsigned multipliers = inputs_a_cycle * CONFIG_T::n_out;

    typename CONFIG_T::accum_t acc[CONFIG_T::n_out];
    #pragma HLS ARRAY_PARTITION variable=acc complete

InitAccum:
    for (unsigned o = 0; o < CONFIG_T::n_out; o++) {
        #pragma HLS UNROLL
        acc[o] = biases[token * CONFIG_T::n_out + o];
    }

ReuseLoop:
    for (unsigned ir = 0; ir < CONFIG_T::reuse_factor; ir++) {
        #pragma HLS PIPELINE II=1
        const unsigned row = token * CONFIG_T::reuse_factor + ir;

    InputLoop:
        for (unsigned i = 0; i < inputs_a_cycle; i++) {
            #pragma HLS UNROLL
            data_T x = data[ir * inputs_a_cycle + i];

        MultLoop:
            for (unsigned o = 0; o < CONFIG_T::n_out; o++) {
                #pragma HLS UNROLL
                acc[o] += static_cast<typename CONFIG_T::accum_t>(x * weights[row * multipliers + i * CONFIG_T::n_out + o]);
            }
        }
    }

    res_T beat;
    PRAGMA_DATA_PACK(beat)

Result:
    for (unsigned o = 0; o < CONFIG_T::n_out; o++) {
        #pragma HLS UNROLL
        beat[o] = acc[o];
    }
    res.write(beat);
}

// Each depth's pixels times that depth's own kernels.
template <class data_T, class res_T, typename CONFIG_T>
void depthwise_embedding(hls::stream<data_T> &data, hls::stream<res_T> &res,
                         typename CONFIG_T::weight_t weights[CONFIG_T::n_tokens * CONFIG_T::n_in * CONFIG_T::n_out],
                         typename CONFIG_T::bias_t biases[CONFIG_T::n_tokens * CONFIG_T::n_out]) {
    const int block_factor = CONFIG_T::n_in * CONFIG_T::n_out / CONFIG_T::reuse_factor;
    const int n_out = CONFIG_T::n_out;
    #pragma HLS ARRAY_RESHAPE variable=weights cyclic factor=block_factor
    #pragma HLS ARRAY_RESHAPE variable=biases cyclic factor=n_out
    #pragma HLS RESOURCE variable=weights core=ROM_nP_BRAM

    typename data_T::value_type pixels[CONFIG_T::n_in];
    #pragma HLS ARRAY_PARTITION variable=pixels complete

DepthLoop:
    for (unsigned token = 0; token < CONFIG_T::n_tokens; token++) {
        #pragma HLS PIPELINE off
        data_prepare<data_T, CONFIG_T>(data, pixels);
        write_token<typename data_T::value_type, res_T, CONFIG_T>(pixels, token, res, weights, biases);
    }
}

// A dense layer with more outputs than inputs. It reads its whole input, and sums a beat at a time.
template <class data_T, class res_T, typename CONFIG_T>
void wide_dense(hls::stream<data_T> &data, hls::stream<res_T> &res,
                typename CONFIG_T::weight_t weights[CONFIG_T::n_tokens * CONFIG_T::n_in * CONFIG_T::n_out],
                typename CONFIG_T::bias_t biases[CONFIG_T::n_tokens * CONFIG_T::n_out]) {
    const int block_factor = CONFIG_T::n_in * CONFIG_T::n_out / CONFIG_T::reuse_factor;
    const int n_out = CONFIG_T::n_out;
    #pragma HLS ARRAY_RESHAPE variable=weights cyclic factor=block_factor
    #pragma HLS ARRAY_RESHAPE variable=biases cyclic factor=n_out
    #pragma HLS RESOURCE variable=weights core=ROM_nP_BRAM

    typename data_T::value_type whole[CONFIG_T::n_in];
    #pragma HLS ARRAY_PARTITION variable=whole complete

    data_prepare<data_T, CONFIG_T>(data, whole);

BeatLoop:
    for (unsigned token = 0; token < CONFIG_T::n_tokens; token++) {
        #pragma HLS PIPELINE off
        write_token<typename data_T::value_type, res_T, CONFIG_T>(whole, token, res, weights, biases);
    }
}

// res[c][d] = sum over m of softmax(query[c][d] * key[m][d]) * value[m][d], where c and m are depths and d is a
// filter. The softmax runs over m, or else over d.
template <class query_T, class key_T, class value_T, class res_T, typename CONFIG_T>
void cross_depth_attention(hls::stream<query_T> &query, hls::stream<key_T> &key, hls::stream<value_T> &value,
                           hls::stream<res_T> &res,
                           typename CONFIG_T::exp_table_t exp_table[CONFIG_T::exp_table_size],
                           typename CONFIG_T::inverse_table_t inverse_table[CONFIG_T::inverse_table_size]) {
    const unsigned n_depths = CONFIG_T::n_tokens, n_filters = CONFIG_T::n_out;
    const unsigned n_totals = CONFIG_T::over_depths ? n_filters : n_depths;
    #pragma HLS RESOURCE variable=exp_table core=ROM_nP_BRAM
    #pragma HLS RESOURCE variable=inverse_table core=ROM_nP_BRAM

    typename query_T::value_type queries[n_depths][n_filters];
    typename key_T::value_type keys[n_depths][n_filters];
    typename value_T::value_type values[n_depths][n_filters];
    #pragma HLS ARRAY_PARTITION variable=queries complete dim=2
    #pragma HLS ARRAY_PARTITION variable=keys complete dim=2
    #pragma HLS ARRAY_PARTITION variable=values complete dim=2

ReadTokens:
    for (unsigned m = 0; m < n_depths; m++) {
        #pragma HLS PIPELINE

        query_T q = query.read();
        key_T k = key.read();
        value_T v = value.read();

    ReadPack:
        for (unsigned d = 0; d < n_filters; d++) {
            #pragma HLS UNROLL
            queries[m][d] = q[d];
            keys[m][d] = k[d];
            values[m][d] = v[d];
        }
    }

QueryLoop:
    for (unsigned c = 0; c < n_depths; c++) {
        #pragma HLS PIPELINE off

        typename CONFIG_T::exp_table_t powers[n_depths][n_filters];
        typename CONFIG_T::total_t totals[n_totals];
        typename CONFIG_T::accum_t acc[n_filters];
        #pragma HLS ARRAY_PARTITION variable=powers complete dim=2
        #pragma HLS ARRAY_PARTITION variable=totals complete
        #pragma HLS ARRAY_PARTITION variable=acc complete

    ResetTotals:
        for (unsigned i = 0; i < n_totals; i++) {
            #pragma HLS UNROLL
            totals[i] = 0;
        }

    ResetAccum:
        for (unsigned d = 0; d < n_filters; d++) {
            #pragma HLS UNROLL
            acc[d] = 0;
        }

    PowerLoop:
        for (unsigned m = 0; m < n_depths; m++) {
            #pragma HLS PIPELINE II=1

        PowerPack:
            for (unsigned d = 0; d < n_filters; d++) {
                #pragma HLS UNROLL
                typename CONFIG_T::exp_in_t score = queries[c][d] * keys[m][d];
                typename CONFIG_T::exp_table_t power = exp_table[get_index_unary_lut<CONFIG_T::exp_table_size>(score)];
                powers[m][d] = power;
                totals[CONFIG_T::over_depths ? d : m] += power;
            }
        }

    MixLoop:
        for (unsigned m = 0; m < n_depths; m++) {
            #pragma HLS PIPELINE II=1

        MixPack:
            for (unsigned d = 0; d < n_filters; d++) {
                #pragma HLS UNROLL
                typename CONFIG_T::inverse_in_t total = totals[CONFIG_T::over_depths ? d : m];
                typename CONFIG_T::share_t share =
                    powers[m][d] * inverse_table[get_index_unary_lut<CONFIG_T::inverse_table_size>(total)];
                acc[d] += share * values[m][d];
            }
        }

        res_T beat;
        PRAGMA_DATA_PACK(beat)

    Result:
        for (unsigned d = 0; d < n_filters; d++) {
            #pragma HLS UNROLL
            beat[d] = acc[d];
        }
        res.write(beat);
    }
}

} // namespace nnet

#endif
