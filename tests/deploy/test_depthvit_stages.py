"""DepthViT with stages left out, and with a bound on the RTL's share."""

from dataclasses import replace

import pyarrow.parquet as pq
import pytest

import blindmap
from blindmap.dqm.deploy.judging import DistinctPatches
from blindmap.dqm.deploy.rtl_share import windows_within
from blindmap.dqm.deploy.sample import simulated_sample
from blindmap.dqm.member import Member
from blindmap.sources.recipes import find_source, load_recipe

FEW_WINDOWS = replace(load_recipe(find_source("depthvit_tiny")), windows=3)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    out = tmp_path_factory.mktemp("skipped")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("blindmap.deploy.run.load_recipe", lambda source: FEW_WINDOWS)
        patch.setattr("blindmap.report.figures.render", lambda figure, kind: b"")
        return blindmap.deploy_model("depthvit_tiny", out, stages="float,emulator", threads=1)


def test_skipped_stages_have_no_scores_and_no_claim(deployed):
    summary, page, out = deployed.summary, deployed.report.read_text(), deployed.report.parent
    assert summary["skipped"] == ["quantized", "hls", "rtl"] and summary["agree"] is None
    assert "not checked: quantized, hls and rtl" in page
    assert "bit for bit" not in page and "cocotb" not in page and not list(out.rglob("rtl"))
    assert not set(summary["skipped"]) & {*pq.read_schema(out / "scores.parquet").names, *summary["stages"]}
    with pytest.raises(blindmap.InputError, match="needs both"):
        blindmap.deploy_model("depthvit_tiny", out, stages="emulator")
    with pytest.raises(blindmap.InputError, match="whole windows"):
        blindmap.deploy_model("depthvit_tiny", out, rtl_events=100)


def test_rtl_events_buy_whole_windows(deployed):
    sample = simulated_sample(FEW_WINDOWS)
    member = Member.load(deployed.report.parent / "member")
    checks = 3 * sample.window * len(member.patches)
    two = checks + len(DistinctPatches(member, sample.part(slice(2))).pixels)
    assert [windows_within(events, [member], sample, True) for events in (two, two - 1)] == [2, 1]
    with pytest.raises(blindmap.InputError, match="at least"):
        windows_within(checks, [member], sample, True)
