// Puts a pipeline that cannot stall between two streams of words with back-pressure. An event and a result
// each fill whole words, the lowest first. `last` passes from an event's last word to its result's.
//
// `last` inside an event ends it there, filled up with zeros, and sets `damaged` until the next reset.

`timescale 1ns / 1ps
`default_nettype none

module stream_adapter #(
    parameter int WORD_BITS   = 32,  // of both streams
    parameter int INPUT_BITS  = 64,  // in an event
    parameter int OUTPUT_BITS = 64,  // in a result
    parameter int LATENCY     = 1,   // of the pipeline, in cycles
    parameter int FIFO_BITS   = $clog2(LATENCY + 4)  // log2 of the results that can wait
) (
    input  wire                   clk,
    input  wire                   rst,

    input  wire                   s_valid,
    output wire                   s_ready,
    input  wire [WORD_BITS-1:0]   s_data,
    input  wire                   s_last,
    output logic                  damaged,

    output logic                  event_valid,
    output wire [INPUT_BITS-1:0]  event_data,
    input  wire                   result_valid,
    input  wire [OUTPUT_BITS-1:0] result_data,

    output wire                   m_valid,
    input  wire                   m_ready,
    output wire [WORD_BITS-1:0]   m_data,
    output wire                   m_last
);
  if (LATENCY < 1 || WORD_BITS < 1) begin : bad_size
    $error("LATENCY and WORD_BITS must be at least 1.");
  end

  localparam int IN_WORDS = (INPUT_BITS + WORD_BITS - 1) / WORD_BITS;
  localparam int OUT_WORDS = (OUTPUT_BITS + WORD_BITS - 1) / WORD_BITS;
  localparam int IN_COUNT = $clog2(IN_WORDS + 1), OUT_COUNT = $clog2(OUT_WORDS + 1);

  logic [IN_WORDS*WORD_BITS-1:0] event_reg;
  logic [IN_COUNT-1:0] taken_reg;
  logic [OUT_COUNT-1:0] sent_reg;
  logic [LATENCY:0] last_reg;
  logic padding_reg, running_reg;
  wire [OUTPUT_BITS-1:0] result;
  wire has_room, result_last;

  wire shift = has_room && (padding_reg || (s_valid && running_reg));
  wire event_ends = taken_reg == IN_COUNT'(IN_WORDS - 1);
  wire result_ends = sent_reg == OUT_COUNT'(OUT_WORDS - 1);
  wire [WORD_BITS-1:0] word = padding_reg ? '0 : s_data;
  wire [OUT_WORDS*WORD_BITS-1:0] words = (OUT_WORDS * WORD_BITS)'(result);

  assign s_ready = has_room && running_reg && !padding_reg;
  assign event_data = event_reg[INPUT_BITS-1:0];
  assign m_data = words[sent_reg*WORD_BITS+:WORD_BITS];
  assign m_last = result_last && result_ends;

  stream_fifo #(.WIDTH(OUTPUT_BITS + 1), .DEPTH_BITS(FIFO_BITS)) fifo (
      .clk, .rst, .has_room, .reserve(shift && event_ends),
      .push(result_valid), .push_data({last_reg[LATENCY], result_data}),
      .m_valid, .m_ready(m_ready && result_ends), .m_data({result_last, result})
  );

  always_ff @(posedge clk) begin
    running_reg <= 1'b1;
    event_valid <= shift && event_ends;
    last_reg <= {last_reg[LATENCY-1:0], s_last || padding_reg};
    if (shift) begin
      event_reg <= (IN_WORDS * WORD_BITS)'({word, event_reg} >> WORD_BITS);
      taken_reg <= event_ends ? '0 : taken_reg + 1'b1;
      padding_reg <= !event_ends && (s_last || padding_reg);
    end
    if (padding_reg) damaged <= 1'b1;
    if (m_valid && m_ready) sent_reg <= result_ends ? '0 : sent_reg + 1'b1;

    if (rst) {running_reg, event_valid, taken_reg, sent_reg, padding_reg, damaged} <= '0;
  end
endmodule

`default_nettype wire
