"""Set a deployed jet trigger beside plain cuts at the same rate, and show how each sculpts the jet mass.

blindmap generate w z quark gluon --jets 8000 --out panel.npz
blindmap deploy trigger_q8 --data python/blindmap/data/samples/*.npz panel.npz --alpha 0.01 --out panel
python examples/trigger_controls.py panel sculpting.png
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy.spatial.distance import jensenshannon

from blindmap.metrics import retention
from blindmap.report.figures import new_figure, render, styled
from blindmap.report.wording import percent

ALPHA, REFERENCE, MASS_BINS = 0.01, "qcd", 10
# A column and its sign. The cuts were chosen on the design jets, as the best for top and for W.
SELECTORS = {
    "RTL": ("rtl", 1),
    "High mass": ("mass", 1),
    "Low tau32": ("tau32", -1),
    "Low tau21": ("tau21", -1),
}


@styled()
def main(folder: Path, picture: Path) -> None:
    table = pq.read_table(folder / "scores.parquet")
    events = {name: table[name].to_numpy() for name in table.column_names}
    classes, splits, mass = events["class"], events["split"], events["mass"]
    ordinary, partners = classes == REFERENCE, sorted(set(classes) - {REFERENCE})
    deciles = np.quantile(mass[ordinary], np.linspace(0, 1, MASS_BINS + 1))
    bins = np.linspace(0, deciles[-1], 21)
    figure, [axes] = new_figure(width=6.4)
    axes.hist(mass[ordinary], bins, density=True, color="0.85", label="All QCD")
    columns = [["", *partners, "Median mass of QCD kept, GeV", "Jensen-Shannon divergence, bits"]]
    for label, (column, sign) in SELECTORS.items():
        scores = sign * events[column]
        reference = scores[ordinary & (splits == "calibration")]
        points = [
            retention(reference, scores[(classes == name) & (splits == "evaluation")], ALPHA)
            for name in partners
        ]
        kept = mass[ordinary & (scores > points[0].threshold)]
        divergence = jensenshannon(np.histogram(kept, deciles)[0], np.ones(MASS_BINS), base=2) ** 2
        columns.append(
            [
                label,
                *(percent(each.detection) for each in points),
                f"{np.median(kept):.0f}",
                f"{divergence:.2f}",
            ]
        )
        axes.hist(kept, bins, density=True, histtype="step", linewidth=1.5, label=label)
    axes.set(xlabel="Jet mass [GeV]", ylabel="Share of jets / GeV")
    axes.legend(title=f"Kept at {ALPHA:.0%}")
    picture.write_bytes(render(figure, "png"))
    print(*(" | ".join(row) for row in zip(*columns, strict=True)), sep="\n")
    print(f"The median mass of all QCD is {np.median(mass[ordinary]):.0f} GeV.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
