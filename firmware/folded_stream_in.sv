`default_nettype none

// Deals a frame's events to the lanes, a batch at a time. A short frame is filled up with zeros, and a long
// one is cut, so that every frame gives one whole frame of results. Either is marked as damaged.
module folded_stream_in #(
    parameter int LANES = 12  // events in a full batch
) (
    input  wire                      clk,
    input  wire                      rst,
    input  wire folded::frame_t      frame,
    input  wire                      accept,  // a new frame may begin
    output wire                      idle,   // between frames, with no batch waiting

    input  wire [31:0]               s_axis_tdata,
    input  wire                      s_axis_tvalid,
    output wire                      s_axis_tready,
    input  wire                      s_axis_tlast,

    input  wire [LANES-1:0]          occupied,  // lanes whose results have not left yet
    output logic [LANES-1:0]         in_write,
    output folded::value_t           in_data,
    output folded::index_t           in_address,

    output logic [LANES-1:0]         batch,  // the lanes of a finished batch, until `computed`
    output logic                     batch_ends_frame,
    output logic                     batch_damaged,
    input  wire                      computed
);
  typedef enum logic [1:0] {BETWEEN, RECEIVE, PAD, DISCARD} state_t;

  state_t state_reg;
  logic [LANES-1:0] lane_reg;  // one-hot
  folded::index_t value_reg, event_reg;  // counted from 0
  // A frame's sizes less 2, and whether each counter is at its end: known a cycle early, since tready waits.
  folded::index_t values_but_two_reg, events_but_two_reg;
  logic last_value_reg, last_event_reg;

  wire room = batch == 0 && (lane_reg & occupied) == 0;
  wire receiving = state_reg == RECEIVE || (state_reg == BETWEEN && accept);
  wire padding = state_reg == PAD;
  wire store = room && (padding || (receiving && s_axis_tvalid));
  wire event_ends = last_value_reg;
  wire frame_ends = event_ends && last_event_reg;

  assign s_axis_tready = state_reg == DISCARD || (receiving && room);
  assign idle = state_reg == BETWEEN && batch == 0;

  always_ff @(posedge clk) begin
    in_write <= store ? lane_reg : '0;
    in_data <= padding ? '0 : s_axis_tdata;
    in_address <= frame.input_base + value_reg;
    values_but_two_reg <= frame.input_size - 16'd2;
    events_but_two_reg <= frame.events - 16'd2;
    // Between frames an image may change the sizes.
    if (state_reg == BETWEEN) {last_value_reg, last_event_reg} <= {frame.input_size == 1, frame.events == 1};

    if (computed) batch <= '0;
    if (state_reg == DISCARD && s_axis_tvalid && s_axis_tlast) state_reg <= BETWEEN;

    if (store) begin
      if (frame_ends) state_reg <= padding || s_axis_tlast ? BETWEEN : DISCARD;
      else state_reg <= padding || s_axis_tlast ? PAD : RECEIVE;

      value_reg <= event_ends ? '0 : value_reg + 1'b1;
      last_value_reg <= event_ends ? frame.input_size == 1 : value_reg == values_but_two_reg;
      if (event_ends) begin
        event_reg <= frame_ends ? '0 : event_reg + 1'b1;
        last_event_reg <= frame_ends ? frame.events == 1 : event_reg == events_but_two_reg;
        lane_reg <= lane_reg << 1;
        if (frame_ends || lane_reg[LANES-1]) begin
          lane_reg <= LANES'(1);
          batch <= lane_reg | (lane_reg - 1'b1);
          batch_ends_frame <= frame_ends;
          batch_damaged <= frame_ends && (padding || !s_axis_tlast);
        end
      end
    end

    if (rst) begin
      state_reg <= BETWEEN;
      lane_reg <= LANES'(1);
      {value_reg, event_reg, batch} <= '0;
    end
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk) if (!rst) one_lane_is_filled: assert (lane_reg != 0 && (lane_reg & (lane_reg - 1'b1)) == 0);
`endif

  wire unused = &{1'b0, frame};
endmodule

`default_nettype wire
