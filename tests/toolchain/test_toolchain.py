import json
import os
import signal
import sys
import time

import numpy as np
import pytest

from blindmap import InputError, ToolError, bundled, cli
from blindmap.errors import MissingToolError
from blindmap.files import atomic_folder, atomic_path
from blindmap.toolchain import process, programs, simulation, verilator
from blindmap.toolchain.batches import run_batches

WIRE = """
module top (input wire clk, rst, s_valid, input wire [7:0] s_data,
            output wire m_valid, output wire [7:0] m_data);
  assign {m_valid, m_data} = {s_valid, s_data};
endmodule
"""


@pytest.mark.parametrize(
    ("bench", "message"),
    [
        ("", "ran no test|failed"),
        ("import cocotb\n@cocotb.test(skip=True)\nasync def skipped(dut): pass", "ran no test"),
        ("import cocotb\n@cocotb.test()\nasync def wrong(dut): assert 1 == 2", "failed its test wrong"),
        ("import cocotb, os\n@cocotb.test()\nasync def leaves(dut): os._exit(0)", "ran no test"),
        (
            "import cocotb, os\n@cocotb.test()\nasync def dies(dut): os.kill(os.getpid(), 9)",
            "killed by signal 9",
        ),
    ],
)
def test_a_bench_that_proves_nothing_fails_whatever_results_lie_there(bench, message, tmp_path):
    (tmp_path / "top.sv").write_text(WIRE)
    harness = bundled.folder("emulation") / "stream_harness.cpp"
    simulator = verilator.build(verilator.Hdl("top", [tmp_path / "top.sv"]), harness, ["clk"], "-O0")
    (tmp_path / "results.xml").write_text(
        '<testsuites><testsuite><testcase name="old"/></testsuite></testsuites>'
    )
    (tmp_path / "bench.py").write_text(bench)
    with pytest.raises(ToolError, match=message):
        simulation.run_cocotb(simulator, tmp_path / "bench.py", tmp_path)


def test_lint_can_fail(tmp_path):
    (tmp_path / "top.sv").write_text(WIRE)
    with pytest.raises(ToolError, match="UNUSEDSIGNAL"):
        verilator.lint(verilator.Hdl("top", [tmp_path / "top.sv"]))


def test_a_hung_program_is_stopped_with_its_children(tmp_path):
    with pytest.raises(ToolError, match="did not finish"):
        process.run(["sh", "-c", "(sleep 1; touch late) & wait"], "Waiting", tmp_path, timeout=0.1)
    time.sleep(1.5)
    assert not (tmp_path / "late").exists()


def test_ctrl_c_stops_the_simulators_of_every_thread(tmp_path):
    # A shell starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The second to start sends it.
    script = f"(sleep 1; touch late) & mkdir first || kill -{signal.SIGINT.value} {os.getpid()}; wait"
    with pytest.raises(KeyboardInterrupt):
        run_batches(lambda *_: ["sh", "-c", script], np.zeros((2, 1)), 1, "Waiting", tmp_path, threads=2)
    time.sleep(1.5)
    assert not (tmp_path / "late").exists()


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a program that only states a version alone on PATH, with an empty cache."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("BLINDMAP_CACHE", str(tmp_path / "cache"))

    def install(name, says):
        (tmp_path / name).write_text(f"#!{sys.executable}\nprint({says!r})")
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    return install


def test_a_recent_tool_on_path_wins(stand_in):
    path = stand_in("verilator", "Verilator 5.100 2027-01-01")
    assert programs.require("verilator") == programs.Program(path, "5.100")


def test_an_old_tool_is_passed_over_and_a_failed_fetch_gives_the_remedy(stand_in, monkeypatch):
    async def unreachable(*_, **__):
        raise RuntimeError("no route")

    stand_in("verilator", "Verilator 5.006 2023-01-22")
    monkeypatch.setattr("rattler.solve", unreachable)
    with pytest.raises(MissingToolError, match=r"no route.*5\.048 or newer on PATH"):
        programs.require("verilator")


def test_a_fetched_tool_that_no_longer_runs_is_fetched_again(stand_in, tmp_path, monkeypatch):
    prefix = tmp_path / "cache" / "tools" / "yosys-0.69"

    async def solve(*_, **__):
        return []

    async def install(*_, **__):
        (prefix / "bin").mkdir(parents=True)
        stand_in("yosys", "Yosys 0.69").rename(prefix / "bin" / "yosys")

    monkeypatch.setattr("rattler.solve", solve)
    monkeypatch.setattr("rattler.install", install)
    (prefix / "bin").mkdir(parents=True)
    (prefix / "complete").touch()
    (prefix / "bin" / "yosys").write_bytes(b"\x7fELF")
    (prefix / "bin" / "yosys").chmod(0o755)
    assert programs.require("yosys") == programs.Program(prefix / "bin" / "yosys", "0.69")


def test_doctor_says_what_is_missing(stand_in, capsys):
    stand_in("verilator", "Verilator 5.006")
    stand_in("make", "GNU Make 4.3")
    assert cli.run(["doctor", "--json"]) == 1
    printed = capsys.readouterr()
    tools = {tool["name"]: tool for tool in json.loads(printed.out)["tools"]}
    assert (
        tools["make"]["found"].startswith("4.3") and "5.006 on PATH is older" in tools["verilator"]["remedy"]
    )
    assert not tools["ghdl"]["needed"] and "apt install ghdl" in tools["ghdl"]["remedy"]
    assert printed.err == f"error: Missing: {os.environ.get('CXX', 'g++')}.\n"


def test_deploy_names_a_missing_compiler_or_folder_before_any_work(stand_in, tmp_path, capsys):
    (tmp_path / "file").touch()
    for out, message in (("out", "apt install build-essential"), ("file/out", "Choose another --out")):
        assert cli.run(["deploy", "vae_q8", "--out", str(tmp_path / out)]) == 2
        assert message in (said := capsys.readouterr().err) and said.count("\n") == 1


def test_an_interrupted_write_keeps_what_was_there(tmp_path):
    def write(text, interrupted):
        with atomic_folder(tmp_path / "folder") as folder, atomic_path(tmp_path / "file") as file:
            file.write_text(text)
            (folder / "inner").write_text(text)
            if interrupted:
                raise KeyboardInterrupt

    write("first", interrupted=False)
    with pytest.raises(KeyboardInterrupt):
        write("second", interrupted=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "folder"]
    assert (tmp_path / "file").read_text() == (tmp_path / "folder" / "inner").read_text() == "first"
    with pytest.raises(InputError, match="did not make it"), atomic_folder(tmp_path):
        pass
