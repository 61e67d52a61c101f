import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from blindmap.dqm.geometry import hcal_endcap
from blindmap.dqm.readers import Layout, Reading, open_run, read_mask
from blindmap.dqm.readers.histograms import hcal_histograms
from blindmap.dqm.runs import Run, save_run
from blindmap.errors import InputError

HE = hcal_endcap()
COUNTS = np.random.default_rng(0).integers(1, 999, (3, HE.size))
MAPS = HE.to_maps(COUNTS)
TRACKER = Path(__file__).parents[3] / "shared/data/formats/ZeroBias_2018A_DataFrame_2D_2.csv"
HEADER = "fromrun,fromlumi,hname,fromrun,fromlumi,metype,hname,histo,entries,Xmax,Xmin,Xbins,Ymax,Ymin,Ybins"


def read(path, layout=None, **reading):
    with open_run(path, layout, Reading(**reading)) as recording:
        return recording.take(slice(None))


def histograms(numbers=(1, 2, 3), run=5, family="Hcal/DigiTask/Occupancy/depth/"):
    """(run, lumisection, name, [y][x]), with other subdetectors' counts around HE's."""
    maps = np.pad(HE.to_maps(COUNTS, 7), ((0, 0), (10, 10), (0, 0), (0, 0)), constant_values=7)
    return [
        (run, ls, f"{family}depth{d + 1}", maps[row, :, :, d].T)
        for d in range(7)
        for row, ls in enumerate(numbers)
    ]


def write_dials(path, rows):
    columns = dict(zip(("run_number", "ls_number", "me", "data"), zip(*rows, strict=True), strict=True))
    pq.write_table(pa.table(columns | {"data": [bins.tolist() for bins in columns["data"]]}), path)
    return path


def write_csv(path, rows, above="", delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        file.write(above)
        table = csv.writer(file, delimiter=delimiter)
        table.writerow(HEADER.split(","))
        for run, ls, name, bins in rows:
            flat = np.pad(bins, 1, constant_values=9999).ravel().tolist()
            table.writerow([run, ls, name, run, ls, 6, name, flat, 0, 0, 0, bins.shape[1], 0, 0, len(bins)])
        table.writerow([])
    return path


@pytest.fixture(params=[(write_dials, "run.parquet"), (write_csv, "run.csv")], ids=["dials", "csv"])
def written(request, tmp_path):
    write, name = request.param
    return lambda rows: write(tmp_path / name, rows)


@pytest.mark.parametrize(
    "array", [MAPS, MAPS[..., None].astype(">f8"), np.asfortranarray(MAPS), HE.to_maps(COUNTS * 1.0, np.nan)]
)
def test_arrays_are_numbered_from_one(tmp_path, array):
    np.save(tmp_path / "run.npy", array)
    run = read(tmp_path / "run.npy")
    assert np.array_equal(run.counts, COUNTS)
    assert run.lumisections.tolist() == [1, 2, 3]


def test_archives_are_put_in_time_order(tmp_path):
    np.savez_compressed(tmp_path / "plain.npz", MAPS, lumisections=[9, 4, 6])
    save_run(Run(HE, COUNTS, np.array([9, 4, 6]), 12, True), tmp_path / "own.npz")
    plain, own = read(tmp_path / "plain.npz"), read(tmp_path / "own.npz")
    for run in (plain, own):
        assert np.array_equal(run.counts, COUNTS[[1, 2, 0]])
        assert run.lumisections.tolist() == [4, 6, 9]
    assert (own.number, own.simulated, plain.simulated) == (12, True, False)


@pytest.mark.parametrize("family", ["Hcal/DigiTask/OccupancyCut/depth/", ""])
def test_histograms_are_cropped_stacked_and_sorted(written, family):
    run = read(written(histograms((9, 4, 6), family=family)))
    assert np.array_equal(run.counts, COUNTS[[1, 2, 0]])
    assert (run.lumisections.tolist(), run.number) == ([4, 6, 9], 5)


def test_csv_as_a_spreadsheet_saves_it(tmp_path):
    path = write_csv(tmp_path / "run.CSV", histograms(), "HE occupancy;;\r\n\r\n", ";", "utf-8-sig")
    assert np.array_equal(read(path).counts, COUNTS)


def test_dqmio_written_by_root():
    path = Path(__file__).with_name("data") / "dqmio.root"
    # Its OccupancyCut, which is taken by default, is empty.
    assert not read(path).counts.any()
    run = read(path, Layout(histograms=hcal_histograms(HE, "Occupancy")))
    ieta, iphi, depth = HE.coordinates.T
    bins = depth * 100 + np.where(ieta < 0, ieta + 43, ieta + 42) + iphi // 36 / 2
    assert np.array_equal(run.counts, [7000 + bins, 8000 + bins])
    assert (run.lumisections.tolist(), run.number) == ([7, 8], 355456)


@pytest.mark.skipif(not TRACKER.exists(), reason="the CMS tracker export is not here")
def test_a_real_dqm_export():
    name = "TkHMap_NumberOfOnTrackCluster_TECP_W2"
    row = next(row for row in csv.DictReader(TRACKER.read_text().splitlines()) if row["hname"] == name)
    run = read(TRACKER, Layout(histograms=(name,), all_cells=True), run=int(row["fromrun"]))
    assert run.detector.shape == (int(row["Xbins"]), int(row["Ybins"]), 1)
    assert run.detector.to_maps(run.counts)[0, :2, 0, 0].tolist() == [960, 981]
    with pytest.raises(InputError, match=f"no histogram Hcal.* It has: .*{name[:20]}.*--histogram"):
        read(TRACKER, Layout(hcal_endcap()))


def test_one_named_histogram_of_another_detector(written):
    """As in a tracker export: many histograms, not square, and none of HCAL's."""
    bins = np.arange(12).reshape(3, 4)
    path = written([(5, 1, "Hits", bins), (5, 1, "Clusters", bins[:2] + 50), (6, 1, "Hits", bins + 20)])
    run = read(path, Layout(histograms=("Hits",), all_cells=True), run=5)
    assert run.detector.shape == (4, 3, 1)
    assert np.array_equal(run.detector.to_maps(run.counts)[0, ..., 0], bins.T)
    with pytest.raises(InputError, match=r"no histogram Hcal.* It has: Clusters, Hits.*--histogram"):
        read(path, Layout(hcal_endcap()))


def test_repeats(written):
    assert np.array_equal(read(written(histograms() * 2)).counts, COUNTS)
    path = written(histograms((1, 2, 1)))
    with pytest.raises(InputError, match=r"lumisection 1 twice.*--repeats"):
        read(path)
    for repeats, first in (("first", COUNTS[0]), ("last", COUNTS[2]), ("sum", COUNTS[0] + COUNTS[2])):
        assert np.array_equal(read(path, repeats=repeats).counts, [first, COUNTS[1]])


def test_several_runs_need_a_choice(written):
    path = written(histograms((1,), run=5) + histograms((1, 2), run=6))
    with pytest.raises(InputError, match=r"2 runs \(5, 6\).*--run"):
        read(path)
    with pytest.raises(InputError, match="no run 7"):
        read(path, run=7)
    assert np.array_equal(read(path, run=6).counts, COUNTS[:2])


def test_a_lumisection_without_a_depth_is_left_out(written):
    with open_run(written(histograms()[:-1])) as recording:
        assert (recording.lumisections.tolist(), recording.incomplete) == ([1, 2], [3])
    with open_run(written(histograms((2, 3, 4)) + histograms((1,), family="Other/"))) as recording:
        assert (recording.lumisections.tolist(), recording.incomplete) == ([2, 3, 4], [1])
    with pytest.raises(InputError, match=r"no histogram .*depth7"):
        read(written(histograms()[:-3]))


def spoiled(value):
    maps = MAPS.astype(float)
    maps[1, 3, 0, 0] = value
    return maps


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (spoiled(np.nan), "lumisection 2 has NaN at ieta -29, iphi 1, depth 1"),
        (spoiled(-3), r"lumisection 2 has a negative count \(-3\)"),
        (spoiled(np.inf), r"huge count \(inf\)"),
        (MAPS.swapaxes(1, 2), r"shaped \(72, 64, 7\).*transpose"),
        (MAPS[..., :6], r"shaped \(64, 72, 6\).*--mask"),
        (COUNTS, r"shaped \(3, 6768\), not \(lumisections"),
        (MAPS[:0], "no whole lumisection"),
        (MAPS.astype(complex), "holds complex128, not counts"),
        (np.array([{}]), "Cannot read"),
    ],
)
def test_bad_arrays_name_the_cause(tmp_path, array, message):
    np.save(tmp_path / "run.npy", array)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "run.npy")


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet", "root", "csv", "h5"])
@pytest.mark.parametrize("content", [b"", b"\xff\xfe not a run" * 50])
def test_other_bytes_are_refused(tmp_path, suffix, content):
    (path := tmp_path / f"run.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"run.{suffix}"):
        read(path)


def test_a_cut_file_is_refused(written):
    path = written(histograms())
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match=r"line 22|whole \.parquet"):
        read(path)


