// Each handshake of the hand-written RTL, against any neighbour. The RTL's own assertions are proved too.

module prove_stream_valid (
    input wire clk, reset, s_valid, pick
);
  localparam int LATENCY = 5;
  wire rst, m_valid;
  logic [2:0] age;  // of the cycle that is followed, or 0
  logic followed;

  formal_reset start (.clk, .wanted(reset), .rst);
  stream_valid #(.LATENCY(LATENCY)) dut (.clk, .rst, .s_valid, .m_valid);

  always_ff @(posedge clk) begin
    if (age == 0) {age, followed} <= {3'(pick), s_valid};
    else age <= age == LATENCY ? '0 : age + 1'b1;
    if (rst) {age, followed} <= {3'd1, 1'b0};
    else if (age == LATENCY) the_flag_comes_out_on_time: assert (m_valid == followed);
  end
endmodule

// From a read of the lanes to the engine's output.
module prove_stream_out (
    input wire clk, reset, pick, hold, finish, batch_ends_frame, batch_damaged, m_axis_tready,
    input wire [1:0] batch,
    input wire folded::frame_t frame,
    input wire folded::word_t out_data_a, out_data_b
);
  wire rst, tap_valid, tap_last, tap_damaged, m_axis_tvalid, m_axis_tlast, m_axis_tuser;
  folded::value_t tap_value;
  wire [31:0] m_axis_tdata;
  wire [1:0] occupied;
  wire [33:0] offered = {m_axis_tuser, m_axis_tlast, m_axis_tdata};

  formal_reset start (.clk, .wanted(reset), .rst);
  folded_stream_out #(.LANES(2), .FIFO_BITS(2)) dut (
      .clk, .rst, .frame, .hold, .idle(), .computed(finish && occupied == 0), .batch, .batch_ends_frame,
      .batch_damaged, .occupied, .out_lane(), .out_address_a(), .out_address_b(), .out_data_a, .out_data_b,
      .tap_valid, .tap_value, .tap_original(), .tap_last, .tap_damaged,
      .m_axis_tdata, .m_axis_tvalid, .m_axis_tready, .m_axis_tlast, .m_axis_tuser
  );
  formal_steady #(.WIDTH(34)) steady (.clk, .rst, .valid(m_axis_tvalid), .ready(m_axis_tready), .data(offered));
  // The queue treats all bits alike, so the two marks and one bit of the value stand for the word.
  formal_order #(.WIDTH(3), .COUNT_BITS(3)) order (
      .clk, .rst, .pick, .entering(tap_valid), .in_data({tap_damaged, tap_last, tap_value[31]}),
      .valid(m_axis_tvalid), .ready(m_axis_tready), .data(offered[33:31]), .waiting(1'b0)
  );
endmodule

