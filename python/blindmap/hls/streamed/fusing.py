"""A DepthViT's layer list, with its tensors flat and its layers replaced by streaming ones."""

from collections import Counter
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from blindmap.graph import Format, Overflow
from blindmap.graph.format import fraction_bits
from blindmap.hls.layer_list import LayerList
from blindmap.hls.limits import STREAM_WORD_BITS
from blindmap.hls4ml_private import WEIGHTS_TRANSPOSED

Entry = dict[str, Any]

# No quantizer of DepthViT has more than 16 bits.
MOST_IN_A_BEAT = STREAM_WORD_BITS // 16
_EMBEDDING, _BY_TOKEN, _MIX = "cp,cpd->cd", "ai,io->ao", "mcd,md->cd"
_ROUND_AS_THEY_WRITE = ("DepthwiseEmbedding", "TokenDense", "WideDense", "CrossDepthAttention", "Merge")


def streamed(source: LayerList) -> LayerList | None:
    """None unless it is a DepthViT, with no layer that DepthViT lacks."""
    embedding = next((each for each in source.layers if each.get("equation") == _EMBEDDING), None)
    if not embedding or source.departures or embedding["event_shape"][1] > MOST_IN_A_BEAT:
        return None
    layers = _Fusion(source, embedding["event_shape"][0]).layers
    is_whole = all("beat" in each for each in layers) and set(source.outputs) <= {x["name"] for x in layers}
    return replace(source, layers=_with_forks(layers), is_streamed=True) if is_whole else None


