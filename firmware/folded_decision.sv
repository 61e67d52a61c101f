`default_nettype none

// Every T frames, a verdict: the gap test, Z1 - Z2 > G0 * Z1, and the channels' and boxes' thresholds.
// A damaged frame ends its window at once, with a verdict that says so and raises no flag.
module folded_decision #(
    parameter int POSITIONS       = 32768,  // results in a frame; a multiple of 64
    parameter int CHANNELS        = 7168,   // live channels among them
    parameter int MULTIPLIER_BITS = 25      // as for folded_product
) (
    input  wire                          clk,
    input  wire                          rst,
    input  wire folded_pipeline::load_t  load,
    output wire                          busy,  // send no value: the last frame or its verdict is still here

    input  wire                          valid,
    input  wire folded::word_t           value,
    input  wire folded::word_t           original,
    input  wire                          last,
    input  wire                          damaged,

    output folded::verdict_t             m_axis_verdict_tdata,
    output wire                          m_axis_verdict_tvalid,
    input  wire                          m_axis_verdict_tready
);
  localparam int Z_WIDTH = folded::ERROR_WIDTH + folded::GAIN_WIDTH;
  localparam int GAP_WIDTH = folded::GAP_WIDTH;

  typedef enum logic [2:0] {COLLECT, FINISH, PREPARE, MULTIPLY, COMPARE, OFFER, CLEAR} state_t;

  state_t state_reg;
  folded::window_t window_reg;
  folded::index_t frame_reg, position;
  folded_pipeline::score_t score;
  logic judging_reg, first_frame_reg, last_frame_reg, damaged_reg, clear_reg;
  logic [Z_WIDTH-1:0] gap_reg, threshold_reg;
  logic [GAP_WIDTH-1:0] factor_reg;
  logic [$clog2(GAP_WIDTH)-1:0] bit_reg;
  wire [Z_WIDTH-1:0] largest, second;
  wire [folded::BOX_WIDTH-1:0] faulty_boxes, worst_box;
  wire score_valid, score_last, settled, scanning, channel_flag;

  wire wanted = valid && judging_reg;
  wire window_ends = damaged_reg || last_frame_reg;
  wire [Z_WIDTH-1:0] addend = factor_reg[0] ? largest : '0;

  assign busy = state_reg != COLLECT;
  assign m_axis_verdict_tvalid = state_reg == OFFER;

  folded_scores #(.POSITIONS(POSITIONS), .CHANNELS(CHANNELS), .MULTIPLIER_BITS(MULTIPLIER_BITS)) scores (
      .clk, .rst, .load,
      .output_scale(window_reg.output_scale),
      .original_scale(window_reg.original_scale),
      .first_frame(first_frame_reg),
      .valid(wanted), .value, .original, .last,
      .score_valid, .score, .score_last
  );
  folded_top_two #(.WIDTH(Z_WIDTH)) top_two (
      .clk, .clear(clear_reg), .valid(score_valid), .z(score.z), .z_position(score.position),
      .largest, .second, .position
  );
  folded_thresholds thresholds (
      .clk, .rst, .load, .level_shift(window_reg.level_shift), .boxes(window_reg.boxes),
      .valid(score_valid && last_frame_reg && window_reg.thresholded), .score, .last(score_last), .settled,
      .scan(state_reg == PREPARE && window_ends), .scanning, .clear(clear_reg),
      .channel_flag, .faulty_boxes, .worst_box
  );

  always_ff @(posedge clk) begin
    judging_reg <= window_reg.frames != 0;
    first_frame_reg <= frame_reg == 1;
    last_frame_reg <= frame_reg == window_reg.frames;
    clear_reg <= state_reg == CLEAR;

    case (state_reg)
      COLLECT: begin
        damaged_reg <= damaged;
        if (wanted && last) state_reg <= FINISH;
      end
      FINISH: if (settled) state_reg <= PREPARE;
      PREPARE: begin
        gap_reg <= largest - second;
        {threshold_reg, bit_reg} <= '0;
        factor_reg <= window_reg.gap;
        frame_reg <= window_ends ? 16'd1 : frame_reg + 1'b1;
        state_reg <= window_ends ? MULTIPLY : CLEAR;
      end
      // floor(G0 * Z1), a bit a cycle. The gap is whole, so the floor does not change the test.
      MULTIPLY: begin
        threshold_reg <= Z_WIDTH'(({1'b0, threshold_reg} + {1'b0, addend}) >> 1);
        factor_reg <= factor_reg >> 1;
        bit_reg <= bit_reg + 1'b1;
        if (&bit_reg) state_reg <= COMPARE;
      end
      COMPARE: begin
        m_axis_verdict_tdata <= '{
            second: 48'(second),
            largest: 48'(largest),
            faulty_boxes: damaged_reg ? '0 : faulty_boxes,
            box: damaged_reg ? '0 : worst_box,
            box_flag: faulty_boxes != 0 && !damaged_reg,
            channel_flag: channel_flag && !damaged_reg,
            damaged: damaged_reg,
            flag: gap_reg > threshold_reg && !damaged_reg,
            position: position
        };
        if (!scanning) state_reg <= OFFER;
      end
      OFFER: if (m_axis_verdict_tready) state_reg <= CLEAR;
      default: state_reg <= COLLECT;
    endcase

    // A new image starts a new window.
    if (load.section == folded::WINDOW) begin
      window_reg <= load.data[$bits(folded::window_t)-1:0];
      frame_reg <= 16'd1;
    end
    if (rst) state_reg <= CLEAR;
  end
endmodule

`default_nettype wire
