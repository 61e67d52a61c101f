`default_nettype none

// An address generator: four nested strided loops. Transposes, slices and broadcasts are such patterns.
module folded_address_generator (
    input  wire                    clk,
    input  wire folded::pattern_t  pattern,
    input  wire                    start,
    input  wire                    step,
    output folded::index_t         address
);
  folded::index_t left_reg[3];
  logic [2:0] more_reg;  // whether each left_reg is above 0, known a cycle early

  wire [2:0][15:0] steps = {pattern.steps2, pattern.steps1, pattern.steps0};
  wire [2:0] turns = {more_reg[1:0] == 0, !more_reg[0], 1'b1};  // all loops inside it have ended
  wire [15:0] jump =
      more_reg[0] ? pattern.jump0 : more_reg[1] ? pattern.jump1 : more_reg[2] ? pattern.jump2 : pattern.jump3;

  always_ff @(posedge clk) begin
    if (start) address <= pattern.base;
    else if (step) address <= address + jump;

    for (int i = 0; i < 3; i++) begin
      if (start || (step && turns[i])) begin
        left_reg[i] <= start || !more_reg[i] ? steps[i] : left_reg[i] - 1'b1;
        more_reg[i] <= start || !more_reg[i] ? steps[i] != 0 : left_reg[i] != 1;
      end
    end
  end
endmodule

`default_nettype wire
