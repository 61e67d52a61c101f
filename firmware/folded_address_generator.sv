`default_nettype none

// An address generator: four nested strided loops. Transposes, slices and broadcasts are such patterns.
module folded_address_generator (
    input  wire                 clk,
    input  wire folded::pattern_t  pattern,
    input  wire                 start,
    input  wire                 step,
    output folded::index_t      address
);
  folded::index_t left0_reg, left1_reg, left2_reg;

  always_ff @(posedge clk) begin
    if (start) begin
      address <= pattern.base;
      {left2_reg, left1_reg, left0_reg} <= {pattern.steps2, pattern.steps1, pattern.steps0};
    end else if (step) begin
      if (left0_reg != 0) begin
        address <= address + pattern.jump0;
        left0_reg <= left0_reg - 1'b1;
      end else if (left1_reg != 0) begin
        address <= address + pattern.jump1;
        {left1_reg, left0_reg} <= {left1_reg - 1'b1, pattern.steps0};
      end else if (left2_reg != 0) begin
        address <= address + pattern.jump2;
        {left2_reg, left1_reg, left0_reg} <= {left2_reg - 1'b1, pattern.steps1, pattern.steps0};
      end else begin
        address <= address + pattern.jump3;
        {left2_reg, left1_reg, left0_reg} <= {pattern.steps2, pattern.steps1, pattern.steps0};
      end
    end
  end
endmodule

`default_nettype wire
