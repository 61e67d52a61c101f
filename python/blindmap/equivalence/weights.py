"""The weights of the RTL's sums, read back by least squares from the samples, against a layer's own."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from blindmap.equivalence.matching import Matching
from blindmap.equivalence.result import Cause, Departure
from blindmap.equivalence.samples import unpacked
from blindmap.graph import Node, ops

NEAREST_SUMS, FEWEST_INPUTS = 200, 4
SCALES = [2.0**shift for shift in sorted(range(-8, 9), key=abs)]


def compare_weights(matching: Matching, unproved: Sequence[Node]) -> Departure | None:
    """Of the first layer that mixes its inputs, if that or a scaling before it is the first with no twin."""
    first, graph, layers = unproved[0], matching.graph, matching.reference.layers
    mixing = [node for node in graph.nodes if any(len(each.sources) > 1 for each in layers[node.name])]
    dense = first if first in mixing else next(iter(mixing), first)
    if dense not in unproved or not isinstance(op := dense.op, ops.Dense) or not matching.circuit.sums:
        return None

    # One row of a convolution stands for all.
    group, row, _ = np.unravel_index(matching.unproved[dense.name][0], op.bias.shape)
    places = np.arange(dense.size).reshape(op.bias.shape)[group, row]
    operands = np.arange(graph[dense.inputs[0]].size).reshape(*op.bias.shape[:2], -1)[group, row]
    is_right = ~np.isin(operands, matching.unproved.get(dense.inputs[0], []))
    varies, fitted = _fit(matching, dense, operands, is_right)
    is_wrong = np.isin(places, matching.unproved[dense.name])
    own, operands, fitted = op.weights[group].T[is_wrong][:, varies], operands[varies], fitted[:, varies]
    read = np.array([_nearest(weights, fitted) for weights in own])

    def departure(kind: Cause, text: str) -> Departure:
        return Departure(layer=first.name, kind=kind, text=text)

    scaling = f"the order, offset or scale differs for {len(matching.unproved[first.name])} of the inputs"
    if first is dense and (moved := _moved_inputs(own, read, operands)):
        return departure(*moved)
    unlike = int((2 * (read != own).sum(axis=1) > np.count_nonzero(own, axis=1)).sum())
    if 2 * unlike > len(places) and len(operands) >= FEWEST_INPUTS:
        text = f"no sum of it has the weights of {unlike} of the {len(places)} outputs of {dense.name!r}"
        text += f", and {scaling}" if first is not dense else ""
        return departure(Cause.ANOTHER_MODEL, f"the RTL is another model, such as another training: {text}")
    if first is not dense:
        return departure(Cause.INPUT_SCALE, scaling) if isinstance(first.op, ops.Dense | ops.Add) else None
    if not (wrong := np.argwhere(read != own)).size:
        text = f"output {places[is_wrong][0]} has the same weights in the RTL, and another bias or width"
        return departure(Cause.WEIGHT, text)
    (output, at), step = wrong[0], 2.0**-op.weight_fraction
    text = f"the weight from input {operands[at]} to output {places[is_wrong][output]}"
    text += f" is {read[output, at] * step:g} in the RTL, and {own[output, at] * step:g} in the C++"
    return departure(Cause.WEIGHT, text + (f"; {len(wrong)} weights differ in all" if len(wrong) > 1 else ""))


def _moved_inputs(own: np.ndarray, read: np.ndarray, operands: np.ndarray) -> tuple[Cause, str] | None:
    """If each input whose weights differ has, in every output, those of another input or a multiple."""
    columns, found = np.flatnonzero((read != own).any(axis=0)).tolist(), list[tuple[int, int, float]]()
    for given in columns:
        fits = (
            (given, meant, scale)
            for scale in SCALES
            for meant in columns
            if np.array_equal(read[:, given], own[:, meant] * scale)
        )
        found += islice(fits, 1)
    if len(found) < len(columns) or (read != own).sum() < 2 or len(own) < 2:
        return None
    if moved := [(operands[given], operands[meant]) for given, meant, _ in found if given != meant]:
        example = f"such as {moved[0][0]} for {moved[0][1]}"
        return Cause.INPUT_ORDER, f"the RTL reads {len(moved)} of its inputs in another order, {example}"
    (given, _, scale), more = found[0], (f", and {len(found) - 1} more differ" if len(found) > 1 else "")
    return Cause.INPUT_SCALE, f"input {operands[given]} counts {scale:g} times as much in the RTL{more}"


def _fit(
    matching: Matching, dense: Node, operands: np.ndarray, is_right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which of these inputs of the layer vary, and (sums, operands): each one's weight in each sum.

    Only those that the RTL has right are varied, so that the fit is exact.
    """
    circuit, elements = matching.circuit, matching.reference.layers[dense.inputs[0]]
    varied = circuit.unknowns.within(elements[at].value.floor(0) for at in operands[is_right])
    bits = {n: unpacked(circuit.gates.samples(x) * (n in varied)) for n, x in circuit.logic_unknowns.items()}
    value = circuit.unknowns.evaluation(bits)
    given, sums = (
        np.array([value(number.floor(0)) for number in numbers]).T
        for numbers in ([elements[at].value for at in operands], circuit.sums)
    )
    fitted = np.linalg.lstsq(given - given.mean(axis=0), sums - sums.mean(axis=0))[0]
    return given.std(axis=0) > 0, fitted.T


def _nearest(weights: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The RTL may keep a sum negated or shifted. Of two equally near, a part of the sum has more zeros."""
    cosines = np.abs(fitted @ weights) / np.linalg.norm(fitted, axis=1).clip(1e-9)
    factors = [sign * 2.0**shift for shift in range(-8, 17) for sign in (1, -1)]
    readings = np.rint(np.multiply.outer(factors, fitted[np.argsort(-cosines)[:NEAREST_SUMS]]))
    readings = readings.reshape(len(factors) * readings.shape[1], len(weights))
    return readings[np.lexsort((-np.count_nonzero(readings, axis=1), (readings != weights).sum(axis=1)))[0]]
