// What the proofs share. A proof's inputs are free: they take every value in every cycle.

// Reset in the first cycle, and whenever `wanted`. Nothing else has a known first value.
module formal_reset (
    input  wire clk,
    input  wire wanted,
    output wire rst
);
  logic started = 1'b0;
  always_ff @(posedge clk) started <= 1'b1;
  assign rst = !started || wanted;
endmodule

// A word that is offered stays offered, unchanged, until it is taken.
module formal_steady #(
    parameter int WIDTH = 1
) (
    input wire clk, rst, valid, ready,
    input wire [WIDTH-1:0] data
);
  logic stalled;
  logic [WIDTH-1:0] offered;
  always_ff @(posedge clk) begin
    {stalled, offered} <= {!rst && valid && !ready, data};
    if (!rst && stalled) a_stalled_word_stays: assert (valid && data == offered);
  end
endmodule

// Words leave once each, unchanged and in order. `pick` chooses the word to follow, so all are followed.
module formal_order #(
    parameter int WIDTH      = 1,
    parameter int COUNT_BITS = 5,  // to count the words inside
    parameter int PATIENCE   = 2   // the most cycles for which words are inside and none is offered
) (
    input wire clk, rst, pick,
    input wire entering,
    input wire waiting,  // for more input, which excuses silence
    input wire [WIDTH-1:0] in_data,
    input wire valid, ready,
    input wire [WIDTH-1:0] data
);
  logic [COUNT_BITS-1:0] held, ahead;
  logic [3:0] silent;
  logic following;
  logic [WIDTH-1:0] followed;
  wire leaving = valid && ready;

  always_ff @(posedge clk) begin
    held <= held + COUNT_BITS'(entering) - COUNT_BITS'(leaving);
    silent <= held != 0 && !valid && !waiting ? silent + 1'b1 : '0;
    if (!following) begin
      {following, followed, ahead} <= {entering && pick, in_data, held - COUNT_BITS'(leaving)};
    end else if (leaving) begin
      {following, ahead} <= {ahead != 0, ahead - 1'b1};
    end
    if (rst) begin
      {held, silent, following} <= '0;
    end else begin
      no_word_is_repeated: assert (!valid || held != 0);
      no_word_is_dropped: assert (silent <= 4'(PATIENCE) && !(&held));
      no_word_is_changed: assert (!(following && ahead == 0 && valid) || data == followed);
    end
  end
endmodule
