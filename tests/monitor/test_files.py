"""The files that detector groups keep: other parts of HCAL, HDF5, plain tables, and exposure."""

import logging
from pathlib import Path

import h5py
import numpy as np
import pytest

from blindmap.dqm.geometry import hcal_endcap
from blindmap.dqm.hcal import subdetector
from blindmap.dqm.monitor.options import ReadOptions
from blindmap.dqm.readers import Layout, dqmio
from blindmap.errors import InputError
from monitor.test_readers import COUNTS, HEADER, MAPS, histograms, read, write_dials

HE = hcal_endcap()
SHARED = Path(__file__).parents[3] / "shared/data"
VALUES = np.arange(1, 31).reshape(3, 10)


def opened(path, **options):
    with ReadOptions(**options).open(Path(path)) as recording:
        return recording, recording.take(slice(None))


def written(name, *lines):
    Path(name).write_text("\n".join(",".join(map(str, line)) for line in lines) + "\n")
    return Path(name)


@pytest.mark.parametrize(
    ("name", "size", "cell", "x"),
    [
        ("HE", 6768, (-29, 3, 2), 13),
        ("HB", 9072, (1, 72, 4), 42),
        ("HO", 2160, (-15, 1, 4), 27),
        ("HF", 3456, (-29, 3, 2), 12),
        ("HF", 3456, (41, 71, 1), 83),
    ],
)
def test_each_part_of_hcal_from_a_dataset_for_each_depth(name, size, cell, x):
    with h5py.File("run.hdf5", "w") as file:
        for depth in range(1, 8):
            bins = np.zeros((2, 72, 84))
            bins[1, cell[1] - 1, x] = 5 * (depth == cell[2])
            file[f"DigiTask_Occupancy_depth_depth{depth}"] = bins
            file[f"RecHitTask_Occupancy_depth_depth{depth}"] = bins + 1
    _, run = opened("run.hdf5", detector=name)
    assert run.detector.size == size
    assert np.argwhere(run.counts).tolist() == [[1, subdetector(name).find(*cell)]]


def test_hdf5_with_one_dataset_of_maps():
    with h5py.File("run.h5", "w") as file:
        file.update({"occupancy": MAPS, "ls": [9, 4, 6], "n_events": [90, 40, 60], "run": 12})
    run = read(Path("run.h5"))
    assert np.array_equal(run.counts, COUNTS[[1, 2, 0]])
    assert (run.number, run.exposure[:, 0].tolist()) == (12, [40, 60, 90])


@pytest.mark.skipif(not SHARED.exists(), reason="the real samples are not here")
def test_the_real_files():
    recording, run = opened(SHARED / "detectors/HCAL_digi+rechit_occ.hdf5", detector="HE17")
    assert (recording.outside_share, run.exposure[[0, 5], 0].tolist()) == (0, [1350, 1930])
    assert opened(SHARED / "detectors/cms_pixel_2017B.csv", run=297047)[1].counts.shape == (28, 102)


def test_counts_indexed_as_the_raw_histogram_are_said_to_lie_outside(caplog):
    ieta, iphi, depth = HE.coordinates.T
    maps = np.zeros_like(MAPS)
    maps[:, ieta + 32, iphi % 72, depth - 1] = COUNTS
    np.save("raw.npy", maps)
    np.save("right.npy", MAPS)
    with caplog.at_level(logging.WARNING):
        assert opened("right.npy")[0].outside_share == 0 and not caplog.text
        assert opened("raw.npy")[0].outside_share > 0.5
    assert "of the counts lie outside the mask of HE" in caplog.text


def test_a_new_store_prefers_the_cut_occupancy():
    rows = histograms() + histograms(family="Hcal/DigiTask/OccupancyCut/depth/")
    assert "OccupancyCut/" in opened(write_dials(Path("run.parquet"), rows))[0].layout.histograms[0]


def test_cms_export_of_1d_histograms():
    rows = [
        [5, ls, name, 5, ls, 3, name, f'"{[99, *bins.tolist(), 99]}"', 0, 1, 0, 10, 1, 0, 1]
        for ls, bins in enumerate(VALUES, 1)
        for name in ("charge", "size")
    ]
    path = written("run.csv", [HEADER], *rows)
    assert np.array_equal(opened(path, histograms=["charge"])[1].counts, VALUES)
    assert np.array_equal(opened(path)[1].section("size").counts, VALUES)
    with pytest.raises(InputError, match=r"It has: charge, size.*--histogram"):
        opened(path, histograms=["width"])


