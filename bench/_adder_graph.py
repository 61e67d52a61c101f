"""A written project like a compiled Level-1 trigger: scaled inputs, then layers as adder graphs."""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.projects import dense, edit, port, write_project

SIZES = (57, 29, 10, 1)
_SHIFT = """template <int s, int b, int i> ap_fixed<b, i + s> bit_shift(ap_fixed<b, i> x) {
    ap_fixed<b, i + s> r; r.range() = x.range(); return r;
}
"""


def adder_graph_project(folder: Path, seed: int = 0) -> Path:
    """Its weights are random. Each is a few shifted terms, and pairs of terms are shared between outputs."""
    rng, lines = np.random.default_rng(seed), []
    for n in range(SIZES[0]):
        scaled = f"ap_fixed<18, 13>(x[{n}] - {rng.integers(70)}) >> {rng.integers(1, 7)}"
        lines.append(f"ap_fixed<14, 6, AP_RND_CONV, AP_SAT> c{n} = {scaled};")
        lines.append(f"ap_fixed<14, 6> v0_{n} = c{n};")
    for layer, (inputs, outputs) in enumerate(pairwise(SIZES)):
        names = [f"v{layer}_{n}" for n in range(inputs)]
        for n in range(inputs // 2):
            a, b = rng.choice(inputs, 2, replace=False)
            lines.append(f"ap_fixed<18, 9> s{layer}_{n} = {names[a]} - bit_shift<-1>({names[b]});")
            names.append(f"s{layer}_{n}")
        for n in range(outputs):
            terms = rng.choice(names, max(4, inputs // 2), replace=False)
            total = " ".join(
                f"{rng.choice(['+', '+', '-'])} bit_shift<{-rng.integers(1, 4)}>({x})" for x in terms
            )
            lines.append(f"ap_fixed<28, 15> t{layer}_{n} = {total[2:]};")
            lines.append(f"ap_ufixed<10, 6, AP_RND_CONV, AP_SAT> r{layer}_{n} = t{layer}_{n};")
            lines.append(f"ap_fixed<11, 7> v{layer + 1}_{n} = r{layer}_{n};")
    body = "\n    ".join([*lines, f"y[0] = v{len(SIZES) - 1}_0;"])
    graph = (
        "namespace nnet "
        f"{{\ntemplate <class X, class Y> void dense_da(X x[57], Y y[1]) {{\n    {body}\n}}\n}}\n"
    )
    write_project(
        folder, [port(57), dense("adders", np.ones((57, 1)))], model={"Precision": "ap_fixed<18,13>"}
    )
    source = folder / "firmware/myproject.cpp"
    edit(source, "void myproject(", f"{_SHIFT}{graph}\nvoid myproject(")
    call = "nnet::dense<input_t, result_t, config2>(input_1, layer2_out, w2, b2);"
    edit(source, call, "nnet::dense_da<input_t, result_t>(input_1, layer2_out);")
    return folder
