`default_nettype none

// One lane's multipliers. All take the same operand, each with its own weight. Finished sums move to a
// queue, and leave one a cycle while the next are made. Only the first column works outside DENSE.
module folded_multipliers #(
    parameter int COLUMNS         = 8,  // multipliers
    parameter int WEIGHT_WIDTH    = 8,  // bits in a weight
    parameter int MULTIPLIER_BITS = 25  // as for folded_product
) (
    input  wire                             clk,
    input  wire folded_pipeline::control_t  control,
    input  wire folded::word_t              word_a,
    input  wire folded::word_t              word_b,
    input  wire folded::word_t              factor,   // for the first column, with the words
    input  wire [COLUMNS*WEIGHT_WIDTH-1:WEIGHT_WIDTH] weights,  // for the others, with the words
    output folded::sum_t                    sum
);
  localparam int OPERAND_WIDTH = folded::OPERAND_WIDTH;
  localparam int SUM_WIDTH = folded::SUM_WIDTH;

  logic signed [OPERAND_WIDTH-1:0] operand_reg;
  logic [COLUMNS*WEIGHT_WIDTH-1:WEIGHT_WIDTH] weights_reg;
  folded::word_t factor_reg;
  wire [SUM_WIDTH-1:0] queue[COLUMNS+1];

  always_ff @(posedge clk) begin
    if (control.active) begin
      case (control.place)
        folded::WIDE: operand_reg <= OPERAND_WIDTH'({word_b, word_a});
        folded::BANK_B: operand_reg <= OPERAND_WIDTH'(word_b);
        default: operand_reg <= OPERAND_WIDTH'(word_a);
      endcase
      factor_reg <= control.dot ? word_b : factor;
      weights_reg <= weights;
    end
  end

  for (genvar c = 0; c < COLUMNS; c++) begin : column
    localparam int FACTOR_WIDTH = c == 0 ? folded::WORD_WIDTH : WEIGHT_WIDTH;
    wire [FACTOR_WIDTH-1:0] weight;
    folded::sum_t product, sum_reg, queue_reg;

    if (c == 0) begin : general
      assign weight = factor_reg;
    end else begin : dense_only
      assign weight = weights_reg[c*WEIGHT_WIDTH+:WEIGHT_WIDTH];
    end

    folded_product #(
        .FACTOR_WIDTH(FACTOR_WIDTH), .WIDTH(SUM_WIDTH), .MULTIPLIER_BITS(MULTIPLIER_BITS)
    ) multiplier (
        .clk, .enable(c == 0 ? control.active : control.dense), .operand(operand_reg), .factor(weight),
        .product(product)
    );

    always_ff @(posedge clk) begin
      if (control.accumulate) sum_reg <= control.restart ? product : sum_reg + product;
      if (control.move) queue_reg <= control.capture ? sum_reg : queue[c+1];
    end

    assign queue[c] = queue_reg;
  end

  assign queue[COLUMNS] = '0;
  assign sum = queue[0];
endmodule

`default_nettype wire
