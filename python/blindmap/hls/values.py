"""What each tensor of a layer list can hold, and what it holds on the user's events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blindmap.graph import Format, Overflow, Rounding
from blindmap.graph.casting import limit_codes
from blindmap.graph.format import fraction_bits

_ROUNDED: dict[Rounding, Callable[[np.ndarray], np.ndarray]] = {
    Rounding.TRN: np.floor,
    Rounding.TRN_ZERO: np.trunc,
    Rounding.RND: lambda x: np.floor(x + 0.5),
    Rounding.RND_MIN_INF: lambda x: np.ceil(x - 0.5),
    Rounding.RND_INF: lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    Rounding.RND_ZERO: lambda x: np.sign(x) * np.ceil(np.abs(x) - 0.5),
    Rounding.RND_CONV: np.rint,
}
_ELEMENTWISE = {"add": np.add, "maximum": np.maximum, "minimum": np.minimum, "multiply": np.multiply}


@dataclass(frozen=True, eq=False)
class Values:
    """Each array has events along its first axis."""

    bounds: np.ndarray
    """Two rows, the least and the greatest for any event. Infinite or NaN where nothing bounds them."""
    seen: np.ndarray

    @property
    def magnitude(self) -> float:
        return float(np.nan_to_num(np.abs(self.bounds), nan=np.inf, posinf=np.inf).max())


def rounded_to(x: np.ndarray, to: Format) -> np.ndarray:
    """Exact for formats that float64 holds."""
    scaled = np.ldexp(np.nan_to_num(x).astype(np.float64).clip(-(2.0**200), 2.0**200), to.fraction)
    return limit_codes(_ROUNDED[to.rounding](scaled), to) * to.step


def quantized_values(x: Values, to: Format) -> Values:
    ends = np.array([to.min_code, to.max_code], float).reshape(2, *[1] * (x.bounds.ndim - 1)) * to.step
    inside = (x.bounds[0] >= ends[0]) & (x.bounds[1] <= ends[1])
    clips = to.overflow in (Overflow.SAT, Overflow.SAT_SYM) and not np.isnan(x.bounds).any()
    return Values(np.where(inside | clips, rounded_to(x.bounds, to), ends), rounded_to(x.seen, to))


@np.errstate(invalid="ignore", over="ignore")
def propagate(entry: dict[str, Any], shape: tuple[int, ...], operands: Sequence[Values]) -> Values:
    """The values of an entry of the layer list, from those of its inputs."""
    bounds, seen = _propagated(entry, operands) or (None, None)
    if bounds is None or seen is None:
        bounds, seen = np.full((2, *shape), np.nan), np.full((len(operands[0].seen), *shape), np.nan)
    return Values(bounds.reshape(2, *shape), seen.reshape(len(seen), *shape))


def fraction_of(entry: dict[str, Any]) -> int | None:
    """The fraction bits that hold an entry's values exactly, if quantizers fix those."""
    if to := entry.get("format"):
        return int(to.fraction)
    own = [to.fraction for to, _, _ in entry.get("groups", ()) if to]
    if own and len(own) == len(entry["groups"]):
        return max(own)
    if "table_data" in entry:
        return fraction_bits(entry["table_data"])
    given = [each for each in map(fraction_of, entry["inputs"]) if each is not None]
    if not given or len(given) < len(entry["inputs"]) or entry["class_name"] == "Softmax":
        return None
    multiplies = entry["class_name"] in ("Dot", "Einsum") or entry.get("op") == "multiply"
    factors = sum(
        fraction_bits(entry[key]) for key in ("weight_data", "depthwise_data", "scale_data") if key in entry
    )
    bias = [] if entry.get("bias_data") is None else [fraction_bits(entry["bias_data"])]
    return max([(sum if multiplies else max)(given) + factors, *own, *bias])


