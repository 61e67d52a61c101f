// Yosys has no model of these two cells. Each is here only as Yosys uses it, a multiplier with no registers:
// any other use names a port or parameter that is missing, or stops the simulation.

module MULT18X18D (
    input wire A17, A16, A15, A14, A13, A12, A11, A10, A9, A8, A7, A6, A5, A4, A3, A2, A1, A0,
    input wire B17, B16, B15, B14, B13, B12, B11, B10, B9, B8, B7, B6, B5, B4, B3, B2, B1, B0,
    input wire C17, C16, C15, C14, C13, C12, C11, C10, C9, C8, C7, C6, C5, C4, C3, C2, C1, C0,
    input wire SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
    output wire P35, P34, P33, P32, P31, P30, P29, P28, P27, P26, P25, P24, P23, P22, P21, P20, P19, P18, P17,
        P16, P15, P14, P13, P12, P11, P10, P9, P8, P7, P6, P5, P4, P3, P2, P1, P0
);
  wire [17:0] a = {A17, A16, A15, A14, A13, A12, A11, A10, A9, A8, A7, A6, A5, A4, A3, A2, A1, A0};
  wire [17:0] b = {B17, B16, B15, B14, B13, B12, B11, B10, B9, B8, B7, B6, B5, B4, B3, B2, B1, B0};
  wire [35:0] product = 36'($signed({SIGNEDA && a[17], a})) * 36'($signed({SIGNEDB && b[17], b}));

  assign {P35, P34, P33, P32, P31, P30, P29, P28, P27, P26, P25, P24, P23, P22, P21, P20, P19, P18, P17, P16,
      P15, P14, P13, P12, P11, P10, P9, P8, P7, P6, P5, P4, P3, P2, P1, P0} = product;
  always_comb if (SOURCEA || SOURCEB) $fatal(1, "A MULT18X18D takes its operands from a neighbour.");
endmodule

module DSP48E2 #(
    parameter ACASCREG = 1, ADREG = 1, ALUMODEREG = 1, AREG = 1, BCASCREG = 1, BREG = 1, CARRYINREG = 1,
    parameter CARRYINSELREG = 1, CREG = 1, DREG = 1, INMODEREG = 1, MREG = 1, OPMODEREG = 1, PREG = 1,
    parameter A_INPUT = "DIRECT", B_INPUT = "DIRECT", AMULTSEL = "A", BMULTSEL = "B",
    parameter USE_MULT = "MULTIPLY", USE_SIMD = "ONE48"
) (
    input  wire [29:0] A, ACIN,
    input  wire [17:0] B, BCIN,
    input  wire [47:0] C, PCIN,
    input  wire [26:0] D,
    input  wire [4:0]  INMODE,
    input  wire [3:0]  ALUMODE,
    input  wire [8:0]  OPMODE,
    input  wire [2:0]  CARRYINSEL,
    input  wire        CARRYIN,
    output wire [47:0] P
);
  localparam bit PLAIN =
      !(ACASCREG | ADREG | ALUMODEREG | AREG | BCASCREG | BREG | CARRYINREG | CARRYINSELREG | CREG | DREG |
        INMODEREG | MREG | OPMODEREG | PREG) && A_INPUT == "DIRECT" && B_INPUT == "DIRECT" &&
      AMULTSEL == "A" && BMULTSEL == "B" && USE_MULT == "MULTIPLY" && USE_SIMD == "ONE48";

  assign P = 48'($signed(A[26:0])) * 48'($signed(B));
  always_comb begin
    if (!PLAIN || OPMODE != 9'b101 || {INMODE, ALUMODE, CARRYINSEL, CARRYIN} != 0)
      $fatal(1, "A DSP48E2 does more than multiply.");
  end
endmodule
