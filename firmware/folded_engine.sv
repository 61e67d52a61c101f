`default_nettype none

// The folded engine: runs a fixed-point network that is loaded at run time, and can judge its residuals.
// The defaults hold DepthViT, and fit a Zynq-7020. Ports and image format: docs/firmware.md.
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
    parameter int CHANNELS      = 7168,   // live channels among them
    parameter int MULTIPLIER_BITS = 25    // the wider input of the part's multipliers: 25, or 18 for an ECP5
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
  function automatic bit is_depth(input int depth);
    is_depth = depth >= 128 && depth <= 65536;
  endfunction

  if (LANES < 2 || LANES > 64 || LANES % 2 != 0) begin : bad_lanes
    $error("LANES must be even, from 2 to 64.");
  end
  if (COLUMNS < 2 || COLUMNS > 8) begin : bad_columns
    $error("COLUMNS must be 2 to 8.");
  end
  if (WEIGHT_WIDTH > 18 || COLUMNS * WEIGHT_WIDTH < 16 || COLUMNS * WEIGHT_WIDTH > 64) begin : bad_weights
    $error("WEIGHT_WIDTH must be at most 18, with 16 to 64 bits in a row of COLUMNS.");
  end
  if (!(is_depth(BANK_DEPTH) && is_depth(PROGRAM_DEPTH) && is_depth(WEIGHT_DEPTH) && is_depth(BIAS_DEPTH) &&
        is_depth(TABLE_DEPTH) && is_depth(POSITIONS) && is_depth(CHANNELS))) begin : bad_depth
    $error("Each memory must have 128 to 65,536 entries.");
  end
  if (BANK_DEPTH != 2 ** $clog2(BANK_DEPTH) || BANK_DEPTH > 32768) begin : bad_banks
    $error("BANK_DEPTH must be a power of two, up to 32,768.");
  end
  if (POSITIONS % 64 != 0 || WEIGHT_DEPTH % 64 != 0) begin : bad_multiple
    $error("POSITIONS and WEIGHT_DEPTH must be multiples of 64.");
  end
  if (MULTIPLIER_BITS != 18 && MULTIPLIER_BITS != 25) begin : bad_multipliers
    $error("MULTIPLIER_BITS must be 18 or 25.");
  end

  folded_pipeline::load_t load;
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
      .clk, .rst,
      .s_axis_load_tdata, .s_axis_load_tvalid, .s_axis_load_tready, .s_axis_load_tlast,
      .idle(stream_in_idle && stream_out_idle && !deciding), .accept, .loaded, .load_error, .load
  );

  folded_stream_in #(.LANES(LANES)) stream_in (
      .clk, .rst, .frame(frame_reg), .accept, .idle(stream_in_idle),
      .s_axis_tdata, .s_axis_tvalid, .s_axis_tready, .s_axis_tlast,
      .occupied, .in_write, .in_data, .in_address,
      .batch, .batch_ends_frame, .batch_damaged, .computed
  );

  // The next batch fills each lane as soon as its results have left, and starts when all have.
  folded_sequencer #(.PROGRAM_DEPTH(PROGRAM_DEPTH)) sequencer (
      .clk, .rst, .load, .start(batch != 0 && occupied == 0 && !computed), .done(computed),
      .operands, .results, .setup, .term_valid, .term_first, .term_last, .first_address, .second_address,
      .array_busy
  );

  folded_array #(
      .LANES(LANES),
      .COLUMNS(COLUMNS),
      .WEIGHT_WIDTH(WEIGHT_WIDTH),
      .BANK_DEPTH(BANK_DEPTH),
      .WEIGHT_DEPTH(WEIGHT_DEPTH),
      .BIAS_DEPTH(BIAS_DEPTH),
      .TABLE_DEPTH(TABLE_DEPTH),
      .MULTIPLIER_BITS(MULTIPLIER_BITS)
  ) array (
      .clk, .rst, .load,
      .operands, .results, .setup, .term_valid, .term_first, .term_last, .first_address, .second_address,
      .busy(array_busy),
      .in_write, .in_data, .in_place(frame_reg.input_place), .in_address,
      .out_lane, .out_address_a, .out_address_b, .out_data_a, .out_data_b
  );

  folded_stream_out #(.LANES(LANES)) stream_out (
      .clk, .rst, .frame(frame_reg), .hold(deciding), .idle(stream_out_idle),
      .computed, .batch, .batch_ends_frame, .batch_damaged, .occupied,
      .out_lane, .out_address_a, .out_address_b, .out_data_a, .out_data_b,
      .tap_valid, .tap_value, .tap_original, .tap_last, .tap_damaged,
      .m_axis_tdata, .m_axis_tvalid, .m_axis_tready, .m_axis_tlast, .m_axis_tuser
  );

  folded_decision #(.POSITIONS(POSITIONS), .CHANNELS(CHANNELS), .MULTIPLIER_BITS(MULTIPLIER_BITS)) decision (
      .clk, .rst, .load, .busy(deciding),
      .valid(tap_valid), .value(tap_value[folded::WORD_WIDTH-1:0]), .original(tap_original),
      .last(tap_last), .damaged(tap_damaged),
      .m_axis_verdict_tdata, .m_axis_verdict_tvalid, .m_axis_verdict_tready
  );

`ifndef SYNTHESIS
  always_ff @(posedge clk) if (!rst) no_result_passes_a_busy_decision: assert (!(tap_valid && deciding));
`endif

  wire unused = &{1'b0, tap_value};
endmodule

`default_nettype wire
