`default_nettype none

// The two largest Z since `clear`, and where the largest lies. Ties go to the first. A Z counts after three
// cycles.
module folded_top_two #(
    parameter int WIDTH = 41  // bits in a Z
) (
    input  wire                  clk,
    input  wire                  clear,
    input  wire                  valid,
    input  wire [WIDTH-1:0]      z,
    input  wire folded::index_t  z_position,
    output logic [WIDTH-1:0]     largest,
    output logic [WIDTH-1:0]     second,
    output folded::index_t       position
);
  logic [WIDTH-1:0] next_reg, z_reg;
  logic over_largest_reg, over_second_reg;
  folded::index_t next_position_reg, position_reg;

  // Comparing and then replacing is too slow for one cycle. So the next Z is compared with all three values
  // that can be the two largest when its turn comes.
  wire over_z = next_reg > z_reg, over_largest = next_reg > largest, over_second = next_reg > second;

  always_ff @(posedge clk) begin
    {next_reg, next_position_reg} <= {valid ? z : '0, z_position};
    {z_reg, position_reg} <= {next_reg, next_position_reg};
    over_largest_reg <= over_largest_reg ? over_z : over_largest;
    over_second_reg <= over_largest_reg ? over_largest : over_second_reg ? over_z : over_second;

    if (over_largest_reg) {largest, second, position} <= {z_reg, largest, position_reg};
    else if (over_second_reg) second <= z_reg;

    if (clear) {largest, second, position, next_reg, over_largest_reg, over_second_reg} <= '0;
  end
endmodule

`default_nettype wire
