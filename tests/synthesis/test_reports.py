import json
from pathlib import Path

import pytest

from blindmap import InputError, cli
from blindmap.tool_reports import overview, read_report, read_reports
from synthesis import samples

REAL = Path(__file__).parents[3] / "shared" / "data" / "reports"
needs_real = pytest.mark.skipif(not REAL.is_dir(), reason="../shared/data/reports is absent")
KEYS = ("lut", "ff", "dsp", "bram_18k", "latency_cycles", "wns_ns")
HLS = (6007, 500, 4, 3, 12, None)
YOSYS = (18, 30, 1, 4, None, None)
YOSYS_JSON = {"invocation": "stat -json ", "modules": {"\\nn_toy": {"num_cells_by_type": samples.CELLS}}}
MADE_UP = {
    "xml": (samples.csynth_xml(), HLS),
    "xml of unknown latency": (samples.csynth_xml(worst="undef"), (*HLS[:4], None, None)),
    "text": (samples.csynth_text(), HLS),
    "old text": (samples.csynth_text(old=True), HLS),
    "text of unknown latency": (samples.csynth_text(worst="?"), (*HLS[:4], None, None)),
    "summary": (samples.csynth_summary(), (6007, 500, 4, 0, 12, None)),
    "cosim": (samples.cosim(), (None, None, None, None, 13, None)),
    "utilization": (samples.utilization(), (4321, 765, 7, 5, None, None)),
    "UltraScale utilization": (samples.utilization().replace("Slice", "CLB"), (4321, 765, 7, 5, None, None)),
    "Vivado HLS xml": (samples.csynth_xml().replace("DSP>", "DSP48E>").replace("FlowTarget", "Other"), HLS),
    "timing": (samples.timing(), (None,) * 5 + (0.25,)),
    "unconstrained timing": (samples.timing("NA", "NA"), (None,) * 6),
    "yosys": (samples.yosys_stat(), YOSYS),
    "old yosys": (samples.yosys_stat(old=True), YOSYS),
    "yosys json": (json.dumps(YOSYS_JSON), YOSYS),
}
# A name without its suffix stands for both the XML and the text.
REAL_FIGURES = {
    "ECE226_CoDesign/myproject_csynth": (17966, 7123, 467, 29, 395, None),
    "ECE226_CoDesign/vivado_synth": (8565, 4864, 467, 24, None, None),
    "ML-fpga/Encoder_cosim": (None,) * 6,
    "ML-fpga/Encoder_csynth": (240302, 80229, 813, 249, 910, None),
    "ML-fpga/vivado_synth": (58598, 35374, 811, 33, None, None),
    "conv-64/design_1_wrapper_timing_summary_routed": (None,) * 5 + (6.828,),
    "conv-64/design_1_wrapper_utilization_placed": (7674, 8563, 148, 4, None, None),
    "conv2d_test/myproject_cosim": (None, None, None, None, 965, None),
    "conv2d_test/myproject_csynth": (8722, 4187, 8, 4, 2293, None),
    "hls4ml-tutorial/pruned_cnn_myproject_csynth": (245466, 52549, 5414, 100, 1044, None),
    "hls4ml-tutorial/pruned_cnn_vivado_synth": (123948, 43435, 5386, 84, None, None),
    "hls4ml-tutorial/quantized_pruned_cnn_myproject_csynth": (263280, 43847, 340, 100, 1044, None),
    "hls4ml-tutorial/quantized_pruned_cnn_vivado_synth": (118931, 30702, 353, 68, None, None),
    "hls4ml/myproject_csynth": (2532, 7969, 73, 0, 10, None),
    "hls4ml/vivado_synth": (1526, 2428, 66, 0, None, None),
    "pynq_test/design_1_wrapper_timing_summary_routed": (None,) * 5 + (13.199,),
    "pynq_test/design_1_wrapper_utilization_placed": (501, 607, 0, 0, None, None),
}


def figures(path):
    document = overview(read_reports(path))
    return tuple(document[key] for key in KEYS)


