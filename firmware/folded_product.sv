`default_nettype none

// An operand times a word, in PRODUCT_CYCLES.
module folded_product #(
    parameter int FACTOR_WIDTH    = 18,  // bits in the factor, with the sign: at most 18
    parameter int WIDTH           = 40,  // the low bits of the product that are kept
    parameter int MULTIPLIER_BITS = 25   // the wider input of the part's multiplier blocks: 18 or 25
) (
    input  wire                                    clk,
    input  wire                                    enable,
    input  wire signed [folded::OPERAND_WIDTH-1:0] operand,
    input  wire signed [FACTOR_WIDTH-1:0]          factor,
    output logic [WIDTH-1:0]                       product
);
  if (MULTIPLIER_BITS >= folded::OPERAND_WIDTH) begin : whole
    logic signed [WIDTH-1:0] product_reg;
    always_ff @(posedge clk) begin
      if (enable) {product, product_reg} <= {product_reg, WIDTH'(operand) * WIDTH'(factor)};
    end
  end else begin : in_halves
    // Synthesis would split it too, but would leave no register between the blocks and the adder.
    localparam int LOW = MULTIPLIER_BITS - 1;
    localparam int HIGH = folded::OPERAND_WIDTH - LOW;
    wire signed [LOW:0] low_half = {1'b0, operand[LOW-1:0]};
    wire signed [HIGH-1:0] high_half = operand[LOW+:HIGH];
    logic signed [LOW+FACTOR_WIDTH-1:0] low_reg;
    logic signed [HIGH+FACTOR_WIDTH-1:0] high_reg;
    wire unused = &{1'b0, high_reg};
    always_ff @(posedge clk) begin
      if (enable) begin
        low_reg <= (LOW + FACTOR_WIDTH)'(low_half) * (LOW + FACTOR_WIDTH)'(factor);
        high_reg <= (HIGH + FACTOR_WIDTH)'(high_half) * (HIGH + FACTOR_WIDTH)'(factor);
        product <= {(WIDTH - LOW)'(high_reg) + (WIDTH - LOW)'(low_reg >>> LOW), low_reg[LOW-1:0]};
      end
    end
  end
endmodule

`default_nettype wire
