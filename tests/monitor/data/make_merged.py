"""Writes merged.root: two DQMIO files with labelled axes, joined by `hadd`. It needs ROOT.

A bin holds 1000 x lumisection + 10 x its x + its y, counted from 1.
"""

import subprocess
import tempfile
from array import array
from pathlib import Path

import ROOT


def write(path, lumisections, names=("Other", "Labelled"), shape=(4, 3)):
    file = ROOT.TFile(str(path), "RECREATE", "", 209)
    histogram, name = ROOT.TH2F("h", "", shape[0], 0, 1, shape[1], 0, 1), ROOT.std.string()
    histogram.SetDirectory(0)
    for x in range(1, shape[0] + 1):
        histogram.GetXaxis().SetBinLabel(x, str(x))
    values, indices = ROOT.TTree("TH2Fs", ""), ROOT.TTree("Indices", "")
    values.Branch("FullName", name)
    values.Branch("Value", histogram, 128 * 1024, 0)
    row = {key: array("I", [0]) for key in ("Run", "Lumi", "Type")}
    row |= {key: array("Q", [0]) for key in ("FirstIndex", "LastIndex")}
    for key, cell in row.items():
        indices.Branch(key, cell, f"{key}/{'i' if cell.typecode == 'I' else 'l'}")
    for lumisection in lumisections:
        first = values.GetEntries()
        for each in names:
            name.assign(each)
            for x in range(1, shape[0] + 1):
                for y in range(1, shape[1] + 1):
                    histogram.SetBinContent(x, y, (1000 * lumisection + 10 * x + y) * (each != "Other"))
            values.Fill()
        for key, value in zip(row, (5, lumisection, 6, first, values.GetEntries() - 1), strict=True):
            row[key][0] = value
        indices.Fill()
    file.Write()
    file.Close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "a.root"), (3, 4))
        write(Path(folder, "b.root"), (1, 2, 5))
        subprocess.run(["hadd", "-f209", "merged.root", "a.root", "b.root"], cwd=folder, check=True)
        Path(__file__).with_name("merged.root").write_bytes(Path(folder, "merged.root").read_bytes())
