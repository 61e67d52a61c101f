"""Calls of hls4ml's layers, handed to the graph's readers with what their configurations say.

Where releases of hls4ml compute a layer differently, the text of the project's own template tells which.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

from blindmap.graph import Format, Node, Overflow, Rounding, ops
from blindmap.graph.read import READERS
from blindmap.graph.read.layer import places
from blindmap.written.called_layer import CalledLayer, LayerContext
from blindmap.written.meanings import Function
from blindmap.written.scalars import TypeKind
from blindmap.written.source import UnreadableCpp
from blindmap.written.storage import ArrayType, allocate

_PLAIN = "linear|relu|sigmoid|tanh|softplus|softsign|selu|hard_sigmoid|hard_tanh|binary_tanh|ternary_tanh"


def is_layer(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in _LAYERS)


def read_call(context: LayerContext, function: Function, arguments: list[Any]) -> None:
    reader = next(each for pattern, each in _LAYERS.items() if re.fullmatch(pattern, function.name))
    try:
        reader(CalledLayer(context, function, arguments), *arguments)
    except (TypeError, ValueError, AttributeError, IndexError, ZeroDivisionError) as error:
        if isinstance(error, UnreadableCpp):
            raise
        # The readers take a configuration as hls4ml writes it, and an edited one can break them anywhere.
        raise UnreadableCpp(
            f"{function.name} does not fit its arguments and configuration ({error})"
        ) from error


def _run(layer: CalledLayer, kind: str, operands: list[Node], result: Any, shape: tuple[int, ...]) -> None:
    layer.kind, layer.shape, layer.result_type = kind, shape, layer.element_of(result)
    result.fill(READERS[kind](layer, *operands))


def _shaped(x: Node, shape: tuple[int, ...]) -> Node:
    if prod(shape) != x.size:
        raise UnreadableCpp(f"the configuration is for {prod(shape)} inputs, and the layer is given {x.size}")
    return replace(x, shape=shape)


def _dense(layer: CalledLayer, data: Any, result: Any, *weights: Any) -> None:
    x, outputs = _shaped(data.tensor(), (layer["n_in"],)), layer["n_out"]
    if weights:
        layer.hold(weight=weights[0], bias=weights[1], outputs=outputs)
        _run(layer, "Dense", [x], result, (outputs,))
        return
    # A streamed adder graph, which the configuration names.
    given, made = (
        allocate(ArrayType(layer.element_of(port), (size,)), port.name, layer.context.graph)
        for port, size in ((data, x.size), (result, outputs))
    )
    given.fill(x)
    layer.context.call(layer["dense_da"], [given, made])
    result.fill(made.tensor(layer.name))


def _convolution(layer: CalledLayer, data: Any, result: Any, weights: Any, bias: Any) -> None:
    is_depthwise, shape = layer.function.name.startswith("depthwise"), layer.image("out", "n_filt")
    if any((layer[f"dilation{axis}"] or 1) != 1 for axis in ("", "_height", "_width")):
        raise layer.refuse("is dilated")
    layer.hold(weight=weights, bias=bias, outputs=None if is_depthwise else shape[-1])
    x = _shaped(data.tensor(), layer.image("in", "n_chan"))
    _run(layer, "DepthwiseConv2D" if is_depthwise else "Conv2D", [x], result, shape)


def _separable(layer: CalledLayer, data: Any, result: Any, *weights: Any) -> None:
    context, function = layer.context, layer.function
    between = context.template_argument(function, 1 if len(function.template_arguments) == 4 else 0)
    between = between.element if isinstance(between, ArrayType) else between
    first, second = (
        CalledLayer(
            context, replace(function, name=f"{part}_{function.name}"), [data], layer[f"{part}_config"]
        )
        for part in ("depthwise", "pointwise")
    )
    middle = allocate(ArrayType(between, first.image("out", "n_filt")), "depthwise", context.graph)
    _convolution(first, data, middle, weights[0], weights[2])
    _convolution(second, middle, result, weights[1], weights[3])


def _normalize(layer: CalledLayer, data: Any, result: Any, scale: Any, bias: Any) -> None:
    layer.hold(scale=scale, bias=bias)
    _elementwise(layer, "BatchNormalization", data, result)


def _thresholds(layer: CalledLayer, data: Any, result: Any, *edges: Any) -> None:
    names = ["threshold"] if len(edges) == 1 else ["threshold_hi", "threshold_lo"]
    layer.hold(**dict(zip(names, edges, strict=True)))
    layer.stated["quantize"] = len(edges) + 1
    _elementwise(layer, "BatchNormalizationQuantizedTanh", data, result)


def _elementwise(layer: CalledLayer, kind: str, data: Any, result: Any) -> None:
    x = data.tensor()
    _run(layer, kind, [_shaped(x, (layer["n_in"],))], result, x.shape)


def _activation(layer: CalledLayer, data: Any, *rest: Any) -> None:
    name, (*parameters, result) = layer.function.name, rest
    given, made, stated = layer.element_of(data), layer.element_of(result), layer.stated
    stated |= {"activation": name.replace("thresholded_", "thresholded"), "param_t": None}
    if name == "prelu":
        layer.hold(param=parameters[0])
    elif parameters:
        stated["param_t"], stated["activ_param"] = layer.parameter(1)
    elif name == "selu" and not layer.template_says("selu_const_t"):
        stated["selu_t"] = made
    elif name == "binary_tanh":
        stated["zero_is_negative"] = not layer.template_says("binary_cast")
    elif name.startswith("hard_") and layer["slope"] is None:
        stated |= {"slope": 0.2, "shift": 0.5, "slope_t": given, "shift_t": given, "line_t": given}
    elif name.startswith("hard_"):
        stated |= {f"{each}_t": layer.member(each).type for each in ("slope", "shift")}
    _elementwise(layer, "PReLU" if name == "prelu" else "Activation", data, result)


def _unary_table(layer: CalledLayer, data: Any, result: Any, table: Any) -> None:
    layer.hold(table=table)
    _elementwise(layer, "UnaryLUT", data, result)


def _embedding(layer: CalledLayer, data: Any, result: Any, embeddings: Any) -> None:
    layer.hold(embeddings=embeddings)
    _run(
        layer,
        "Embedding",
        [_shaped(data.tensor(), (layer["n_in"],))],
        result,
        (layer["n_in"], layer["n_out"]),
    )


def _softmax(layer: CalledLayer, data: Any, result: Any) -> None:
    x = data.tensor()
    if not layer.template_says("inp_norm_t", "softmax_stable"):
        layer.stated |= {"subtracts_maximum": True, "accum_t": layer["exp_table_t"], "inv_inp_t": None}
    if layer.function.name == "softmax":
        layer.stated |= {"n_outer": 1, "n_inner": 1}
    last = data.type.beat_size if layer.streamed else x.size
    _run(layer, "Softmax", [_shaped(x, (layer["n_in"] // last, last))], result, x.shape)


def _pooling(layer: CalledLayer, data: Any, result: Any) -> None:
    is_global, is_flat = (word in layer.function.name for word in ("global", "1d"))
    channels = layer["n_filt"]
    x = _shaped(data.tensor(), (layer["n_in"], channels) if is_flat else layer.image("in", "n_filt"))
    pooled = (layer["n_out"], channels) if is_flat else layer.image("out", "n_filt")
    kind, shape = ("GlobalPooling2D", (channels,)) if is_global else ("Pooling2D", pooled)
    if layer.streamed or layer.template_says("accum_t", "avg"):
        _run(layer, kind, [x], result, shape)
        return
    # Before hls4ml 1.0 the mean is of the input's type. Its sum is wider only where an overload says so.
    given, window = layer.element_of(data), x.size // channels if is_global else layer["pool_width"]
    window *= 1 if is_global or is_flat else layer["pool_height"]
    of, name = given.format, "ap_" if given.format.signed else "ap_u"
    overloads = [f"{name}int<W>"] if given.kind is TypeKind.AP_INT else [f"{name}fixed<W,I,Q,O>"]
    if (of.rounding, of.overflow) == (Rounding.TRN, Overflow.WRAP):
        overloads.append(f"{name}fixed<W,I>")
    is_widened = any(layer.template_says(f"avg({each}", "avg") for each in overloads)
    wider = replace(of, integer=of.integer + is_widened * (window - 1).bit_length())
    layer.stated |= {"accum_t": replace(given, format=wider), "mean_t": given}
    _run(layer, kind, [x], result, shape)


def _border(layer: CalledLayer, data: Any, result: Any) -> None:
    kind = "ZeroPadding2D" if layer.function.name.startswith("zeropad") else "Cropping2D"
    _run(
        layer,
        kind,
        [_shaped(data.tensor(), layer.image("in", "n_chan"))],
        result,
        layer.image("out", "n_chan"),
    )


def _merge(layer: CalledLayer, first: Any, second: Any, result: Any) -> None:
    a, b = first.tensor(), second.tensor()
    if layer.function.name == "dot1d":
        _run(layer, "Dot", [_shaped(x, (layer["n_in"],)) for x in (a, b)], result, (1,))
        return
    layer.stated["op"] = layer.function.name
    if layer.function.name == "average" and not layer.template_says("ap_ufixed"):
        # Before hls4ml 1.2 it is a division, which drops bits towards zero.
        fraction = max(a.format.fraction, b.format.fraction) - min(
            layer.element_of(result).format.fraction, 0
        )
        whole = max(a.format.integer, b.format.integer)
        layer.stated["mean_t"] = replace(
            layer.element_of(result), format=Format(True, whole, fraction, Rounding.TRN_ZERO)
        )
    _run(layer, "Merge", [a, b], result, _shaped(max(a, b, key=lambda x: x.size), (layer["n_elem"],)).shape)


def _concatenate(layer: CalledLayer, first: Any, second: Any, result: Any) -> None:
    axes = int(layer.function.name[-2])
    a, b = (
        _shaped(port.tensor(), tuple(layer[f"n_elem{side}_{axis}"] for axis in range(axes)))
        for side, port in ((1, first), (2, second))
    )
    if axes == 1:
        layer.stated["axis"] = -1
    _run(layer, "Concatenate", [a, b], result, (a.size + b.size,))


def _copies(layer: CalledLayer, data: Any, *results: Any) -> None:
    x = _shaped(data.tensor(), (int(layer.context.template_argument(layer.function, -1)),))
    for result in results:
        result.fill(
            layer.context.graph.add(layer.name, ops.Cast(), [x], x.shape, layer.element_of(result).format)
        )


def _transpose(layer: CalledLayer, data: Any, result: Any) -> None:
    shape, layer.stated["perm"] = layer.transposition(layer.config)
    _run(layer, "Transpose", [_shaped(data.tensor(), shape)], result, places(shape, layer["perm"]).shape)


def _einsum(layer: CalledLayer, first: Any, *rest: Any) -> None:
    is_dense = layer.function.name == "einsum_dense"
    ports, result = ([first], rest[0]) if is_dense else ([first, rest[0]], rest[1])
    operands = []
    for name, port in zip(["inp"] if is_dense else ["inp0", "inp1"], ports, strict=True):
        config = layer[f"tpose_{name}_conf"] or layer[f"tpose_{name}_config"]
        shape, layer.stated[f"{name}_tpose_idxs"] = layer.transposition(config)
        operands.append(_shaped(port.tensor(), shape))
    shape, order = layer.transposition(layer["tpose_out_conf"])
    layer.stated |= {"out_interpert_shape": shape, "out_tpose_idxs": order}
    if is_dense:
        layer.hold(weight=rest[1], bias=rest[2])
    _run(layer, "EinsumDense" if is_dense else "Einsum", operands, result, places(shape, order).shape)


def _residual_branch(layer: CalledLayer, data: Any, branch: Any, skip: Any) -> None:
    skip.fill(x := _shaped(data.tensor(), (layer["n_in"],)))
    _run(layer, "ResidualBranch", [x], branch, x.shape)


def _by_token(layer: CalledLayer, data: Any, result: Any, weights: Any, bias: Any) -> None:
    kind, tokens = layer.function.name.title().replace("_", ""), layer["n_tokens"]
    layer.hold(weight=weights, bias=bias, outputs=layer["n_out"] if kind == "TokenDense" else None)
    x = _shaped(data.tensor(), (layer["n_in"] * (1 if kind == "WideDense" else tokens),))
    _run(layer, kind, [x], result, (tokens * layer["n_out"],))


def _attention(layer: CalledLayer, *arguments: Any) -> None:
    *streams, result, exp_table, inverse_table = arguments
    layer.hold(exp_table=exp_table, inverse_table=inverse_table)
    shape = (layer["n_tokens"] * result.type.beat_size,)
    _run(layer, "CrossDepthAttention", [_shaped(x.tensor(), shape) for x in streams], result, shape)


_LAYERS: dict[str, Callable[..., None]] = {
    "dense": _dense,
    "(pointwise_|depthwise_)?conv_[12]d_cl": _convolution,
    "separable_conv_[12]d_cl": _separable,
    "normalize": _normalize,
    "normalize_(binary|ternary)_tanh": _thresholds,
    f"{_PLAIN}|elu|leaky_relu|thresholded_relu|prelu": _activation,
    "unary_lut": _unary_table,
    "embedding": _embedding,
    "softmax(_multidim)?": _softmax,
    "(global_)?pooling[12]d_cl": _pooling,
    "(zeropad|cropping)[12]d_cl": _border,
    "add|subtract|multiply|average|maximum|minimum|dot1d": _merge,
    "concatenate[123]d": _concatenate,
    "(clone|repack)_stream": _copies,
    "transpose": _transpose,
    "einsum(_dense)?": _einsum,
    "residual_branch": _residual_branch,
    "token_dense|depthwise_embedding|wide_dense": _by_token,
    "cross_depth_attention": _attention,
}