def _propagated(entry: dict[str, Any], operands: Sequence[Values]) -> tuple[np.ndarray, np.ndarray] | None:
    x, kind = operands[0], entry["class_name"]

    def rising(function: Callable[..., np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return function(*(each.bounds for each in operands)), function(*(each.seen for each in operands))

    def linear(function: Callable[..., np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bias = 0 if entry.get("bias_data") is None else entry["bias_data"]
        centre = function(x.bounds.mean(axis=0, keepdims=True), weights) + bias
        radius = function(np.diff(x.bounds, axis=0) / 2, np.abs(weights))
        return np.concatenate([centre - radius, centre + radius]), function(x.seen, weights) + bias

    def product(function: Callable[..., np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        size = function(*(np.abs(each.bounds).max(axis=0, keepdims=True) for each in operands))
        return np.concatenate([-size, size]), function(*(each.seen for each in operands))

    match kind.removesuffix("1D").removesuffix("2D"), entry.get("op", ""):
        case "Quantizer", _:
            made = quantized_values(x, entry["format"])
            return made.bounds, made.seen
        case "ElementMap", _:
            return _mapped(entry, x)
        case "Activation", _ if entry["activation"] == "relu":
            return rising(lambda v: np.maximum(v, 0))
        case "Reshape" | "KeptReshape", _:
            return x.bounds, x.seen
        case "Transpose", _:
            return rising(lambda v: v.transpose(0, *np.add(entry["perm"], 1)))
        case "Concatenate", _:
            return rising(lambda a, b: np.concatenate([a, b], axis=-1))
        case "MaxPooling", _:
            return rising(lambda v: _windows(entry, v, "pool", -np.inf).max(axis=-1))
        case "Merge", "subtract":
            other = operands[1]
            return _merged(np.subtract)(x.bounds, other.bounds[::-1]), _merged(np.subtract)(
                x.seen, other.seen
            )
        case "Merge", name:
            return (product if name == "multiply" else rising)(_merged(_ELEMENTWISE[name]))
        case "Dot", _:
            return product(lambda a, b: (a * b).sum(axis=-1))
        case "Einsum", _:
            return product(lambda a, b: np.einsum(_by_event(entry["equation"], 2), a, b, optimize=True))
        case "EinsumDense", _:
            equation = _by_event(entry["equation"], 1)
            return linear(lambda v, w: np.einsum(equation, v, w, optimize=True), entry["weight_data"])
        case "Dense", _:
            return linear(np.matmul, entry["weight_data"])
        case "ApplyAlpha", _:
            return linear(np.multiply, entry["scale_data"])
        case "Conv", _:
            kernel = entry["weight_data"].reshape(-1, *entry["weight_data"].shape[-2:])
            return linear(lambda v, w: np.tensordot(_windows(entry, v), w, ((-1, -2), (0, 1))), kernel)
        case "DepthwiseConv", _:
            kernel = entry["depthwise_data"].reshape(-1, entry["n_chan"]).T
            return linear(lambda v, w: (_windows(entry, v) * w).sum(axis=-1), kernel)
        case "UnaryLUT", _ if "index" in entry:
            table, codes = entry["table_data"], np.rint(np.nan_to_num(x.seen) / entry["index"].step)
            ends = [np.full_like(x.bounds[0], end) for end in (table.min(), table.max())]
            return np.stack(ends), table.take(codes.astype(int), mode="wrap")
        case "Softmax", _:
            return np.stack([np.zeros_like(x.bounds[0]), np.ones_like(x.bounds[0])]), _softmax(entry, x.seen)
    return None


def _softmax(entry: dict[str, Any], x: np.ndarray) -> np.ndarray:
    """With the rounding of its tables' inputs, which is most of its error."""
    axis, steps = entry["axis"], entry.get("table_inputs")
    below = x.max(axis, keepdims=True) - x
    powers = np.exp(-(rounded_to(below, steps[0]) if steps else below))
    total = powers.sum(axis, keepdims=True)
    return powers / (rounded_to(total, steps[1]) if steps else total)


def _mapped(entry: dict[str, Any], x: Values) -> tuple[np.ndarray, np.ndarray]:
    size = x.bounds[0].size
    bounds, seen = (
        np.zeros((len(each), np.prod(entry["target_shape"], dtype=int))) for each in (x.bounds, x.seen)
    )
    for to, targets, sources in entry["groups"]:
        part = Values(x.bounds.reshape(2, size)[:, sources], x.seen.reshape(-1, size)[:, sources])
        part = quantized_values(part, to) if to else part
        bounds[:, targets], seen[:, targets] = part.bounds, part.seen
    return bounds, seen


def _merged(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """An event's leading axes broadcast, and the axis of events does not."""
    return lambda a, b: np.moveaxis(function(np.moveaxis(a, 0, -1), np.moveaxis(b, 0, -1)), -1, 0)


def _by_event(equation: str, tensors: int) -> str:
    given, _, result = equation.partition("->")
    return (
        ",".join((f"...{each}" if n < tensors else each) for n, each in enumerate(given.split(",")))
        + f"->...{result}"
    )


def _windows(entry: dict[str, Any], x: np.ndarray, kind: str = "filt", padding: float = 0) -> np.ndarray:
    """(events, *pixels, channels, window)."""
    axes = (("height", "top", "bottom"), ("width", "left", "right"))[4 - x.ndim :]
    margins = [(entry[f"pad_{before}"], entry[f"pad_{after}"]) for _, before, after in axes]
    sizes, strides = ([entry[f"{what}_{axis}"] for axis, *_ in axes] for what in (kind, "stride"))
    padded = np.pad(x, [(0, 0), *margins, (0, 0)], constant_values=padding)
    every = sliding_window_view(padded, sizes, tuple(range(1, x.ndim - 1)))
    taken = every[(slice(None), *(slice(None, None, stride) for stride in strides))]
    return taken.reshape(*taken.shape[: x.ndim], np.prod(sizes))
