// The requantiser and its decoder against ap_fixed's definitions, for every sum, bias and cast.
//
// The logic has no loop, so one value through it, from any first state and among any neighbours, is a proof.
module prove_requantiser (
    input wire clk,
    input wire folded::sum_t sum, bias,
    input wire folded::cast_t any_cast
);
  localparam int CYCLES = folded_pipeline::REQUANTISER_CYCLES;
  localparam int WIDTH = folded::SUM_WIDTH;
  typedef logic signed [63:0] exact_t;

  logic [3:0] cycle = '0;
  folded::cast_t cast;
  folded::sum_t total;
  folded::value_t code;
  folded_pipeline::requant_t requant;
  exact_t value, unit, floor, rest, rounded, high, low, span, expected;
  logic up, tie, allowed;

  folded_cast_decoder decoder (.clk, .cast, .requant);
  folded_requantiser dut (.clk, .enable(1'b1), .requant, .sum, .bias, .code);

  always_comb begin
    // value / unit is to be rounded: it is floor + rest / unit.
    value = cast.relu && total < 0 ? 0 : exact_t'(total) <<< folded::MAX_APPEND;
    unit = exact_t'(1) <<< cast.shift;
    floor = value >>> cast.shift;
    rest = value & (unit - 1);
    tie = 2 * rest == unit;
    case (cast.rounding)
      folded::TRN: up = 1'b0;
      folded::TRN_ZERO: up = value < 0 && rest != 0;
      folded::RND: up = 2 * rest >= unit;
      folded::RND_MIN_INF: up = 2 * rest > unit;
      folded::RND_ZERO: up = tie ? value < 0 : 2 * rest > unit;
      folded::RND_INF: up = tie ? value > 0 : 2 * rest > unit;
      default: up = tie ? floor[0] : 2 * rest > unit;
    endcase
    rounded = floor + exact_t'(up);

    high = exact_t'(cast.high);
    low = !cast.is_signed ? 0 : cast.overflow == folded::SAT_SYM ? -high : -high - 1;
    span = high - low;
    if (cast.overflow == folded::WRAP) expected = ((rounded - low) & span) + low;
    else if (rounded >= low && rounded <= high) expected = rounded;
    else if (cast.overflow == folded::SAT_ZERO) expected = 0;
    else expected = rounded < low ? low : high;

    // The compiler refuses a layer for which any of these could fail.
    allowed = cast.rounding <= folded::RND_CONV && cast.shift < 6'(folded::MAX_APPEND + WIDTH) &&
        (high & (high + 1)) == 0 && rounded == exact_t'(folded::sum_t'(rounded));
  end

  always_ff @(posedge clk) begin
    cycle <= cycle + 1'b1;
    if (cycle == 0) cast <= any_cast;
    if (cycle == 2) total <= sum + bias;
    if (cycle == 4'(2 + CYCLES) && allowed) the_code_is_ap_fixed_s: assert (exact_t'(code) == expected);
  end
endmodule
