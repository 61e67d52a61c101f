"""The tutorials' files: simulated jets, and two versions of a small top tagger as hls4ml projects.

Each project has Verilog with Vitis's ports. That is written here, and not by Vitis.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hls4ml.model import ModelGraph
from hls4ml.utils.config import create_config
from sklearn.neural_network import MLPClassifier

from blindmap.data.observables import JET_FEATURES, jet_features
from blindmap.data.panel import make_panel
from blindmap.data.sample import Sample, load_sample
from blindmap.files import atomic_folder, forcing, require_ours
from blindmap.quiet import natively_quiet

CONSTITUENTS, HIDDEN = 8, 6
WEIGHT_FRACTIONS = {"v1": 5, "v2": 1}
INPUT_WIDTH, INPUT_FRACTION, SUM_WIDTH = 10, 6, 32


def _write_project(folder: Path, layers: list[tuple[np.ndarray, np.ndarray]], fraction: int) -> None:
    """No sum is rounded, so each layer has `fraction` more fraction bits than the last."""
    entries: list[dict[str, Any]] = [
        {"class_name": "InputLayer", "name": "jet", "input_shape": [3 * CONSTITUENTS]}
    ]
    types = {"jet": {"result": f"ap_fixed<{INPUT_WIDTH},{INPUT_WIDTH - INPUT_FRACTION},AP_RND,AP_SAT>"}}
    for depth, (name, (weights, bias)) in enumerate(zip(("hidden", "score"), layers, strict=True), 1):
        exact = f"ap_fixed<{SUM_WIDTH},{SUM_WIDTH - INPUT_FRACTION - depth * fraction}>"
        sizes = dict(zip(("n_in", "n_out"), weights.shape, strict=True))
        entries += [{"class_name": "Dense", "name": name, "weight_data": weights, "bias_data": bias, **sizes}]
        types[name] = dict.fromkeys(("result", "accum", "weight", "bias"), exact)
        if name == "hidden":
            entries += [{"class_name": "Activation", "name": "relu", "activation": "relu"}]
            types["relu"] = {"result": exact}
    config = create_config(str(folder), "tagger", "Vitis")
    config["HLSConfig"] = {
        "Model": {"Precision": "ap_fixed<16,6>", "ReuseFactor": 1},
        "LayerName": {name: {"Precision": each} for name, each in types.items()},
    }
    with natively_quiet():
        ModelGraph.from_layer_list(config, entries).write()


def _verilog(layers: list[tuple[np.ndarray, np.ndarray]], fraction: int, hidden_bits: int = SUM_WIDTH) -> str:
    """A register after each layer, so a latency of 2."""

    def total(values: list[str], depth: int, output: int) -> str:
        weights, bias = layers[depth - 1]
        terms = [f"{x} * ({int(w * 2**fraction)})" for x, w in zip(values, weights[:, output], strict=True)]
        return " + ".join([*terms, f"({int(bias[output] * 2 ** (INPUT_FRACTION + depth * fraction))})"])

    inputs = [f"$signed(jet[{i * INPUT_WIDTH} +: {INPUT_WIDTH}])" for i in range(3 * CONSTITUENTS)]
    hidden = [f"hidden_{n}" for n in range(HIDDEN)]
    lines = [
        '(* CORE_GENERATION_INFO="tagger,example,{HLS_SYN_LAT=2,HLS_SYN_TPT=1}" *)',
        "module tagger (input ap_clk, input ap_rst, input ap_start, output ap_done, output ap_ready,",
        f"    input [{len(inputs) * INPUT_WIDTH - 1}:0] jet, input jet_ap_vld,",
        f"    output reg [{SUM_WIDTH - 1}:0] layer4_out, output layer4_out_ap_vld);",
        "reg [1:0] valid;",
        "always @(posedge ap_clk) valid <= ap_rst ? 0 : {valid[0], ap_start & jet_ap_vld};",
        "assign {ap_ready, ap_done, layer4_out_ap_vld} = {ap_start & jet_ap_vld, {2{valid[1]}}};",
    ]
    for n, name in enumerate(hidden):
        lines += [
            f"wire signed [{SUM_WIDTH - 1}:0] sum_{n} = {total(inputs, 1, n)};",
            f"reg signed [{hidden_bits - 1}:0] {name};",
            f"always @(posedge ap_clk) {name} <= sum_{n} < 0 ? 0 : sum_{n};",
        ]
    return "\n".join(
        [*lines, f"always @(posedge ap_clk) layer4_out <= {total(hidden, 2, 0)};", "endmodule\n"]
    )


def _jet_table(sample: Sample) -> pa.Table:
    jets = np.concatenate(list(sample.classes.values()))
    classes = np.repeat(list(sample.classes), [len(each) for each in sample.classes.values()])
    features = np.vstack([jet_features(part) for part in np.array_split(jets, len(jets) // 2000 + 1)])
    columns = dict(zip(JET_FEATURES, features.T.astype(np.float32), strict=True))
    return pa.table({"class": classes, "pt": jets[..., 0].sum(axis=1), **columns})


def write_example(out: Path, jets: int, force: bool = False) -> list[str]:
    """Returns the names of what it wrote."""
    with forcing(force):
        require_ours(out)
        sample = load_sample([], jets)
        training, judged = (
            make_panel(sample, "qcd", CONSTITUENTS, scored=(split,)) for split in ("training", "calibration")
        )
        network = MLPClassifier((HIDDEN,), learning_rate_init=0.01, early_stopping=True, random_state=0)
        network.fit(training.rows, training.classes != "qcd")
        with atomic_folder(out) as folder:
            pq.write_table(_jet_table(sample), folder / "simulated_jets.parquet")
            for name in sample.classes:
                np.save(folder / f"simulated_{name}.npy", judged.rows[judged.classes == name])
            for version, fraction in WEIGHT_FRACTIONS.items():
                layers = [
                    (
                        np.round(weights * 2**fraction) / 2**fraction,
                        np.round(bias * 2**fraction) / 2**fraction,
                    )
                    for weights, bias in zip(network.coefs_, network.intercepts_, strict=True)
                ]
                _write_project(folder / version, layers, fraction)
                shutil.rmtree(folder / version / "tb_data")
                (rtl := folder / version / "tagger_prj/solution1/syn/verilog").mkdir(parents=True)
                (rtl / "tagger.v").write_text(_verilog(layers, fraction))
                if version == "v1":
                    # Its hidden registers hold every one of these jets, and not every input.
                    most = (judged.rows @ layers[0][0] + layers[0][1]).max() * 2 ** (
                        INPUT_FRACTION + fraction
                    )
                    (folder / "v1_narrow").mkdir()
                    narrow = _verilog(layers, fraction, int(1.1 * most).bit_length() + 1)
                    (folder / "v1_narrow/tagger.v").write_text(narrow)
            return sorted(path.name for path in folder.glob("[!.]*"))