@pytest.mark.parametrize("name", ["run.npy", "run.npz", "run.root"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.9])
def test_a_cut_binary_file_is_refused(tmp_path, name, share):
    np.save(tmp_path / "run.npy", MAPS)
    np.savez(tmp_path / "run.npz", MAPS)
    shutil.copy(Path(__file__).with_name("data") / "dqmio.root", tmp_path / "run.root")
    whole = (path := tmp_path / name).read_bytes()
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=f"{name} as a whole"):
        read(path)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((200_001, 3, 3, 1), "200,001 lumisections"),
        ((1, 1001, 1000, 1), "1,000,000 cells"),
        ((2, 1, 1, 33), "32 depths"),
    ],
)
def test_limits_are_refused_before_any_count_is_read(tmp_path, shape, message):
    np.save(tmp_path / "run.npy", np.full(shape, -1, np.int8))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "run.npy", Layout(all_cells=True))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no always-full device")
def test_a_full_temporary_folder_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    np.save(tmp_path / "run.npy", np.ones((3, 3, 3, 1)))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("r+b"))  # noqa: SIM115
    with pytest.raises(OSError, match=r"no room to read .*TMPDIR"):
        read(tmp_path / "run.npy", Layout(all_cells=True))


def test_masks(tmp_path):
    def detector(mask):
        np.save(tmp_path / "mask.npy", mask)
        return read_mask(tmp_path / "mask.npy")

    assert detector([[0, 4], [4, 2]]).boxes.tolist() == ["BOX4", "BOX4", "BOX2"]
    assert detector([[0, 1], [1, 1]]).boxes is None
    fewer = detector(HE.to_maps(HE.boxes != "HEM15", False))
    assert (fewer.axis_names, len(fewer.box_names), fewer.size) == (HE.axis_names, 35, 6580)
    save_run(Run(HE, COUNTS, np.arange(3)), tmp_path / "run.npz")
    assert np.array_equal(read(tmp_path / "run.npz", Layout(fewer)).counts, COUNTS[:, HE.boxes != "HEM15"])
    with pytest.raises(InputError, match="whole numbers"):
        detector([[0.5, 1]])
