// In place of alkaid's module of this name, on an ECP5: one carry chain, where alkaid's subtraction can take
// three. The result is in0 + in1 * 2**SHIFT1, or the difference, less its DROP_LSBS lowest bits.

`timescale 1ns / 1ps
`default_nettype none

module shift_adder #(
    parameter int BW_INPUT0 = 8,  // bits in in0
    parameter int BW_INPUT1 = 8,  // bits in in1
    parameter int SIGNED0   = 1,  // whether in0 is signed
    parameter int SIGNED1   = 1,  // whether in1 is signed
    parameter int BW_OUT    = 9,  // bits in the result
    parameter int DROP_LSBS = 0,  // bits below the result
    parameter int SHIFT1    = 0,  // of in1 against in0
    parameter int IS_SUB    = 0   // whether in1 is subtracted
) (
    input  wire [BW_INPUT0-1:0] in0,
    input  wire [BW_INPUT1-1:0] in1,
    output wire [BW_OUT-1:0]    out
);
  localparam int PAD0 = SHIFT1 < 0 ? -SHIFT1 : 0;
  localparam int PAD1 = SHIFT1 > 0 ? SHIFT1 : 0;
  // Below the other term's last bit, a term that is added passes through.
  localparam int PASSED = IS_SUB != 0 ? PAD1 : PAD0 + PAD1;
  localparam int WIDTH = BW_OUT + DROP_LSBS > PASSED ? BW_OUT + DROP_LSBS : PASSED + 1;
  localparam bit APART = IS_SUB == 0 && (SIGNED0 == 0 && BW_INPUT0 <= PAD1 || SIGNED1 == 0 && BW_INPUT1 <= PAD0);

  wire [WIDTH-1:0] a = WIDTH'($signed({SIGNED0 != 0 && in0[BW_INPUT0-1], in0})) << PAD0;
  wire [WIDTH-1:0] b = WIDTH'($signed({SIGNED1 != 0 && in1[BW_INPUT1-1], in1})) << PAD1;
  wire [WIDTH-1:0] sum;

  if (APART) begin : joined
    assign sum = a | b;
  end else begin : added
    assign sum[WIDTH-1:PASSED] =
        IS_SUB != 0 ? a[WIDTH-1:PASSED] - b[WIDTH-1:PASSED] : a[WIDTH-1:PASSED] + b[WIDTH-1:PASSED];
    if (PASSED > 0) begin : passed
      assign sum[PASSED-1:0] = a[PASSED-1:0] | b[PASSED-1:0];
    end
  end

  assign out = sum[DROP_LSBS+:BW_OUT];
  wire unused = &{1'b0, sum};
endmodule

`default_nettype wire