// From the engine's input to a lane.
module prove_stream_in (
    input wire clk, reset, accept, computed, s_axis_tvalid, s_axis_tlast,
    input wire [31:0] s_axis_tdata,
    input wire [3:0] occupied,
    input wire folded::frame_t frame
);
  wire rst, s_axis_tready, batch_ends_frame, batch_damaged, idle;
  wire [3:0] in_write, batch;
  folded::value_t in_data;
  logic checked, taken, was_long, was_short;
  logic [31:0] word;
  logic [3:0] were_occupied;

  formal_reset start (.clk, .wanted(reset), .rst);
  folded_stream_in #(.LANES(4)) dut (
      .clk, .rst, .frame, .accept, .idle, .s_axis_tdata, .s_axis_tvalid, .s_axis_tready, .s_axis_tlast,
      .occupied, .in_write, .in_data, .in_address(), .batch, .batch_ends_frame, .batch_damaged, .computed
  );

  always_ff @(posedge clk) begin
    {checked, taken, word, were_occupied} <= {!rst, s_axis_tvalid && s_axis_tready, s_axis_tdata, occupied};
    {was_long, was_short} <= {dut.state_reg == 2'd3, dut.padding};
    if (!rst && checked) begin
      a_word_is_stored_as_it_came: assert (!taken || was_long || (in_write != 0 && in_data == word));
      nothing_else_is_stored: assert (in_write == 0 || taken || (was_short && in_data == 0));
      in_one_free_lane: assert ((in_write & (in_write - 1'b1)) == 0 && (in_write & were_occupied) == 0);
      only_a_damaged_frame_is_cut: assert (!was_long || batch_damaged);
    end
  end
endmodule

// From the image's stream to the memories.
module prove_loader (
    input wire clk, reset, idle, s_axis_load_tvalid, s_axis_load_tlast,
    input wire [63:0] s_axis_load_tdata
);
  localparam int CYCLES = 3;
  wire rst, s_axis_load_tready;
  folded_pipeline::load_t load;
  logic [CYCLES:1] taken;
  logic [CYCLES:1][63:0] words;
  logic checked, in_section;

  formal_reset start (.clk, .wanted(reset), .rst);
  folded_loader dut (
      .clk, .rst, .s_axis_load_tdata, .s_axis_load_tvalid, .s_axis_load_tready, .s_axis_load_tlast,
      .idle, .accept(), .loaded(), .load_error(), .load
  );

  always_ff @(posedge clk) begin
    taken <= rst ? '0 : {taken[CYCLES-1:1], s_axis_load_tvalid && s_axis_load_tready};
    words <= {words[CYCLES-1:1], s_axis_load_tdata};
    {checked, in_section} <= {!rst, dut.state_reg == 3'd3};
    if (!rst && checked) begin
      a_section_s_words_pass_once: assert ((load.section != folded::NO_SECTION) == (taken[CYCLES] && in_section));
      unchanged: assert (load.data == words[CYCLES] || !taken[CYCLES]);
    end
  end
endmodule

// From a window's end to the verdict's stream.
module prove_verdict (
    input wire clk, reset, offer, last, damaged, ready,
    input wire folded_pipeline::load_t load,
    input wire folded::word_t value, original
);
  wire rst, busy, valid;
  wire [127:0] verdict;
  logic owed;

  formal_reset start (.clk, .wanted(reset), .rst);
  folded_decision #(.POSITIONS(128), .CHANNELS(128)) dut (
      .clk, .rst, .load, .busy, .valid(offer && !busy), .value, .original, .last, .damaged,
      .m_axis_verdict_tdata(verdict), .m_axis_verdict_tvalid(valid), .m_axis_verdict_tready(ready)
  );
  formal_steady #(.WIDTH(128)) steady (.clk, .rst, .valid, .ready, .data(verdict));

  always_ff @(posedge clk) begin
    if (dut.state_reg == 3'd2 && dut.window_ends) owed <= 1'b1;
    if (rst || (valid && ready)) owed <= 1'b0;
    if (!rst) begin
      no_verdict_is_repeated: assert (!valid || owed);
      no_frame_passes_a_verdict: assert (busy || !owed);
    end
  end
endmodule

// An exported IP's streams, around a pipeline that returns each event as its result.
module prove_stream_adapter (
    input wire clk, reset, pick, s_valid, s_last, m_ready,
    input wire [1:0] s_data
);
  wire rst, s_ready, m_valid, m_last, event_valid, result_valid;
  wire [1:0] m_data;
  wire [3:0] event_data, result_data;
  logic second;  // of an event's two words

  formal_reset start (.clk, .wanted(reset), .rst);
  stream_adapter #(.WORD_BITS(2), .INPUT_BITS(4), .OUTPUT_BITS(4), .LATENCY(1), .FIFO_BITS(1)) dut (
      .clk, .rst, .s_valid, .s_ready, .s_data, .s_last(s_last && second), .m_valid, .m_ready, .m_data, .m_last,
      .event_valid, .event_data, .result_valid, .result_data, .damaged()
  );
  stream_valid #(.LATENCY(1)) flags (.clk, .rst, .s_valid(event_valid), .m_valid(result_valid));
  folded_delay #(.WIDTH(4), .CYCLES(1)) values (.clk, .d(event_data), .q(result_data));
  formal_steady #(.WIDTH(3)) steady (.clk, .rst, .valid(m_valid), .ready(m_ready), .data({m_last, m_data}));
  // Half an event waits for its other half.
  formal_order #(.WIDTH(3), .COUNT_BITS(4), .PATIENCE(4)) order (
      .clk, .rst, .pick, .entering(s_valid && s_ready), .in_data({s_last && second, s_data}),
      .valid(m_valid), .ready(m_ready), .data({m_last, m_data}), .waiting(second)
  );

  always_ff @(posedge clk) second <= !rst && (second ^ (s_valid && s_ready));
endmodule
