"""Projects that stock hls4ml writes, with no framework, and a CMSSW wrapper of our own to go round one."""

import shutil

import numpy as np
from hls4ml.model import ModelGraph
from hls4ml.utils.config import create_config

from blindmap.quiet import quietly

WRAPPER = """#include "NN/myproject.h"
#include "emulator.h"
#include <any>
#include <array>
#include <utility>
using namespace trigger;

class Trigger : public hls4mlEmulator::Model {
    typedef ap_fixed<14, 12, AP_RND_CONV, AP_SAT> raw_t;
    typedef ap_fixed<20, 18, AP_TRN, AP_SAT> score_t;
    typedef std::pair<std::array<result_t, OUTPUTS>, score_t> pair_t;
    input_t scaled[INPUTS];
    result_t made[OUTPUTS];
    score_t score;

  public:
    virtual void prepare_input(std::any input) {
        raw_t *raw = std::any_cast<raw_t *>(input);
        for (int i = 0; i < INPUTS; i++) {
            raw_t centred = raw[i] - 3;
            scaled[i] = centred >> 1;
        }
    }
    virtual void predict() {
        myproject(scaled, made);
        score = 0;
        for (int i = 0; i < OUTPUTS; i++) score += made[i] * made[i];
    }
    virtual void read_result(std::any result) {
        pair_t *both = std::any_cast<pair_t *>(result);
        for (int i = 0; i < OUTPUTS; i++) both->first[i] = made[i];
        both->second = score;
    }
};
extern "C" hls4mlEmulator::Model *create_model() { return new Trigger; }
extern "C" void destroy_model(hls4mlEmulator::Model *model) { delete model; }
"""


def port(*shape):
    return {"class_name": "InputLayer", "name": "input_1", "input_shape": list(shape)}


def dense(name, weights, bias=0.0):
    n_in, n_out = np.shape(weights)
    data = {"weight_data": np.asarray(weights, float), "bias_data": np.full(n_out, bias, float)}
    return {"class_name": "Dense", "name": name, "n_in": n_in, "n_out": n_out, **data}


def activation(name, kind="relu"):
    return {"class_name": "Activation", "name": name, "activation": kind}


def write_project(folder, layers, options=None, model=None, **config):
    """`options` are hls4ml's by layer name, and `model` those for every layer."""
    config = create_config(str(folder), "myproject", config.pop("backend", "Vitis"), **config)
    everywhere = {"Precision": "ap_fixed<16,6>", "ReuseFactor": 1, "Strategy": "Latency"} | (model or {})
    config["HLSConfig"] = {"Model": everywhere, "LayerName": options or {}}
    with quietly():
        ModelGraph.from_layer_list(config, layers).write()
    return folder


def integer_project(folder, weights, **config):
    """y = x @ weights on whole numbers, as `vendor_rtl.DenseRtl` computes it."""
    first = {"input_1": {"Precision": {"result": "ap_fixed<8,8,AP_TRN,AP_SAT>"}}}
    layers = [port(len(weights)), dense("dense", weights)]
    return write_project(folder, layers, first, {"Precision": "ap_fixed<16,16>"}, **config)


def cms_project(folder, weights):
    """As CMS keeps them: namespaced, under NN/, with no ap_types and no text weights, and wrapped."""
    written = integer_project(folder / "hls4ml", weights, namespace="trigger", write_weights_txt=False)
    shutil.rmtree(written / "firmware" / "ap_types")
    (written / "firmware").rename(folder / "NN")
    shutil.rmtree(written)
    inputs, outputs = map(str, np.shape(weights))
    (folder / "wrapper.cpp").write_text(WRAPPER.replace("INPUTS", inputs).replace("OUTPUTS", outputs))
    return folder


def edit(file, old, new):
    text = file.read_text()
    assert old in text, f"{old!r} is not in {file}"
    file.write_text(text.replace(old, new, 1))


def line_of(file, words):
    return next(n for n, line in enumerate(file.read_text().splitlines(), 1) if words in line)
