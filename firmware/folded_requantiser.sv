`default_nettype none

// Bias, ReLU, and every rounding and overflow mode of ap_fixed, in REQUANTISER_CYCLES.
module folded_requantiser (
    input  wire                             clk,
    input  wire                             enable,
    input  wire folded_pipeline::requant_t  requant,  // steady while a value passes
    input  wire folded::sum_t               sum,
    input  wire folded::sum_t               bias,
    output folded::value_t                  code
);
  localparam int WIDTH = folded::SUM_WIDTH;
  localparam int LONG = WIDTH + folded::MAX_APPEND;

  folded::sum_t total_reg, rounded_reg;
  folded::value_t wrapped_reg;
  logic negative_reg, half_reg, below_reg, up_reg, up_if_odd_reg, zero_reg, under_reg, over_reg;
  wire signed [LONG-1:0] shifted;

  wire [WIDTH-1:0] floor = shifted[WIDTH-1:0];
  wire [folded::PORT_WIDTH-1:0] low_bits = rounded_reg[folded::PORT_WIDTH-1:0];
  wire round_up = up_reg || (up_if_odd_reg && floor[0]);

  folded_shift #(.WIDTH(LONG), .LEFT(1'b0)) shifter (
      .clk, .enable, .amount(requant.shift), .value({total_reg, {folded::MAX_APPEND{1'b0}}}), .shifted
  );

  always_ff @(posedge clk) begin
    if (enable) begin
      total_reg <= sum + bias;

      // Beside the shifter's two cycles, the dropped bits decide the rounding.
      negative_reg <= total_reg[WIDTH-1];
      half_reg <= |(total_reg & requant.half);
      below_reg <= |(total_reg & requant.below);

      case (requant.rounding)
        folded::TRN_ZERO: up_reg <= negative_reg && (half_reg || below_reg);
        folded::RND: up_reg <= half_reg;
        folded::RND_ZERO: up_reg <= half_reg && (below_reg || negative_reg);
        folded::RND_MIN_INF, folded::RND_CONV: up_reg <= half_reg && below_reg;
        folded::RND_INF: up_reg <= half_reg && (below_reg || !negative_reg);
        default: up_reg <= 1'b0;
      endcase
      up_if_odd_reg <= requant.rounding == folded::RND_CONV && half_reg;
      zero_reg <= requant.relu && negative_reg;

      rounded_reg <= zero_reg ? '0 : floor + WIDTH'(round_up);

      under_reg <= rounded_reg < WIDTH'($signed(requant.low));
      over_reg <= rounded_reg > WIDTH'($signed(requant.high));
      wrapped_reg <= |(low_bits & requant.sign) ? low_bits | ~requant.high : low_bits & requant.high;

      if (requant.overflow == folded::WRAP || !(under_reg || over_reg)) code <= wrapped_reg;
      else if (requant.overflow == folded::SAT_ZERO) code <= '0;
      else code <= under_reg ? requant.low : requant.high;
    end
  end

  wire unused = &{1'b0, shifted};
endmodule

`default_nettype wire
