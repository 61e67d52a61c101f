"""Each stored JSON file refuses a newer format by name, and a damaged one with the place."""

import json

import pytest

from blindmap import InputError
from blindmap.battery.registration import earlier
from blindmap.dqm.monitor.known import KnownFaults
from blindmap.dqm.monitor.store import MonitorStore
from blindmap.files import Outputs
from blindmap.firmware.interface import read_rtl
from blindmap.firmware.stored import open_rtl
from blindmap.firmware.unrolled.netlist import Netlist

READERS = [
    ("design.json", read_rtl),
    ("design.json", lambda folder: open_rtl(folder, None)),
    ("engine.json", read_rtl),
    ("engine.json", lambda folder: open_rtl(folder, None)),
    ("netlist.json", lambda folder: Netlist.open(None, folder)),
    ("registration.json", earlier),
    ("known-faults.json", lambda folder: KnownFaults(folder).read()),
    ("store.json", lambda folder: MonitorStore(folder).history()),
    (".blindmap", lambda folder: Outputs(folder).check()),
]


@pytest.mark.parametrize(("name", "read"), READERS)
def test_a_newer_or_damaged_file_is_refused(tmp_path, name, read):
    (tmp_path / "netlist.v").touch()
    text = json.dumps({"format": 99, "top": "nn", "files": [], "sources": [], "clock_mhz": 200})
    for written, message in ((text, "has format 99; upgrade blindmap"), (text[:-5], "is damaged")):
        (tmp_path / name).write_text(written)
        with pytest.raises(InputError, match=f"{name} {message}"):
            read(tmp_path)
