"""The public calls do what the commands do, and no option of either is dropped."""

import html
import json
from pathlib import Path

import pytest

import blindmap
from monitor.sensors import DETECTOR, dqm_json, good_run, refusal, save_maps, with_fault


@pytest.fixture
def run():
    return save_maps(with_fault(good_run(2, 60), DETECTOR.find(7, 3, 1), 0, slice(55, None)), Path("<b>.npy"))


def test_scan_run_gives_the_commands_document_and_writes_only_when_asked(learned, run, capsys):
    result = blindmap.scan_run(str(run), str(learned), window=4)
    assert [path.name for path in Path().iterdir()] == [run.name]
    assert result.summary == dqm_json(capsys, "scan", run, "--store", learned, "-T", 4, "--no-page")
    shown = html.unescape(result._repr_html_())
    assert shown.count("<img") == 3 and "<td>BOX2</td><td>dead</td>" in shown and "<b>" not in shown
    blindmap.scan_run(run, learned, "out", window=4, page=False)
    assert json.loads(Path("out/<b>.npy.json").read_text())["windows"] == result.summary["windows"]


def test_learn_run_and_refresh_run_return_the_status(store, trainings, run, capsys):
    status = blindmap.learn_run(run, store, pairs=1, force=True)
    assert status == blindmap.monitor_status(store)
    assert status.summary == dqm_json(capsys, "status", "--store", store)
    assert [member["run"] for member in status.summary["members"]] == [run.name] * 2
    assert "<td>&lt;b&gt;.npy</td><td>max</td>" in html.unescape(status._repr_html_())
    refreshed = blindmap.refresh_run(save_maps(good_run(3, 60), Path("later.npy")), store)
    assert (refreshed.summary["statistics_from"], len(trainings)) == ("later.npy", 2)
    with pytest.raises(TypeError, match="size"):
        blindmap.refresh_run(run, store, size="tiny")


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        ("scan_run", {"rule": "Gap"}, "one of calibrated, gap"),
        ("scan_run", {"repeats": "mean"}, "one of refuse, first"),
        ("scan_run", {"mask": "mask.npy"}, "detector from the store"),
        ("scan_run", {"histograms": "depth1"}, "Give a list"),
        ("scan_run", {"force": True}, "nothing to force"),
        ("learn_run", {"size": "huge"}, "one of full, quick, tiny"),
        ("learn_run", {"pairs": 0}, "1 to 16 pairs"),
    ],
)
def test_the_calls_check_what_the_command_line_would(store, run, call, options, message):
    with pytest.raises(blindmap.InputError, match=message):
        getattr(blindmap, call)(run, store, **options)


@pytest.mark.parametrize(
    ("command", "dropped"),
    [
        ("scan RUN", "--gap 0.3"),
        ("scan RUN --rule gap", "--false-alarm-rate 0.005"),
        ("scan RUN", "--idle 0"),
        ("scan RUN", "--poll 2"),
        ("scan RUN", "--histogram depth1"),
        ("refresh RUN", "--histogram depth1"),
        ("learn RUN", "--all-cells"),
        ("study", "--mask mask.npy"),
        ("study", "--all-cells"),
        ("study", "--histogram depth1"),
        ("study", "--repeats sum"),
        ("study RUN --size full", "--quick"),
    ],
)
def test_an_option_that_could_have_no_effect_is_refused(store, run, capsys, command, dropped):
    words = [run if word == "RUN" else word for word in f"{command} {dropped}".split()]
    words += [] if command.startswith("study") else ["--store", store]
    assert f"Leave out {dropped.split()[0]}." in refusal(capsys, *words)