def test_wide_and_long_tables_agree():
    names = [f"pmt{number}" for number in range(1, 11)]
    rows = [[ls, 100 * ls, "ok", *bins[::-1]] for ls, bins in enumerate(VALUES, 1)]
    wide = written("wide.csv", ["LS", "events", "note", *names[::-1]], *rows[::-1])
    cells = [
        [ls, names[at], count, 100 * ls] for ls, bins in enumerate(VALUES, 1) for at, count in enumerate(bins)
    ]
    long = written("long.csv", ["ls", "channel", "count", "events"], *cells[::-1])
    for run in map(read, (wide, long)):
        assert np.array_equal(run.counts, VALUES) and run.detector.channel_names == names
        assert run.exposure[:, 0].tolist() == [100, 200, 300]
    other = written("other.csv", ["ls", *names[1:], "pmt11"], [1, *VALUES[0]])
    with pytest.raises(InputError, match="Only one of the two has pmt1, pmt11"):
        read(other, Layout(read(wide).detector))
    with pytest.raises(InputError, match="2 rows for pmt1 in lumisection 1"):
        read(written("twice.csv", ["ls", "channel", "count", "events"], *cells, cells[0]))


def test_a_long_table_in_hcal_coordinates():
    rows = [[4, *cell, count] for cell, count in zip(HE.coordinates, COUNTS[0], strict=True)]
    recording, run = opened(
        written("run.csv", ["ls", "ieta", "iphi", "depth", "hits"], *rows, [4, 1, 1, 1, 9])
    )
    assert np.array_equal(run.counts, COUNTS[:1]) and recording.outside_share == 0


def test_exposure_from_brilcalc():
    np.savez("run.npz", counts=MAPS, run=5)
    lines = (
        ["#Data tag : v1"],
        ["#run:fill", "ls", "beamstatus", "delivered(/ub)", "recorded(/ub)"],
        ["5:80", "1:1", "ADJUST", 2, 1],
        ["5:80", "3:3", "STABLE BEAMS", 8, 7.5],
        ["6:80", "2:2", "STABLE BEAMS", 8, 3],
        ["#Summary:"],
    )
    exposure = opened("run.npz", exposure=written("lumi.csv", *lines))[1].exposure
    assert np.array_equal(exposure[:, 1:], [[1, 0], [np.nan] * 2, [7.5, 1]], equal_nan=True)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((["ls", "weight"], [1, 2]), "none of the columns events, luminosity, beam"),
        ((["ls", "events"], [1, -2]), "0 or more"),
        ((["ls", "beam"], [1, "maybe"]), "'maybe'"),
        ((["ls", "events"], [1, 2], [1, 3]), "lumisection 1 twice"),
        ((["ls", "events"], [77, 2]), "none of the lumisections"),
    ],
)
def test_bad_exposure_tables_name_the_cause(lines, message):
    np.save("run.npy", MAPS)
    written("run.exposure.csv", *lines)
    with pytest.raises(InputError, match=message):
        opened("run.npy")


def test_dqmio_files_that_hadd_joined(monkeypatch):
    path, parsed, parse = Path(__file__).with_name("data") / "merged.root", [], dqmio._Entries._array

    def counted(entries, start, stop):
        parsed.append(entries._branch.name)
        return parse(entries, start, stop)

    monkeypatch.setattr(dqmio._Entries, "_array", counted)
    _, run = opened(path, histograms=["Labelled"], all_cells=True)
    x, y, _ = run.detector.coordinates.T + 1
    assert np.array_equal(run.counts, 1000 * np.arange(1, 6)[:, None] + 10 * x + y)
    # Labelled axes are slow to parse, so only the first histogram is.
    assert parsed.count("Value") == 1


def test_dqmio_indices_that_fit_no_merge_are_refused():
    with pytest.raises(InputError, match="before the merge"):
        dqmio._spans(np.array([[5, 1, 2, 3], [5, 2, 0, 1], [5, 3, 0, 1]]), 6)


def test_dots_mark_thousands_in_a_table_with_decimal_commas():
    rows = [f"{ls};0,5;" + ";".join(f"1.{ls}0{n}" for n in range(8)) for ls in (1, 2)]
    (path := Path("run.csv")).write_text("\n".join(["ls;luminosity;" + ";".join("abcdefgh"), *rows]))
    assert opened(path)[1].counts.tolist() == [[1000 + 100 * ls + n for n in range(8)] for ls in (1, 2)]
    path.write_text(path.read_text().replace("0,5", "1"))
    with pytest.raises(InputError, match="decimal point or a thousands mark"):
        opened(path)


@pytest.mark.parametrize("era", ["old", "new"])
def test_dqmio_histograms_and_profiles_of_every_type_under_either_numbering(era):
    recording = opened(Path(__file__).with_name("data") / f"types_{era}.root")[1]
    assert len(recording.detector.sections) == 10
    for name, (_, own) in recording.detector.sections.items():
        expected = np.zeros((2, *own.shape))
        expected[:, 2, 0, 0] = (10, 20) if "Profile" in name else (20, 40)
        assert own.shape == (4, 2 if "2" in name else 1, 1)
        assert np.array_equal(own.to_maps(recording.section(name).counts), expected)
