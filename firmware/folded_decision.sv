`default_nettype none

// Every T frames: the two largest Z, where the largest lies, and whether Z1 - Z2 > G0 * Z1.
// A damaged frame ends its window at once, with a verdict that says so and raises no flag.
module folded_decision #(
    parameter int POSITIONS = 32768,  // results in a frame; a multiple of 64
    parameter int CHANNELS  = 7168    // live channels among them
) (
    input  wire                  clk,
    input  wire                  rst,
    input  wire folded::load_t   load,
    output wire                  busy,  // send no value: the last frame or its verdict is still here

    input  wire                  valid,
    input  wire folded::word_t   value,
    input  wire folded::word_t   original,
    input  wire                  last,
    input  wire                  damaged,

    output wire [127:0]          m_axis_verdict_tdata,
    output wire                  m_axis_verdict_tvalid,
    input  wire                  m_axis_verdict_tready
);
  localparam int Z_WIDTH = folded::ERROR_WIDTH + folded::GAIN_WIDTH;
  localparam int GAP_WIDTH = folded::GAP_WIDTH;

  typedef enum logic [2:0] {COLLECT, FINISH, PREPARE, MULTIPLY, COMPARE, OFFER, CLEAR} state_t;

  state_t state_reg;
  folded::window_t window_reg;
  folded::index_t frame_reg, z_position, position_reg;
  logic damaged_reg, flag_reg;
  logic [Z_WIDTH-1:0] largest_reg, second_reg, gap_reg, threshold_reg;
  logic [$clog2(GAP_WIDTH)-1:0] bit_reg;
  wire [Z_WIDTH-1:0] z;
  wire z_valid, z_last;

  wire wanted = valid && window_reg.frames != 0;
  wire [Z_WIDTH-1:0] addend = window_reg.gap[bit_reg] ? largest_reg : '0;

  assign busy = state_reg != COLLECT;
  assign m_axis_verdict_tvalid = state_reg == OFFER;
  assign m_axis_verdict_tdata = {48'(second_reg), 48'(largest_reg), 14'b0, damaged_reg, flag_reg, position_reg};

  folded_scores #(
      .POSITIONS(POSITIONS),
      .CHANNELS(CHANNELS)
  ) scores (
      .clk, .rst, .load,
      .output_scale(window_reg.output_scale),
      .original_scale(window_reg.original_scale),
      .first_frame(frame_reg == 1),
      .valid(wanted), .value, .original, .last,
      .z_valid, .z, .z_position, .z_last
  );

  always_ff @(posedge clk) begin
    // Ties go to the first channel.
    if (z_valid && z > largest_reg) {largest_reg, second_reg, position_reg} <= {z, largest_reg, z_position};
    else if (z_valid && z > second_reg) second_reg <= z;

    case (state_reg)
      COLLECT: begin
        damaged_reg <= damaged;
        if (wanted && last) state_reg <= FINISH;
      end
      FINISH: if (z_last) state_reg <= PREPARE;
      PREPARE: begin
        gap_reg <= largest_reg - second_reg;
        {threshold_reg, bit_reg} <= '0;
        if (damaged_reg || frame_reg == window_reg.frames) begin
          frame_reg <= 16'd1;
          state_reg <= MULTIPLY;
        end else begin
          frame_reg <= frame_reg + 1'b1;
          state_reg <= CLEAR;
        end
      end
      // floor(G0 * Z1), a bit a cycle. The gap is whole, so the floor does not change the test.
      MULTIPLY: begin
        threshold_reg <= Z_WIDTH'(({1'b0, threshold_reg} + {1'b0, addend}) >> 1);
        bit_reg <= bit_reg + 1'b1;
        if (&bit_reg) state_reg <= COMPARE;
      end
      COMPARE: begin
        flag_reg <= gap_reg > threshold_reg && !damaged_reg;
        state_reg <= OFFER;
      end
      OFFER: if (m_axis_verdict_tready) state_reg <= CLEAR;
      default: begin
        {largest_reg, second_reg, position_reg} <= '0;
        state_reg <= COLLECT;
      end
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
