`default_nettype none

// Reads a batch's results from the lanes. A read starts only if the FIFO will have room for it, so
// back-pressure never stalls a pipeline.
module folded_stream_out #(
    parameter int LANES     = 12,  // events in a full batch
    parameter int FIFO_BITS = 4    // log2 of the results that can wait
) (
    input  wire                      clk,
    input  wire                      rst,
    input  wire folded::frame_t      frame,
    input  wire                      hold,  // start no read
    output wire                      idle,  // every result has passed the tap

    input  wire                      computed,
    input  wire [LANES-1:0]          batch,
    input  wire                      batch_ends_frame,
    input  wire                      batch_damaged,
    output logic [LANES-1:0]         occupied,

    output logic [$clog2(LANES)-1:0] out_lane,
    output folded::index_t           out_address_a,
    output folded::index_t           out_address_b,
    input  wire folded::word_t       out_data_a,
    input  wire folded::word_t       out_data_b,

    // Each result beside the input that it reconstructs, for the decision.
    output wire                      tap_valid,
    output folded::value_t           tap_value,
    output folded::word_t            tap_original,
    output wire                      tap_last,
    output wire                      tap_damaged,

    output wire [31:0]               m_axis_tdata,
    output wire                      m_axis_tvalid,
    input  wire                      m_axis_tready,
    output wire                      m_axis_tlast,
    output wire                      m_axis_tuser
);
  localparam int PORT_WIDTH = folded::PORT_WIDTH;
  localparam int TAP = folded_pipeline::READOUT_CYCLES + 1;  // cycles from a read to the tap

  folded::index_t left_reg;
  logic ends_frame_reg, damaged_reg;
  logic [TAP:1] valid_reg;
  wire has_room;

  wire read = occupied != 0 && !hold && has_room;
  wire event_ends = left_reg == 1;
  wire last = event_ends && ends_frame_reg && (occupied & (occupied << 1)) == 0;

  assign tap_valid = valid_reg[TAP];
  assign idle = occupied == 0 && valid_reg == 0;

  folded_delay #(.WIDTH(2), .CYCLES(TAP)) marks (
      .clk, .d({last, last && damaged_reg}), .q({tap_last, tap_damaged})
  );
  stream_fifo #(.WIDTH(PORT_WIDTH + 2), .DEPTH_BITS(FIFO_BITS)) fifo (
      .clk, .rst, .has_room, .reserve(read), .push(tap_valid), .push_data({tap_damaged, tap_last, tap_value}),
      .m_valid(m_axis_tvalid), .m_ready(m_axis_tready), .m_data({m_axis_tuser, m_axis_tlast, m_axis_tdata})
  );

  always_ff @(posedge clk) begin
    if (computed || (read && event_ends)) begin
      left_reg <= frame.output_size;
      out_address_a <= frame.output_base;
      out_address_b <= frame.output_place == folded::BANK_A ? frame.original_base : frame.output_base;
      out_lane <= computed ? '0 : out_lane + 1'b1;
      occupied <= computed ? batch : occupied & (occupied << 1);
    end else if (read) begin
      left_reg <= left_reg - 1'b1;
      out_address_a <= out_address_a + 1'b1;
      out_address_b <= out_address_b + 1'b1;
    end
    if (computed) {ends_frame_reg, damaged_reg} <= {batch_ends_frame, batch_damaged};

    valid_reg <= {valid_reg[TAP-1:1], read};
    tap_original <= out_data_b;
    case (frame.output_place)
      folded::WIDE: tap_value <= PORT_WIDTH'({out_data_b, out_data_a});
      folded::BANK_A: tap_value <= PORT_WIDTH'(out_data_a);
      default: tap_value <= PORT_WIDTH'(out_data_b);
    endcase

    if (rst) begin
      occupied <= '0;
      valid_reg <= '0;
    end
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk) if (!rst) a_batch_finds_the_lanes_empty: assert (!computed || occupied == 0);
`endif

  wire unused = &{1'b0, frame};
endmodule

`default_nettype wire
