"""conifer's HLS project on disk, and its C simulation."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from blindmap import bundled
from blindmap.errors import ToolError
from blindmap.files import atomic_folder, result_key, write_json
from blindmap.graph import Graph
from blindmap.hls.project import CarriesFiles
from blindmap.hls.settings import Target, identifier
from blindmap.quiet import quietly
from blindmap.toolchain import csim
from blindmap.toolchain.batches import run_batches
from blindmap.trees.libraries import conifer_dictionary
from blindmap.trees.rounding import RoundedTrees

_MAIN = """#include "firmware/BDT.cpp"
#include "firmware/{name}.cpp"
#include <written_ports.h>
void run_event(const double *in, blindmap::Row &out) {{
    input_arr_t x;
    score_arr_t score;
    blindmap::fill(x, n_features, in);
    {name}(x, score);
    blindmap::copy(score, BDT::fn_classes(n_classes), out);
}}
int main(int argc, char **argv) {{ return blindmap::simulate(argc, argv, n_features, run_event); }}
"""
_COMPARISON = "split_fn(&accumulation, &threshold[i])"


def is_conifer(folder: Path) -> bool:
    return (folder / "firmware" / "BDT.h").is_file()


class ConiferProject(CarriesFiles):
    """Without `trees`, it is the project that lies in `folder` already. `graph` gives its ports."""

    unread = "conifer's C++ is run, and is not read into the graph."

    def __init__(
        self,
        folder: Path,
        graph: Graph,
        name: str = "",
        trees: RoundedTrees | None = None,
        target: Target | None = None,
    ) -> None:
        self.folder, self.graph, self._trees, self._target = folder.absolute(), graph, trees, target
        written = (file.stem for file in folder.glob("firmware/nn_*.cpp"))
        self.name = f"nn_{identifier(name)}".rstrip("_") if trees else identifier(next(written, "nn"))

    def write(self) -> None:
        from conifer.model import make_model

        assert self._trees and self._target
        config = {"backend": "xilinxhls", "project_name": self.name, "unroll": True, **self._trees.precisions}
        config |= {"xilinx_part": self._target.part, "clock_period": self._target.period_ns}
        with quietly(), atomic_folder(self.folder) as partial:
            described = conifer_dictionary(self._trees.model)
            if (marker := described.get("missing")) is not None:
                _mark_ways(described, self._trees.score.step)
            make_model(described, config | {"output_dir": str(partial)}).write()
            if marker is not None:
                _route_marker(partial / "firmware" / "BDT.h", marker)
            # It records the user, the machine and the temporary folder.
            saved = json.loads((partial / f"{self.name}.json").read_bytes())
            saved.pop("metadata", None)
            write_json(
                partial / f"{self.name}.json", saved | {"config": saved["config"] | {"output_dir": "."}}
            )

    def predict(self, rows: np.ndarray, threads: int = 1) -> np.ndarray:
        main = _MAIN.format(name=self.name)
        flags = [*csim.FLAGS, "-I.", f"-I{csim.ap_types()}", f"-I{bundled.folder('hls')}"]
        program = csim.build(
            result_key(main, self.files),
            len(rows) * self.graph.products * self.graph.input_size,
            lambda: [csim.preprocess([main], flags, self.folder)],
            csim.FLAGS,
        )
        size = self.graph.output_size
        return run_batches(
            lambda *files: [program, *files],
            rows.astype(np.float64),
            size,
            "The C simulation",
            self.folder,
            threads,
        )

    def trace(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"score": self.predict(rows)}


def _mark_ways(described: dict[str, Any], step: float) -> None:
    """conifer has no missing values. A split's `value` is unused, so it says where the marker goes."""
    for tree in (tree for each in described["trees"] for tree in each):
        tree["value"] = np.where(tree["missing_left"], step, tree["value"]).tolist()


def _route_marker(header: Path, marker: float) -> None:
    text = header.read_text("utf-8")
    if text.count(_COMPARISON) != 1:
        raise ToolError("This version of conifer writes a BDT.h to which a missing marker cannot be added.")
    routed = f"accumulation == T({marker!r}) /* missing */ ? value[i] != 0 : {_COMPARISON}"
    header.write_text(text.replace(_COMPARISON, routed), "utf-8")
