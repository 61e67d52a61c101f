`default_nettype none

// A shift register without reset, which maps to SRLs.
module folded_delay #(
    parameter int WIDTH  = 1,  // bits
    parameter int CYCLES = 1   // delay
) (
    input  wire             clk,
    input  wire [WIDTH-1:0] d,
    output wire [WIDTH-1:0] q
);
  if (CYCLES < 1) begin : bad_delay
    $error("CYCLES must be at least 1.");
  end

  for (genvar i = 0; i < CYCLES; i++) begin : stage
    logic [WIDTH-1:0] value_reg;
    if (i == 0) begin : head
      always_ff @(posedge clk) value_reg <= d;
    end else begin : tail
      always_ff @(posedge clk) value_reg <= stage[i-1].value_reg;
    end
  end

  assign q = stage[CYCLES-1].value_reg;
endmodule

`default_nettype wire
