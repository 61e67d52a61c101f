"""Small RTL with one thing changed, judged by a proof and by simulating every input.

python -m support.mutations 200
"""

import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from blindmap.emulation import Emulator
from blindmap.equivalence.decide import decide
from blindmap.equivalence.result import Proof, Status
from blindmap.errors import BlindmapError
from blindmap.firmware.pipeline_ports import stream_ports
from blindmap.firmware.unrolled import UnrolledRtl
from blindmap.graph import Format, Graph, Node, Overflow, Rounding, ops

INPUTS, INPUT = 4, Format(True, 1, 2)
EVERY_EVENT = np.indices([1 << INPUT.width] * INPUTS).reshape(INPUTS, -1).T + INPUT.min_code
SWAPS = {"&": "|", "|": "&", "~": "", "+": "-", "-": "+", "?": "== 0 ?"}


def small_graph(seed):
    """Two layers and a sum of squares, on 16 bits of input."""
    rng = np.random.default_rng(seed)

    def dense(name, source, n_in, n_out):
        op = ops.Dense(rng.integers(-15, 16, (1, n_in, n_out)), 3, rng.integers(-20, 20, (1, 1, n_out)), 3)
        return Node(name, op, (source,), (n_out,), Format(True, 7, 6))

    def cast(signed):
        return Format(signed, 2, 3, rng.choice(Rounding), rng.choice([Overflow.SAT, *Overflow]))

    nodes = (
        Node("x", ops.Input(), (), (INPUTS,), INPUT),
        dense("dense1", "x", INPUTS, 4),
        Node("relu", ops.Relu(), ("dense1",), (4,), cast(False)),
        dense("dense2", "relu", 4, 2),
        Node("mu", ops.Cast(), ("dense2",), (2,), cast(True)),
        Node("score", ops.Dot(2), ("mu", "mu"), (1,), Format(False, 6, 6)),
    )
    return Graph(nodes, ("score",))


def written(graph, folder, name="net"):
    (rtl := UnrolledRtl(graph, folder, name)).write()
    return rtl


def proof_of(rtl, graph=None, seconds=20, differing=None):
    """Against the graph that it was written from, or another."""
    graph = graph or rtl.graph
    ports = stream_ports(graph, rtl.hdl(), rtl.latency_cycles)
    return decide(
        graph, ports, lambda x: graph.decode(rtl.run(x.codes)), seconds, differing and differing(ports)
    )


def mutate(folder, rng):
    """Change one parameter, constant, wire or operator of one line of the logic."""
    lines = [
        (file, line)
        for file in sorted(folder.glob("*_stage*.v"))
        for line in file.read_text().splitlines()
        if re.match(r"\s*wire .*(assign| op_)", line)
    ]
    file, line = rng.choice(lines)
    token = rng.choice(
        [*re.compile(r"(?<=[(,])-?\d+(?=[,)])|(?<='b)[01]+|v\d+|[&|~+?]").finditer(line, line.index(";"))]
        or [None]
    )
    if not token:
        return mutate(folder, rng)
    if (old := token[0]) in SWAPS:
        new = SWAPS[old]
    elif old[0] == "v":
        new = rng.choice(re.findall(r"\] (v\d+);", file.read_text().partition(line)[0]) or [old])
    elif line[token.start() - 1] == "b":
        new = f"{int(old, 2) ^ 1 << rng.randrange(len(old)):0{len(old)}b}"
    else:
        new = str(1 - int(old) if old in "01" else int(old) + rng.choice([-1, 1]))
    changed = line[: token.start()] + new + line[token.end() :]
    file.write_text(file.read_text().replace(line, changed))
    return changed


def judged(seed, folder):
    """Whether the function changed, and the proof. None if the mutant does not compile."""
    graph = small_graph(seed % 10)
    rtl = written(graph, folder)
    mutate(folder, random.Random(seed))
    try:
        got = graph.decode(rtl.run(EVERY_EVENT))
    except BlindmapError:
        return None
    is_changed = not np.array_equal(got, Emulator(graph).predict(EVERY_EVENT * INPUT.step))
    try:
        return is_changed, proof_of(rtl)
    except BlindmapError as error:
        return is_changed, Proof(status=Status.UNDECIDED, reason=str(error).splitlines()[0])


if __name__ == "__main__":
    counts, seed = Counter(), int(sys.argv[2]) if sys.argv[2:] else 0
    while counts.total() < int(sys.argv[1]):
        if found := judged(seed := seed + 1, (work := Path(tempfile.mkdtemp())) / "rtl"):
            counts["changed" if found[0] else "unchanged", found[1].status.value] += 1
            print(seed, found[0], found[1].status, found[1].reason or "", flush=True)  # noqa: T201
        shutil.rmtree(work)
    print(dict(counts))  # noqa: T201
    sys.exit(counts["changed", "equal"] + counts["unchanged", "differs"] > 0)
