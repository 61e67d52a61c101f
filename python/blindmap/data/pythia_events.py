"""One seeded chunk of whole events as trigger objects: particle level, no detector simulation or pile-up."""

from typing import Any

import numpy as np

from blindmap.data.objects import pack
from blindmap.data.pythia import INVISIBLE_Z, Process, start

RADIUS = 0.4
MIN_JET_PT, MAX_JET_ETA = 15.0, 4.0
MIN_LEPTON_PT = 3.0
# PDG code and largest |eta|.
LEPTONS = {"electron": (11, 3.0), "muon": (13, 2.1)}
# A lepton is isolated if what lies within the cone has less than this share of its pT.
ISOLATION_CONE, ISOLATION = 0.3, 0.45

HIGGS_TO_ZZ = ("25:onMode = off", "25:onIfMatch = 23 23")
PROCESSES = {
    "dijet": Process(("HardQCD:all = on", "PhaseSpace:pTHatMin = 50")),
    "ttbar": Process(("Top:gg2ttbar = on", "Top:qqbar2ttbar = on")),
    "wlnu": Process(("WeakSingleBoson:ffbar2W = on", "24:onMode = off", "24:onIfAny = 11 13")),
    "hinv": Process(("HiggsSM:ff2Hff(t:WW) = on", *HIGGS_TO_ZZ, *INVISIBLE_Z)),
    "h4l": Process(("HiggsSM:gg2H = on", *HIGGS_TO_ZZ, "23:onMode = off", "23:onIfAny = 11 13")),
}


def generate_chunk(process: Process, events: int, seed: int) -> np.ndarray:
    """(events, 19, 4), as in `objects`."""
    pythia = start(process.settings, seed)
    packed: list[np.ndarray] = []
    while len(packed) < events:
        if pythia.next():
            found = _objects([p for p in pythia.event if p.isFinal() and p.isVisible()])
            packed.append(pack({kind: np.reshape(rows, (1, -1, 3)) for kind, rows in found.items()}))
    return np.concatenate(packed)


def _objects(visible: list[Any]) -> dict[str, Any]:
    import fastjet

    code, pt, eta, phi = np.array([(p.idAbs(), p.pT(), p.eta(), p.phi()) for p in visible]).T
    missing = -np.sum(pt * np.exp(1j * phi), where=abs(eta) < 5)
    found: dict[str, Any] = {"met": [(abs(missing), 0.0, np.angle(missing))]}
    clustered = np.ones(len(visible), bool)
    for kind, (wanted, reach) in LEPTONS.items():
        found[kind] = []
        for i in np.flatnonzero((code == wanted) & (pt > MIN_LEPTON_PT) & (abs(eta) < reach)):
            near = np.hypot(eta - eta[i], np.angle(np.exp(1j * (phi - phi[i])))) < ISOLATION_CONE
            if pt[near].sum() < (1 + ISOLATION) * pt[i]:
                found[kind].append((pt[i], eta[i], phi[i]))
                clustered[i] = False
    rest = (visible[i] for i in np.flatnonzero(clustered))
    clustering = fastjet.ClusterSequence(
        [fastjet.PseudoJet(p.px(), p.py(), p.pz(), p.e()) for p in rest],
        fastjet.JetDefinition(fastjet.antikt_algorithm, RADIUS),
    )
    jets = clustering.inclusive_jets(MIN_JET_PT)
    found["jet"] = [(j.pt(), j.eta(), j.phi_std()) for j in jets if abs(j.eta()) < MAX_JET_ETA]
    return found
