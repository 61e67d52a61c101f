"""A recipe that writes a small hand-made deployment, so that no network has to be loaded."""

import json

from blindmap.deployments.outputs import clear_results
from blindmap.deployments.result import Deployment
from blindmap.files import atomic_folder, write_json
from blindmap.report import Page, Section, Table, write_page

# One DSP, one 18 kb RAM, 8 flip-flops, and a parity of 36 bits, which is two levels of LUTs.
VERILOG = """package sizes;
  localparam int INPUTS = 36;
endpackage
module nn_toy #(parameter int KEPT = 1) (
    input clk, input [sizes::INPUTS-1:0] x, output [31:0] product, output logic [7:0] read,
    output logic [KEPT-1:0] kept, output parity);
  logic [7:0] ram[1024];
  assign product = x[15:0] * x[31:16];
  assign parity = ^x;
  always_ff @(posedge clk) begin
    ram[x[9:0]] <= x[17:10];
    read <= ram[x[29:20]];
    kept <= x[KEPT-1:0];
  end
endmodule
"""
FILES = {
    "hls": {
        "project.tcl": 'set project_name "nn_toy"\nset part "xc7z020clg400-1"\nset clock_period 5.0\n',
        "nn_toy_test.cpp": "",
        "tb_data/tb_output_predictions.dat": "1.5\n2.5\n3.5\n",
    },
    "rtl": {
        "toy.sv": VERILOG,
        "engine.json": json.dumps({"top": "nn_toy", "sources": ["toy.sv"], "parameters": {"KEPT": 8}}),
    },
}


class Toy:
    def __init__(self, failure=None):
        self.failure = failure

    def deploy(self, options):
        for name, files in FILES.items():
            with atomic_folder(options.out / name) as folder:
                for file, text in files.items():
                    (folder / file).parent.mkdir(exist_ok=True)
                    (folder / file).write_text(text)
        clear_results(options.out)
        summary = {"stages": {}, "reference": options.reference}
        write_json(options.out / "summary.json", summary)
        section = Section("Firmware", [Table("Stages", ["name"], [["<i>"]])])
        write_page(
            Page("Toy", findings=["It was deployed."], sections=[section]), options.out / "report.html"
        )
        return Deployment(summary, [], [], self.failure)
