// The end of a pipeline that cannot stall. A word's place is reserved before it enters the pipeline, so
// there is room for it when it arrives, however long the output waits.

`default_nettype none

module stream_fifo #(
    parameter int WIDTH      = 34,  // bits in a word
    parameter int DEPTH_BITS = 4    // log2 of the places; more places than cycles of latency give full speed
) (
    input  wire              clk,
    input  wire              rst,
    output wire              has_room,
    input  wire              reserve,  // only if has_room
    input  wire              push,     // once for each reservation
    input  wire  [WIDTH-1:0] push_data,

    output logic             m_valid,
    input  wire              m_ready,
    output logic [WIDTH-1:0] m_data
);
  if (DEPTH_BITS < 1) begin : bad_depth
    $error("DEPTH_BITS must be at least 1.");
  end

  logic [WIDTH-1:0] words[2**DEPTH_BITS];
  logic [DEPTH_BITS:0] head_reg, tail_reg, reserved_reg;

  wire pop = head_reg != tail_reg && (!m_valid || m_ready);

  assign has_room = !reserved_reg[DEPTH_BITS];

  always_ff @(posedge clk) begin
    if (push) begin
      words[tail_reg[DEPTH_BITS-1:0]] <= push_data;
      tail_reg <= tail_reg + 1'b1;
    end
    if (pop) begin
      m_data <= words[head_reg[DEPTH_BITS-1:0]];
      head_reg <= head_reg + 1'b1;
    end
    m_valid <= pop || (m_valid && !m_ready);
    if (reserve != pop) reserved_reg <= reserve ? reserved_reg + 1'b1 : reserved_reg - 1'b1;

    if (rst) {head_reg, tail_reg, reserved_reg, m_valid} <= '0;
  end

`ifndef SYNTHESIS
  wire [DEPTH_BITS:0] stored = tail_reg - head_reg;
  always_ff @(posedge clk) begin
    if (!rst) begin
      a_reservation_finds_room: assert (!reserve || has_room);
      a_word_has_a_reservation: assert (!push || stored < reserved_reg);
    end
  end
`endif
endmodule

`default_nettype wire
