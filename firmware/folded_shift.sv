`default_nettype none

// A barrel shifter for signed values, in SHIFT_CYCLES: whole bytes first, then the rest.
module folded_shift #(
    parameter int WIDTH = 40,   // bits in the value and the result
    parameter bit LEFT  = 1'b1  // the direction
) (
    input  wire                     clk,
    input  wire                     enable,
    input  wire  [5:0]              amount,  // steady while a value passes
    input  wire  signed [WIDTH-1:0] value,
    output logic signed [WIDTH-1:0] shifted
);
  logic signed [WIDTH-1:0] coarse_reg;

  always_ff @(posedge clk) begin
    if (enable) begin
      coarse_reg <= LEFT ? value <<< {amount[5:3], 3'b0} : value >>> {amount[5:3], 3'b0};
      shifted <= LEFT ? coarse_reg <<< amount[2:0] : coarse_reg >>> amount[2:0];
    end
  end
endmodule

`default_nettype wire
