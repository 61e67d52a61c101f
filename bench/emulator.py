"""The emulator on each model of the suite, beside its C simulation, alkaid and the machine's limits.

Names of models may be given as arguments. It exits 1 if any outputs differ.
"""

import ctypes
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

import blindmap
from _suite import SUITE
from blindmap import bundled
from blindmap.data.level1.events import LEVEL1_INPUT_NAMES, input_grid, input_integers
from blindmap.emulation import Emulator
from blindmap.emulation.native import FLAGS
from blindmap.emulation.steps import StepKind
from blindmap.firmware.unrolled.logic import build_logic
from blindmap.networks.frameworks import keras
from blindmap.toolchain import csim, programs

ROUNDS, THREAD_ROUNDS = 9, 15
# Far more than any cache holds, unless scoring them would take longer than SECONDS.
MEMORY_BYTES, SECONDS = 1 << 30, 0.5
PEAK_TURNS = 10_000_000
MOST_ALKAID_PRODUCTS = 10_000
COLLISIONS_A_SECOND = 40e6

Contender = Callable[[], float]
"""Runs once, and returns how many events or operations it did."""


def rounds(contenders: dict[str, Contender], count: int) -> dict[str, list[float]]:
    """Rates, taken in turn so that a slow spell of the machine touches all alike."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(count):
        for name, run in contenders.items():
            start = time.perf_counter()
            rates[name].append(run() / (time.perf_counter() - start))
    return rates


def on(rows: np.ndarray, score: Callable[[np.ndarray], object]) -> Contender:
    return lambda: (score(rows), len(rows))[1]


def enough(rows: np.ndarray, score: Callable[[np.ndarray], object]) -> np.ndarray:
    """The rows, cut or repeated to about SECONDS of work."""
    few = rows[: len(rows) // 10]
    count = int(SECONDS * max(rounds({"": on(few, score)}, 2)[""]))
    return np.resize(rows, (min(count, MEMORY_BYTES // rows[0].nbytes), rows.shape[1]))


def peak_loops(folder: Path) -> Callable[[str], Contender]:
    source = Path(__file__).with_name("_peak.cpp")
    arguments = [*FLAGS, f"-I{bundled.folder('emulation')}", str(source), "-o", str(folder / "peak.so")]
    programs.compiler().run(arguments, "Compiling the control loops")
    library = ctypes.CDLL(str(folder / "peak.so"))
    return lambda kind: partial(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)((kind, library)), PEAK_TURNS)


def products(design: blindmap.Design) -> Counter[str]:
    """An event's, by the loop that limits them. A tree's split counts as one."""
    assert design.emulator.native
    counts = Counter[str]()
    for step in design.emulator.native.plan.steps:
        kind = StepKind(step.kind)
        if kind is StepKind.FOREST:
            counts[kind.name] += sum((ctypes.c_int64 * step.size).from_address(step.bias))
        elif kind in (StepKind.BYTES, StepKind.PAIRS, StepKind.TRUNCATING):
            counts[kind.name] += step.size * step.terms
        elif kind in (StepKind.DENSE, StepKind.DOT, StepKind.SCALE, StepKind.MULTIPLY):
            counts["DENSE"] += step.size * max(step.terms, 1)
    return counts


def measure(name: str, design: blindmap.Design, rows: np.ndarray, loop: Callable[[str], Contender]) -> float:
    """Prints one model's rates, and returns the emulator's over the C simulation's."""
    emulator, simulate = design.emulator, design.hls.predict
    expected = simulate(rows)
    many = enough(rows, emulator.predict)
    scores = emulator.predict(many, threads=2)
    equal = np.array_equal(scores, np.resize(expected, scores.shape)) and len(np.unique(expected)) > 100
    simulated, work = enough(rows, simulate), products(design)
    contenders = {
        "emulator": on(many, partial(emulator.predict, out=scores)),
        "C simulation": on(simulated, simulate),
        "its start": on(rows[:1], simulate),
        "only reading": on(many, lambda x: x.view(np.int32).max()),
        **{kind: loop(kind) for kind in work},
    }
    if design.graph.products <= MOST_ALKAID_PRODUCTS:
        # alkaid takes values already on the input's grid; the others round their own.
        on_grid = design.encode(rows) * design.graph.inputs[0].format.step
        interpret = partial(build_logic(design.graph, probed=False).comb.predict, n_threads=1)
        equal &= np.array_equal(interpret(on_grid), expected)
        contenders["alkaid"] = on(on_grid, interpret)
    if rows.shape[1] == len(LEVEL1_INPUT_NAMES):
        integers = input_integers(dict(zip(LEVEL1_INPUT_NAMES, (many / input_grid()[2]).T, strict=True)))
        contenders["from integers"] = on(many, lambda _: emulator.predict(integers, out=scores))
        equal &= np.array_equal(emulator.predict(integers), scores)
    rates = {key: max(each) for key, each in rounds(contenders, ROUNDS).items()}
    if not equal or not np.array_equal(scores, np.resize(expected, scores.shape)):
        sys.exit(f"The outputs of {name} differ, or hardly vary.")

    ours = rates.pop("emulator")
    rates["C simulation"] = len(simulated) / (
        len(simulated) / rates["C simulation"] - 1 / rates.pop("its start")
    )
    rates["only multiplying"] = 1 / sum(count / rates.pop(kind) for kind, count in work.items())
    print(f"{name}: {design.graph.products:,} products, equal outputs on {len(rows):,} simulated events")
    print(f"  {'emulator':18}{ours:14,.0f} events/s  40 MHz takes {COLLISIONS_A_SECOND / ours:.1f} cores")
    for key, rate in sorted(rates.items(), key=lambda item: item[1]):
        ratio = f"{ours / rate:,.0f} times" if ours > 10 * rate else f"{ours / rate:.2f} of"
        print(f"  {key:18}{rate:14,.0f} events/s  the emulator runs at {ratio} this")
    show_threads(emulator, many, scores, loop(work.most_common(1)[0][0]))
    return ours / rates["C simulation"]


def show_threads(emulator: Emulator, many: np.ndarray, scores: np.ndarray, in_registers: Contender) -> None:
    """The control's threads share nothing, so what it fails to gain is the host's doing."""

    def control(threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(lambda _: sum(in_registers() for _ in range(3)), range(2)))

    jobs: dict[str, Callable[[int], float]] = {
        "emulator": lambda threads: len(emulator.predict(many, threads, out=scores)),
        "control": control,
    }
    rates = rounds(
        {f"{name} {n}": partial(job, n) for name, job in jobs.items() for n in (1, 2)}, THREAD_ROUNDS
    )
    ours, theirs = (median(np.divide(rates[f"{name} 2"], rates[f"{name} 1"])) for name in jobs)
    print(
        f"  two threads gain {ours:.2f} times, {ours / theirs:.0%} of the {theirs:.2f} of a loop in registers"
    )


def main() -> None:
    csim.OPTIMISED, csim.LITTLE_WORK = "-O3", 0
    ratios = []
    with tempfile.TemporaryDirectory(prefix="blindmap-") as folder:
        loop = peak_loops(Path(folder))
        for name in sys.argv[1:] or SUITE:
            keras.utils.set_random_seed(0)
            design, rows = SUITE[name]()
            ratios.append(measure(name, design, np.float32(rows).reshape(len(rows), -1), loop))
    print(f"Over the C simulation: least {min(ratios):,.0f}, geometric mean {geometric_mean(ratios):,.0f}")


if __name__ == "__main__":
    main()
