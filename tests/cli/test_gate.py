"""A gate passes only what it has read, and holds the rate too."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from blindmap import cli, metrics

SCORES = np.random.default_rng(0).normal(size=4000) + np.repeat([0, 2], 2000)
CLASSES = np.repeat(["qcd", "top"], 2000)


def gate(path, capsys, *options):
    command = [
        "retention",
        str(path),
        "--reference",
        "qcd",
        "--alpha",
        "0.005",
        "--max-drift",
        "0.02",
        *options,
    ]
    return cli.run(command), capsys.readouterr()


def test_a_rate_that_rises_a_hundredfold_exits_1(tmp_path, capsys):
    np.savez(path := tmp_path / "s.npz", **{"class": CLASSES, "float": SCORES, "rtl": SCORES + 2.7})
    assert gate(path, capsys)[0] == 0
    status, printed = gate(path, capsys, "--gate-on", "both", "--input-rate", "200kHz", "--json")
    assert (
        status == 1 and "rate at the same threshold rises 1" in printed.err and "from 1,000 to" in printed.err
    )
    assert not json.loads(printed.out)["gate"]["passed"]
    assert gate(path, capsys, "--gate-on", "both", "--max-rate-rise", "200")[0] == 0


@pytest.mark.parametrize(
    "form", ["[{}]", '"tensor({}, grad_fn=<Sum>)"', "tensor([{}])", "np.float32({})", None]
)
def test_a_stage_of_wrapped_numbers_is_read(form, tmp_path, capsys):
    if form:
        rows = (f"{name},{x},{x},{form.format(-x)}" for name, x in zip(CLASSES, SCORES, strict=True))
        (path := tmp_path / "s.csv").write_text("\n".join(["class,float,hls,rtl", *rows]))
    else:
        columns = {"class": CLASSES, "float": SCORES, "hls": SCORES, "rtl": (-SCORES[:, None]).tolist()}
        pq.write_table(pa.table(columns), path := tmp_path / "s.parquet")
    status, printed = gate(path, capsys)
    assert status == 1 and "rtl loses" in printed.err


@pytest.mark.parametrize("column", [np.full(4000, "n/a?"), np.ones((4000, 2))])
def test_a_gate_never_passes_with_a_column_unread(column, tmp_path, capsys):
    np.savez(path := tmp_path / "s.npz", **{"class": CLASSES, "float": SCORES, "hls": SCORES, "rtl": column})
    status, printed = gate(path, capsys)
    assert status == 2 and "'rtl' unread" in printed.err
    assert gate(path, capsys, "--score", "float", "--score", "hls")[0] == 0


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_the_size_of_weights_changes_nothing(size):
    weights = np.random.default_rng(1).uniform(0.5, 1, 4000)
    plain, scaled = (
        metrics.analyse(CLASSES, {"s": SCORES}, "qcd", [0.01], weights=weights * k).rows[0] for k in (1, size)
    )
    assert scaled.detection == pytest.approx(plain.detection) and plain.detection < 0.5
    assert scaled.detection.ci == pytest.approx(plain.detection.ci, abs=0.01)