class _Fusion:
    """An entry that has become a streaming layer has a `beat`: the numbers in a word of its output."""

    def __init__(self, source: LayerList, depths: int) -> None:
        self.depths = depths
        self.given = {each["name"]: each for each in source.layers}
        self.readers = Counter([*(name for x in source.layers for name in x["inputs"]), *source.outputs])
        self.made: dict[str, Entry] = {}
        for entry in source.layers:
            self.made[entry["name"]] = self._streaming(entry)
        needed = {id(self.made[name]) for name in (*source.inputs, *source.outputs)}
        distinct = list({id(each): each for each in self.made.values()}.values())
        for entry in reversed(distinct):
            needed |= set(map(id, entry["inputs"] if id(entry) in needed else ()))
        self.layers = [
            entry | {"inputs": [each["name"] for each in entry["inputs"]]}
            for entry in distinct
            if id(entry) in needed
        ]

    def _streaming(self, entry: Entry) -> Entry:
        inputs, size = [self.made[name] for name in entry["inputs"]], prod(entry["event_shape"])
        left = entry | {"inputs": inputs}
        if entry["class_name"] == "Reshape":
            return inputs[0]
        flat = {"name": entry["name"], "inputs": inputs, "event_shape": (size,), "beat": self._beat(size)}
        if entry.get("equation") == _MIX:
            attention = self._attention(entry)
            return flat | attention if attention else left
        if not all("beat" in each for each in inputs):
            return left
        match entry["class_name"], entry.get("equation") or entry.get("op"):
            case "InputLayer", _ if len(entry["event_shape"]) == 1:
                return entry | flat
            case "Quantizer", _:
                return self._rounded(entry, inputs[0]) or entry | flat
            case "Merge", "add" if inputs[0]["event_shape"] == inputs[1]["event_shape"]:
                a, b = (each["format"] for each in inputs)
                exact = Format(True, max(a.integer, b.integer) + 1, max(a.fraction, b.fraction))
                return entry | flat | {"format": exact}
            case ("Dense", _) | ("EinsumDense", "cp,cpd->cd" | "ai,io->ao"):
                dense = self._dense(entry, inputs[0], flat["beat"])
                return flat | dense if dense else left
        return left

    def _beat(self, size: int) -> int:
        token = size if size % self.depths else size // self.depths
        return max(each for each in range(1, MOST_IN_A_BEAT + 1) if token % each == 0)

    def _rounded(self, entry: Entry, source: Entry) -> Entry | None:
        """`source`, if it can stand for the quantizer too. Saturating at zero is the ReLU."""
        to = entry["format"]
        if entry["activation"] == "relu" and (to.signed or to.overflow is not Overflow.SAT):
            return None
        if source["format"] == to:
            return source
        is_exact_sum = source["class_name"] in _ROUND_AS_THEY_WRITE and "is_rounded" not in source
        if not is_exact_sum or entry["inputs"] != [source["name"]] or self.readers[source["name"]] > 1:
            return None
        source.update(name=entry["name"], format=to, is_rounded=True)
        return source

    def _dense(self, entry: Entry, source: Entry, beat: int) -> Entry | None:
        weights, bias = np.asarray(entry["weight_data"], np.float64), entry["bias_data"]
        *own, n_in, n_out = weights.shape
        bias = np.zeros((*own, n_out)) if bias is None else np.asarray(bias, np.float64)
        weight_format, bias_format, given = _holding(weights), _holding(bias), source["format"]
        largest = np.abs(weights).sum(axis=-2) * 2.0**given.integer + np.abs(bias)
        total = _sum_format(largest.max(), max(given.fraction + weight_format.fraction, bias_format.fraction))
        constants = {"n_in": n_in, "n_out": n_out, "n_tokens": self.depths, "reuse_factor": 1}
        more: Entry = {}
        if entry["class_name"] == "EinsumDense":
            if entry["event_shape"] != (self.depths, beat) or n_in % source["beat"]:
                return None
            kind = "DepthwiseEmbedding" if own else "TokenDense"
            if not own:
                weights, more = weights.T, {WEIGHTS_TRANSPOSED: True}
        elif n_out <= min(n_in, MOST_IN_A_BEAT) and beat * total.width <= STREAM_WORD_BITS:
            # It would round every output at once, so a layer after it does that, a beat at a time.
            precisions = {"weight": weight_format, "bias": bias_format, "accum": total}
            stock = {key: entry[key] for key in ("class_name", "n_in", "n_out")}
            return stock | {
                "weight_data": weights,
                "bias_data": bias,
                "format": total,
                "precisions": precisions,
            }
        else:
            # hls4ml's own would pick among all its sums at run time, with a multiplexer a multiplier.
            kind, weights = "WideDense", weights.reshape(n_in, -1, beat).swapaxes(0, 1)
            constants |= {"n_out": beat, "n_tokens": n_out // beat}
        arrays = {"weight": (weights, weight_format), "bias": (bias, bias_format)}
        made = {"class_name": kind, "constants": constants, "formats": {"accum_t": total}, "arrays": arrays}
        return made | more | {"format": total}

    def _attention(self, mix: Entry) -> Entry | None:
        def before(entry: Entry, place: int = 0) -> Entry:
            return self.given[entry["inputs"][place]] if place < len(entry["inputs"]) else entry

        share = before(mix)
        shares = before(share)
        exp, inverse = before(shares), before(shares, 1)
        exp_in, inverse_in = before(exp), before(inverse)
        products, total = before(exp_in), before(inverse_in)
        equations = tuple(each.get("equation") for each in (products, total, shares))
        over = {
            ("cd,md->mcd", "mcd,m->cd", "mcd,cd->mcd"): True,
            ("cd,md->mcd", "mcd,d->mc", "mcd,mc->mcd"): False,
        }
        inputs = [self.made[name] for name in (*products["inputs"], mix["inputs"][1])]
        if not (
            equations in over
            and before(total) is exp
            and all(each.get("activation") == "linear" for each in (share, exp_in, inverse_in))
            and all("table_data" in each for each in (exp, inverse))
            and all(each.get("beat") == mix["event_shape"][1] for each in inputs)
        ):
            return None
        tables = {"exp_table": exp["table_data"], "inverse_table": inverse["table_data"]}
        arrays = {name: (values, _holding(values)) for name, values in tables.items()}
        terms, shared, valued = len(total["weight_data"]), share["format"], inputs[2]["format"]
        formats = {
            "exp_in_t": exp_in["format"],
            "total_t": _sum_format(terms * tables["exp_table"].max(), arrays["exp_table"][1].fraction),
            "inverse_in_t": inverse_in["format"],
            "share_t": shared,
            "accum_t": _sum_format(
                self.depths * 2.0 ** (shared.integer + valued.integer), shared.fraction + valued.fraction
            ),
        }
        constants = {"n_tokens": self.depths, "n_out": mix["event_shape"][1], "over_depths": over[equations]}
        constants |= {f"{name}_size": len(values) for name, values in tables.items()}
        made = {"class_name": "CrossDepthAttention", "inputs": inputs, "format": formats["accum_t"]}
        return made | {"constants": constants, "formats": formats, "arrays": arrays}


def _with_forks(layers: list[Entry]) -> list[Entry]:
    """A stream has one reader. One that is narrowed, and added to again, starts a residual branch."""
    readers: dict[str, list[Entry]] = {entry["name"]: [] for entry in layers}
    for entry in layers:
        for name in entry["inputs"]:
            readers[name].append(entry)
    forked = []
    for entry in layers:
        forked.append(entry)
        name, given = entry["name"], readers[entry["name"]]
        if [(x["class_name"], x.get("activation")) for x in given] == [
            ("Quantizer", "linear"),
            ("Merge", None),
        ]:
            start, given, copies = given[0], given[1:], [f"{name}:skip"]
            constants = {"n_in": entry["event_shape"][0]}
            start.update(class_name="ResidualBranch", outputs=[start["name"], *copies], constants=constants)
        elif len(given) > 1:
            # hls4ml would put this in itself, but it takes a residual branch's two outputs for one.
            copies = [f"{name}:copy{i or ''}" for i in range(len(given))]
            clone = {"class_name": "Clone", "name": copies[0], "inputs": [name], "outputs": copies}
            forked.append({key: entry[key] for key in ("event_shape", "beat", "format")} | clone)
            forked[-1]["size"] = entry["event_shape"][0]
        else:
            continue
        for reader, copy in zip(given, copies, strict=True):
            reader["inputs"][reader["inputs"].index(name)] = copy
    return forked


def _holding(values: np.ndarray) -> Format:
    """The narrowest format that holds them exactly."""
    fraction = fraction_bits(values)
    codes = np.ldexp(values, fraction).astype(np.int64)
    bits = max(int(codes.max()), -1 - int(codes.min()), 1).bit_length()
    return Format(bool(codes.min() < 0), bits - fraction, fraction)


def _sum_format(largest: float, fraction: int) -> Format:
    """It keeps a bit above the point: ap_fixed aborts if it must round above a value's highest bit."""
    return Format(True, max(int(np.frexp(largest)[1]), 0), fraction)