def save(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("name", MADE_UP)
def test_each_layout_reads_the_same_however_it_was_saved(name, tmp_path):
    text, expected = MADE_UP[name]
    for saved in (
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        "\n" + text.replace("\n", "  \n"),
        text.rstrip(),
    ):
        (tmp_path / "any name").write_bytes(saved.encode())
        assert figures(tmp_path / "any name") == expected


@pytest.mark.parametrize("name", MADE_UP)
def test_a_cut_report_is_an_error(name, tmp_path):
    text = MADE_UP[name][0].partition("Estimated number of LCs")[0].rstrip()
    for length in range(0, len(text) - 1, 7):
        (tmp_path / "cut.rpt").write_text(text[:length])
        with pytest.raises(InputError):
            read_report(tmp_path / "cut.rpt")


@needs_real
def test_every_real_report(tmp_path):
    files = [file for file in REAL.glob("*/*") if file.suffix in (".rpt", ".xml")]
    assert len(files) == 21
    for file in files:
        assert figures(file) == REAL_FIGURES[f"{file.parent.name}/{file.stem}"], file
        assert bool(read_report(file).failures) == (file.stem == "Encoder_cosim")
        for share in (0.03, 0.1, 0.3, 0.5, 0.7, 0.9):
            (tmp_path / "cut").write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
            with pytest.raises(InputError):
                read_report(tmp_path / "cut")
    outputs = read_report(REAL / "conv2d_test" / "rtl_cosim_results.log")
    assert (outputs.events, outputs.mismatches) == (1, 0)
    assert figures(REAL / "ML-fpga") == (58598, 35374, 811, 33, 910, None)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (samples.cosim("Fail"), "Co-simulation failed"),
        (samples.cosim("NA"), "neither language ran"),
        (samples.timing(wns="-0.125"), "Setup timing fails: the worst slack is -0.125 ns"),
        (samples.timing(whs="-0.001"), "Hold timing fails"),
        (samples.utilization(lut=60000), "needs 60,000 LUT, and the part has 53,200"),
    ],
)
def test_a_failure_exits_1_and_still_gives_its_figures(text, said, tmp_path, capsys):
    save(tmp_path, {"report.rpt": text})
    assert cli.run(["reports", str(tmp_path), "--json"]) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out)["passed"] is False and said in printed.err
    assert cli.run(["reports", str(tmp_path / "report.rpt")]) == 1
    assert said in capsys.readouterr().err


def test_an_estimate_that_misses_the_clock_is_a_warning(tmp_path):
    save(tmp_path, {"slow.xml": samples.csynth_xml(estimated=7.25), "csynth.rpt": samples.csynth_summary()})
    assert "7.25 ns" in read_report(tmp_path / "slow.xml").warnings[0]
    assert "-0.4 ns" in read_report(tmp_path / "csynth.rpt").warnings[0]


def test_a_project_gives_its_top_function_and_its_latest_stage(tmp_path):
    project = {
        "syn/report/nn_toy_csynth.rpt": samples.csynth_text(),
        "syn/report/dense_s_csynth.rpt": samples.csynth_text("dense_s", worst=3, calls="multiply"),
        "syn/report/dense_s_csynth.xml": samples.csynth_xml(worst=3),
        ".autopilot/db/nn_toy_csynth.rpt": "half written",
        "sim/report/nn_toy_cosim.rpt": samples.cosim(),
        "vivado_synth.rpt": samples.utilization(9999, "Synthesized"),
        "impl/top_utilization_placed.rpt": samples.utilization(4321, "Fully Placed"),
        "impl/top_clock_utilization_routed.rpt": samples.vivado_heading("report_clock_utilization", "Routed"),
        "impl/top_timing_summary_routed.rpt": samples.timing(),
    }
    assert figures(save(tmp_path, project)) == (4321, 765, 7, 5, 12, 0.25)

    save(tmp_path, {"other/top_utilization_placed.rpt": samples.utilization(1, "Fully Placed")})
    document = overview(read_reports(tmp_path))
    assert document["lut"] is None and "several designs" in document["warnings"][0]

    with pytest.raises(InputError, match=r"vivado_synth\.rpt is empty"):
        read_reports(save(tmp_path, {"vivado_synth.rpt": ""}))


def test_co_simulation_outputs_are_compared_for_equality(tmp_path):
    def read(cosim):
        save(tmp_path, {"csim_results.log": "1 2\n3 4.5\n5 6\n", "rtl_cosim_results.log": cosim})
        return read_report(tmp_path / "rtl_cosim_results.log")

    assert (read("1.0 2\n3 4.50\n5 6").mismatches, read("1 2\n3 4.5\n5 6").failures) == (0, ())
    assert "1 of 3 events. First on line 2" in read("1 2\n3 4.500001\n5 6").failures[0]
    assert "gave 4 values" in read("1 2\n3 4.5\n").failures[0]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"\x89PNG\x00\xff", "not a report that blindmap knows"),
        (samples.yosys_stat(cells={"$add": 3, "$dff": 2}).encode(), "after synth_xilinx"),
        (samples.utilization().replace("4321", "4,321").encode(), "'4,321' where a number belongs"),
        (None, "holds no HLS, Vivado or Yosys report"),
    ],
)
def test_what_is_no_report_exits_2(content, said, tmp_path, capsys):
    path = tmp_path / "file" if content else tmp_path
    if content:
        path.write_bytes(content)
    assert cli.run(["reports", str(path), "--json"]) == 2
    printed = capsys.readouterr()
    assert not printed.out and said in printed.err
