`default_nettype none

// The folded engine: runs a fixed-point network that is loaded at run time, and can judge its residuals.
// The defaults hold DepthViT, and fit a Zynq-7020. Ports and image format: docs/folded-engine.md.
module folded_engine #(
    parameter int LANES         = 12,     // events computed side by side; even
    parameter int COLUMNS       = 8,      // multipliers in a lane: 2 to 8
    parameter int WEIGHT_WIDTH  = 8,      // bits in a weight: at most 18, and 16 to 64 in a row of COLUMNS
    parameter int BANK_DEPTH    = 2048,   // words in each of a lane's two banks; a power of two
    parameter int PROGRAM_DEPTH = 1536,   // 64-bit words of program, 7 to an instruction
    parameter int WEIGHT_DEPTH  = 43008,  // rows of COLUMNS weights
    parameter int BIAS_DEPTH    = 8192,   // biases
    parameter int TABLE_DEPTH   = 2048,   // entries of all tables together
    parameter int POSITIONS     = 32768,  // results in a monitored frame; a multiple of 64
    parameter int CHANNELS      = 7168    // live channels among them
) (
    input  wire         clk,
    input  wire         rst,  // synchronous; forgets the image

    input  wire [63:0]  s_axis_load_tdata,
    input  wire         s_axis_load_tvalid,
    output wire         s_axis_load_tready,
    input  wire         s_axis_load_tlast,
    output wire         loaded,
    output wire         load_error,

    input  wire [31:0]  s_axis_tdata,
    input  wire         s_axis_tvalid,
    output wire         s_axis_tready,
    input  wire         s_axis_tlast,

    output wire [31:0]  m_axis_tdata,
    output wire         m_axis_tvalid,
    input  wire         m_axis_tready,
    output wire         m_axis_tlast,
    output wire         m_axis_tuser,  // with tlast: the input frame was short or long

    output wire [127:0] m_axis_verdict_tdata,
    output wire         m_axis_verdict_tvalid,
    input  wire         m_axis_verdict_tready
);
  folded::load_t load;
  folded::frame_t frame_reg;
  folded::operands_t operands;
  folded::results_t results;
  folded::index_t first_address, second_address, in_address, out_address_a, out_address_b;
  folded::value_t in_data, tap_value;
  folded::word_t out_data_a, out_data_b, tap_original;
  wire [LANES-1:0] in_write, batch, occupied;
  wire [$clog2(LANES)-1:0] out_lane;
  wire accept, stream_in_idle, stream_out_idle, array_busy, deciding, computed, batch_ends_frame, batch_damaged;
  wire setup, term_valid, term_first, term_last, tap_valid, tap_last, tap_damaged;

  always_ff @(posedge clk) begin
    if (load.section == folded::FRAME) frame_reg <= {frame_reg[$bits(folded::frame_t)-65:0], load.data};
  end

  folded_loader #(
      .SHAPE({8'($clog2(BANK_DEPTH)), 8'(WEIGHT_WIDTH), 8'(COLUMNS)}),
      .PROGRAM_DEPTH(PROGRAM_DEPTH),
      .WEIGHT_DEPTH(WEIGHT_DEPTH),
      .BIAS_DEPTH(BIAS_DEPTH),
      .TABLE_DEPTH(TABLE_DEPTH),
      .POSITIONS(POSITIONS),
      .CHANNELS(CHANNELS)
  ) loader (
      .idle(stream_in_idle && stream_out_idle && !deciding),
      .*
  );

  folded_stream_in #(.LANES(LANES)) stream_in (.frame(frame_reg), .idle(stream_in_idle), .*);

  // The next batch fills each lane as soon as its results have left, and starts when all have.
  folded_sequencer #(.PROGRAM_DEPTH(PROGRAM_DEPTH)) sequencer (
      .start(batch != 0 && occupied == 0 && !computed),
      .done(computed),
      .*
  );

  folded_array #(
      .LANES(LANES),
      .COLUMNS(COLUMNS),
      .WEIGHT_WIDTH(WEIGHT_WIDTH),
      .BANK_DEPTH(BANK_DEPTH),
      .WEIGHT_DEPTH(WEIGHT_DEPTH),
      .BIAS_DEPTH(BIAS_DEPTH),
      .TABLE_DEPTH(TABLE_DEPTH)
  ) array (
      .busy(array_busy),
      .in_place(frame_reg.input_place),
      .*
  );

  folded_stream_out #(.LANES(LANES)) stream_out (
      .frame(frame_reg), .hold(deciding), .idle(stream_out_idle), .*
  );

  folded_decision #(
      .POSITIONS(POSITIONS),
      .CHANNELS(CHANNELS)
  ) decision (
      .busy(deciding),
      .valid(tap_valid),
      .value(tap_value[folded::WORD_WIDTH-1:0]),
      .original(tap_original),
      .last(tap_last),
      .damaged(tap_damaged),
      .*
  );

  wire unused = &{1'b0, tap_value};
endmodule

`default_nettype wire
