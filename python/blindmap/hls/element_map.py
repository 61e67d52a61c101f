"""An hls4ml layer whose every output is one input, in a format of its own, or zero.

It is only wiring and rounding. It serves slices, padding, broadcasts and HGQ's quantizers.
"""

import numpy as np
from hls4ml.backends.template import FunctionCallTemplate
from hls4ml.model.layers import Layer
from hls4ml.model.optimizer.passes import bit_exact
from hls4ml.model.types import Source

from blindmap.hls4ml_private import CALL_PARAMETERS, private


class ElementMap(Layer):
    """Its `groups` are those of `graph.read.moves.mapped`."""

    def initialize(self) -> None:
        self.add_output_variable(self.get_attr("target_shape"))
        size, groups = self.get_output_variable().size(), self.get_attr("groups")
        zeros = np.setdiff1d(np.arange(size), [i for _, targets, _ in groups for i in targets])
        lines = [f"template <class data_T, class res_T> void {self.name}(data_T *data, res_T *res) {{"]
        lines += ["    #pragma HLS INLINE"]
        if zeros.size:
            groups = [*groups, (None, zeros, None)]
        for n, (to, targets, sources) in enumerate(groups):
            value = "0" if sources is None else f"{to or ''}(data[from{n}[i]])"
            tables = {f"to{n}": targets} | ({} if sources is None else {f"from{n}": sources})
            for name, places in tables.items():
                lines += [f"    static const int {name}[{len(places)}] = {{{', '.join(map(str, places))}}};"]
            lines += [f"    for (int i = 0; i < {len(targets)}; i++) {{", "        #pragma HLS UNROLL"]
            lines += [f"        res[to{n}[i]] = {value};", "    }"]
        self.set_attr("map_code", Source("\n".join([*lines, "}", ""])))


class ElementMapTemplate(FunctionCallTemplate):
    def __init__(self) -> None:
        super().__init__(ElementMap, include_header=[])

    def format(self, node: Layer) -> str:
        call = "nnet::{name}<{input_t}, {output_t}>({input}, {output});"
        return call.format(**private(CALL_PARAMETERS)(self, node))


def mapped_bits(layer: Layer) -> tuple[np.ndarray, ...]:
    """The sign, integer and fraction bits of each output."""
    given, made = np.reshape(bit_exact.get_input_kifs(layer)[0], (3, -1)), layer.get_output_variable()
    bits = np.zeros((3, made.size()), np.int16)
    for to, targets, sources in layer.get_attr("groups"):
        bits[:, targets] = [[to.signed], [to.integer], [to.fraction]] if to else given[:, sources]
    return tuple(bits.reshape(3, *made.shape))
