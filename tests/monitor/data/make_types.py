"""Writes types_old.root and types_new.root, with DQMIO's trees before and since TH2Poly. It needs ROOT."""

from array import array

import ROOT

LINE, MAP = (4, 0, 4), (4, 0, 4, 2, 0, 2)
# The numbers are those of DQMServices/FwkIO/plugins/format.h in CMSSW.
KINDS = {"TH1S": (LINE, 4, 4), "TH2S": (MAP, 7, 7), "TProfile": (LINE, 10, 11), "TProfile2D": (MAP, 11, 12)}
KINDS |= {"TH1I": (LINE, 12, 13), "TH2I": (MAP, 13, 14), "TH1F": (LINE, 3, 3), "TH1D": (LINE, 5, 5)}
KINDS |= {"TH2F": (MAP, 6, 6), "TH2D": (MAP, 8, 8)}

for is_new, path in enumerate(("types_old.root", "types_new.root")):
    file, indices, name = ROOT.TFile(path, "RECREATE", "", 209), ROOT.TTree("Indices", ""), ROOT.std.string()
    row = {key: array("I", [0]) for key in ("Run", "Lumi", "Type")}
    row |= {key: array("Q", [0]) for key in ("FirstIndex", "LastIndex")}
    for key, cell in row.items():
        indices.Branch(key, cell, f"{key}/{'i' if cell.typecode == 'I' else 'l'}")
    trees = [ROOT.TTree("TH2Polys", "")] if is_new else []
    for kind, (axes, *numbers) in KINDS.items():
        histogram, values = getattr(ROOT, kind)(kind, "", *axes), ROOT.TTree(f"{kind}s", "")
        histogram.SetDirectory(0)
        values.Branch("FullName", name)
        values.Branch("Value", histogram, 128 * 1024, 0)
        name.assign(f"Task/{kind}")
        for lumisection in (1, 2):
            histogram.Reset()
            # Twice, so that a profile's mean differs from its sum.
            for _ in range(2):
                histogram.Fill(2.5, *[0.5] * (axes == MAP), 10.0 * lumisection)
            values.Fill()
            entry = (7, lumisection, numbers[is_new], lumisection - 1, lumisection - 1)
            for cell, value in zip(row.values(), entry, strict=True):
                cell[0] = value
            indices.Fill()
        values.ResetBranchAddresses()
        trees.append(values)
    file.Write()
    file.Close()
