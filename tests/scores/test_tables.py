import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from blindmap import InputError
from blindmap.data.inputs import open_inputs
from blindmap.scores import is_weight, open_table
from blindmap.scores.names import is_identifier

CLASSES, SCORES = ["qcd", "top", "qcd"], [0.5, -1250.25, np.inf]
COLUMNS = {"class": np.array(CLASSES), "vae": np.array(SCORES)}
CLEAN = "class,vae\nqcd,0.5\ntop,-1250.25\nqcd,inf\n"


def read(path, **options):
    with open_table(path, **options) as table:
        labels = table.labels("class")
        assert [name.lower() for name in table.numeric] == ["vae"]
        return [labels.names[code].lower() for code in labels.codes], table.numbers("vae").tolist()


def text_file(tmp_path, text):
    (path := tmp_path / "scores.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def write_datasets(path):
    with h5py.File(path, "w") as file:
        file["run/class"], file["run/vae"], file["run/image"] = CLASSES, SCORES, np.ones((3, 2))


def write_records(path):
    with h5py.File(path, "w") as file:
        file["events"] = np.array(list(zip(CLASSES, SCORES, strict=True)), [("class", "S3"), ("vae", "f4")])


def write_tree(path):
    with uproot.recreate(path) as file:
        file.mktree("Events", {"class": "string", "vae": "f8"}).extend(COLUMNS)


def write_rntuple(path):
    with uproot.recreate(path) as file:
        file.mkrntuple("Events", COLUMNS)


WRITERS = {
    "a.parquet": lambda path: pq.write_table(pa.table(COLUMNS), path, row_group_size=2),
    "categories.parquet": lambda path: pq.write_table(
        pa.table({"class": pa.DictionaryArray.from_arrays([2, 1, 2], ["w", "top", "qcd"]), "vae": SCORES}),
        path,
    ),
    "a.npz": lambda path: np.savez(path, **COLUMNS, unread=np.array([{}, {}, {}])),
    "datasets.h5": write_datasets,
    "records.h5": write_records,
    "tree.root": write_tree,
    "rntuple.root": write_rntuple,
}


@pytest.mark.parametrize("name", WRITERS)
def test_binary_formats_whole_and_cut_short(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert read(path) == (CLASSES, SCORES)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match="cannot be read"):
        read(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        'class,vae\nqcd,"0,5"\ntop,"-1250,25"\nqcd,inf',
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Scores, run 3, by class\n\nclass,\n" + CLEAN,
        CLEAN.replace("-1250.25", '"-1,250.25"'),
        "class;vae\nqcd;0,5\ntop;-1.250,25\nqcd;inf",
        "class;vae\nqcd;0,5\ntop;-1\N{NO-BREAK SPACE}250,25\nqcd;inf",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n" + CLEAN.replace("top", "\n,\n  \ntop") + ",\n\n",
        ' Class , VAE \nQCD , 0.5\n Top, "\N{MINUS SIGN}1250.25"\nqcd,Infinity\n',
        ",class,vae\n0,qcd,0.5\n1,top,-1250.25\n2,qcd,inf\n",
        CLEAN.replace("\n", ",,\n"),
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    assert read(text_file(tmp_path, text)) == (CLASSES, SCORES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class,vae\n\nqcd,1\ntop,\n", "'vae' is empty or NaN for 1 of 2 events, first at line 4"),
        ("class,vae\nqcd,NaN\ntop,#N/A\n", "2 of 2 events, first at line 2"),
        ("note,class,vae\na,qcd,1\nb,,\n", "'class' is empty"),
        ("class,vae\nqcd,1\ntop,oops\n", "line 3: 'oops' in 'vae' is not a number"),
        ('class,vae\nqcd,"1,250"\ntop,3\n', "decimal comma or a thousands mark"),
        ("class;vae\nqcd;1.250,5\ntop;0.5\n", "line 2: '1.250,5'"),
        ("class,vae\nqcd,1\ntop,2,5\n", "line 3 has 3 values"),
        ("class,vae,vae\nqcd,1,2\n", "more than one column named 'vae'"),
        ("label,vae\nqcd,1\n", "no column 'class'. There are: 'label', 'vae'"),
        ("class,vae\n", "no events"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_text_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(text_file(tmp_path, text))


def test_nulls_and_pickles_are_refused(tmp_path):
    pq.write_table(pa.table({"class": CLASSES, "vae": [1, None, 2]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="first at row 1"):
        read(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", **COLUMNS | {"class": np.array(CLASSES, object)})
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / "a.npz")


def test_one_of_several_tables_must_be_picked(tmp_path):
    write_datasets(path := tmp_path / "a.h5")
    with h5py.File(path, "a") as file:
        file["other/x"] = [1]
    with pytest.raises(InputError, match="--tree: 'other', 'run'"):
        read(path)
    assert read(path, tree="run") == (CLASSES, SCORES)


def test_identifiers():
    assert all(map(is_identifier, ["Unnamed: 0", "__index_level_0__", "Event Number", "luminosityBlock"]))
    assert not any(map(is_identifier, ["event_score", "float", "idnet", "$", "\N{GREEK SMALL LETTER MU}"]))


def test_weights():
    weights = "weight weights genWeight evtWeight event_weight mcWeight puWeight w evt_wgt weight_pileup"
    assert all(map(is_weight, weights.split()))
    assert not any(map(is_weight, ["vae", "w_tagger", "width", "lightweight", "reweighted_vae", "flow"]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("class;vae;other\nqcd;1.250;0,5\ntop;950;2\n", [1250, 950]),
        ("class;vae;other\nqcd;1.250;0.5\ntop;950;2\n", [1.25, 950]),
        ("class;vae;other\nqcd;1,250;0.5\ntop;950;2\n", [1250, 950]),
        ("class;vae\nqcd;1.250\ntop;2.000.000\n", [1250, 2_000_000]),
        ("class;vae\nqcd;1,250\ntop;950\n", [1.25, 950]),
        ('class,vae,other\nqcd,1.250,"0,5"\ntop,950,2\n', [1250, 950]),
        ("class,vae\nqcd,1.250\ntop,950\n", [1.25, 950]),
        ("class;vae;other\n" + "qcd;1.250;1\n" * 300 + "top;950;0,5\n", [1250] * 300 + [950]),
        ("class;vae\nqcd;1.250\ntop;950\n", "line 2: '1.250'.*does not show which"),
        ("class\tvae\nqcd\t950\ntop\t1.250\n", "line 3: '1.250'.*does not show which"),
        ("class;vae;a;b\nqcd;1.250;0,5;0.5\n", "mixes decimal points and commas"),
    ],
    ids=range(11),
)
def test_the_whole_file_decides_the_decimal_mark(tmp_path, text, expected):
    with open_table(text_file(tmp_path, text)) as table:
        if isinstance(expected, str):
            with pytest.raises(InputError, match=expected):
                table.numbers("vae")
        else:
            assert table.numbers("vae").tolist() == expected


@pytest.mark.parametrize("opened", [open_table, open_inputs])
def test_a_parquet_file_of_a_newer_format_is_refused(tmp_path, opened):
    pq.write_table(pa.table({"vae": SCORES}, metadata={"blindmap.format": "99"}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="has format 99; upgrade"), opened(tmp_path / "a.parquet"):
        pass
