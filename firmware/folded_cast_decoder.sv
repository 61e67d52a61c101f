`default_nettype none

// An instruction's cast as the masks and limits that the requantisers take, a cycle later.
module folded_cast_decoder (
    input  wire                       clk,
    input  wire folded::cast_t        cast,
    output folded_pipeline::requant_t requant
);
  localparam int SUM_WIDTH = folded::SUM_WIDTH;
  localparam int SHIFT_WIDTH = SUM_WIDTH + folded::MAX_APPEND + 1;

  wire [folded::PORT_WIDTH-1:0] high = {1'b0, cast.high};

  always_ff @(posedge clk) begin
    requant.relu <= cast.relu;
    requant.shift <= cast.shift;
    requant.rounding <= cast.rounding;
    requant.overflow <= cast.overflow;
    requant.half <= SUM_WIDTH'((SHIFT_WIDTH'(1) << cast.shift) >> (folded::MAX_APPEND + 1));
    requant.below <= SUM_WIDTH'(~({SHIFT_WIDTH{1'b1}} << cast.shift) >> (folded::MAX_APPEND + 1));
    requant.sign <= cast.is_signed ? high + 1'b1 : '0;
    requant.low <= !cast.is_signed ? '0 : cast.overflow == folded::SAT_SYM ? -high : ~high;
    requant.high <= high;
  end
endmodule

`default_nettype wire
