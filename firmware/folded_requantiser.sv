`default_nettype none

// Bias, ReLU, and every rounding and overflow mode of ap_fixed, in five cycles.
module folded_requantiser (
    input  wire                 clk,
    input  wire                 enable,
    input  wire folded::requant_t  requant,
    input  wire folded::sum_t   sum,
    input  wire folded::sum_t   bias,
    output folded::value_t      code
);
  localparam int WIDTH = folded::SUM_WIDTH;

  folded::sum_t total_reg, floor_reg, rounded_reg;
  folded::value_t wrapped_reg;
  logic negative_reg, half_reg, below_reg, under_reg, over_reg;
  logic round_up;

  wire negative = total_reg[WIDTH-1];
  wire [folded::PORT_WIDTH-1:0] low_bits = rounded_reg[folded::PORT_WIDTH-1:0];

  always_comb begin
    case (requant.rounding)
      folded::TRN_ZERO: round_up = negative_reg && (half_reg || below_reg);
      folded::RND: round_up = half_reg;
      folded::RND_ZERO: round_up = half_reg && (below_reg || negative_reg);
      folded::RND_MIN_INF: round_up = half_reg && below_reg;
      folded::RND_INF: round_up = half_reg && (below_reg || !negative_reg);
      folded::RND_CONV: round_up = half_reg && (below_reg || floor_reg[0]);
      default: round_up = 1'b0;
    endcase
  end

  always_ff @(posedge clk) begin
    if (enable) begin
      total_reg <= sum + bias;

      floor_reg <= WIDTH'($signed({total_reg, {folded::MAX_APPEND{1'b0}}}) >>> requant.shift);
      negative_reg <= negative;
      half_reg <= |(total_reg & requant.half);
      below_reg <= |(total_reg & requant.below);

      rounded_reg <= requant.relu && negative_reg ? '0 : floor_reg + WIDTH'(round_up);

      under_reg <= rounded_reg < WIDTH'($signed(requant.low));
      over_reg <= rounded_reg > WIDTH'($signed(requant.high));
      wrapped_reg <= |(low_bits & requant.sign) ? low_bits | ~requant.high : low_bits & requant.high;

      if (requant.overflow == folded::WRAP || !(under_reg || over_reg)) code <= wrapped_reg;
      else if (requant.overflow == folded::SAT_ZERO) code <= '0;
      else code <= under_reg ? requant.low : requant.high;
    end
  end
endmodule

`default_nettype wire
