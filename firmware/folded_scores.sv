`default_nettype none

// Each live channel's Z: |sum of its residuals over the window so far - expected sum| * gain.
module folded_scores #(
    parameter int POSITIONS       = 32768,  // results in a frame; a multiple of 64
    parameter int CHANNELS        = 7168,   // live channels among them
    parameter int MULTIPLIER_BITS = 25      // as for folded_product
) (
    input  wire                          clk,
    input  wire                          rst,
    input  wire folded_pipeline::load_t  load,
    input  wire [4:0]                    output_scale,
    input  wire [4:0]                    original_scale,
    input  wire                          first_frame,  // of a window

    input  wire                          valid,
    input  wire folded::word_t           value,
    input  wire folded::word_t           original,
    input  wire                          last,

    output wire                          score_valid,
    output folded_pipeline::score_t      score,
    output wire                          score_last  // the frame ends, whether or not on a live channel
);
  localparam int WIDTH = folded::ERROR_WIDTH;
  localparam int GAIN_WIDTH = folded::GAIN_WIDTH;
  localparam int CHANNEL_WIDTH = $bits(folded::channel_t);

  // Stages, counted from `valid`. Each is named for what is ready in it.
  localparam int AT_RESIDUAL = folded_pipeline::SHIFT_CYCLES + 1;
  localparam int AT_MASK_WORD = folded_pipeline::RAM_CYCLES;
  localparam int AT_MASK_BYTE = AT_MASK_WORD + 1;
  localparam int AT_CHANNEL = AT_MASK_BYTE + 1;
  localparam int AT_STATISTICS = AT_CHANNEL + folded_pipeline::DEEP_RAM_CYCLES;
  localparam int AT_TOTAL = AT_STATISTICS + 1;
  localparam int AT_DEVIATION = AT_TOTAL + 1;
  localparam int AT_MAGNITUDE = AT_DEVIATION + 1;
  localparam int AT_Z = AT_MAGNITUDE + folded_pipeline::PRODUCT_CYCLES;

  logic [AT_MASK_BYTE:1] valid_reg;
  logic [AT_Z:AT_CHANNEL] live_reg;
  logic [AT_Z:1] last_reg;
  logic [7:0] mask_byte_reg;
  logic [2:0] mask_bit_reg;
  folded::index_t position_reg, mask_position, channel_reg, written_channel;
  folded::channel_t statistics;
  logic signed [WIDTH-1:0] aligned_value, aligned_original, residual_reg, total_reg, expected_reg;
  logic signed [WIDTH:0] deviation_reg;
  logic [WIDTH-1:0] magnitude_reg;
  wire [WIDTH-1:0] residual, earlier;
  wire [GAIN_WIDTH-1:0] gain;
  wire [7:0][7:0] mask_word;

  assign score_valid = live_reg[AT_Z];
  assign score_last = last_reg[AT_Z];

  folded_ram #(.WIDTH(64), .DEPTH(POSITIONS / 64), .IN_LUTS(1'b1)) mask_ram (
      .clk, .write(load.section == folded::MASK), .write_address(load.address), .write_data(load.data),
      .read(valid), .read_address(position_reg >> 6), .read_data(mask_word)
  );
  folded_deep_ram #(.WIDTH(CHANNEL_WIDTH), .DEPTH(CHANNELS), .SEGMENT(1024)) statistics_ram (
      .clk, .write(load.section == folded::CHANNELS), .write_address(load.address),
      .write_data(load.data[CHANNEL_WIDTH-1:0]),
      .read(live_reg[AT_CHANNEL]), .read_address(channel_reg), .read_data(statistics)
  );
  folded_deep_ram #(.WIDTH(WIDTH), .DEPTH(CHANNELS), .SEGMENT(1024), .IN_LUTS(1'b1)) sum_ram (
      .clk, .write(live_reg[AT_TOTAL]), .write_address(written_channel), .write_data(total_reg),
      .read(live_reg[AT_CHANNEL]), .read_address(channel_reg), .read_data(earlier)
  );

  folded_shift #(.WIDTH(WIDTH)) align_value (
      .clk, .enable(1'b1), .amount(6'(output_scale)), .value(WIDTH'(value)), .shifted(aligned_value)
  );
  folded_shift #(.WIDTH(WIDTH)) align_original (
      .clk, .enable(1'b1), .amount(6'(original_scale)), .value(WIDTH'(original)), .shifted(aligned_original)
  );
  folded_product #(
      .FACTOR_WIDTH(GAIN_WIDTH + 1), .WIDTH(WIDTH + GAIN_WIDTH), .MULTIPLIER_BITS(MULTIPLIER_BITS)
  ) multiplier (
      .clk, .enable(1'b1), .operand({1'b0, magnitude_reg}), .factor({1'b0, gain}), .product(score.z)
  );

  folded_delay #(.WIDTH(16), .CYCLES(AT_MASK_WORD)) to_mask (.clk, .d(position_reg), .q(mask_position));
  folded_delay #(.WIDTH(16), .CYCLES(AT_Z - AT_MASK_WORD)) to_z (.clk, .d(mask_position), .q(score.position));
  folded_delay #(.WIDTH(16), .CYCLES(AT_TOTAL - AT_CHANNEL)) channels (
      .clk, .d(channel_reg), .q(written_channel)
  );
  folded_delay #(.WIDTH(WIDTH), .CYCLES(AT_STATISTICS - AT_RESIDUAL)) residuals (
      .clk, .d(residual_reg), .q(residual)
  );
  folded_delay #(.WIDTH(GAIN_WIDTH), .CYCLES(AT_MAGNITUDE - AT_STATISTICS)) gains (
      .clk, .d(statistics.gain), .q(gain)
  );
  folded_delay #(.WIDTH(1), .CYCLES(AT_Z - AT_DEVIATION)) signs (
      .clk, .d(deviation_reg[WIDTH]), .q(score.negative)
  );
  folded_delay #(.WIDTH(folded::LEVEL_WIDTH + folded::BOX_WIDTH), .CYCLES(AT_Z - AT_STATISTICS)) limits (
      .clk, .d({statistics.threshold, statistics.box}), .q({score.threshold, score.box})
  );

  always_ff @(posedge clk) begin
    valid_reg <= {valid_reg[AT_MASK_BYTE-1:1], valid};
    {mask_byte_reg, mask_bit_reg} <= {mask_word[mask_position[5:3]], mask_position[2:0]};
    live_reg <= {live_reg[AT_Z-1:AT_CHANNEL], valid_reg[AT_MASK_BYTE] && mask_byte_reg[mask_bit_reg]};
    last_reg <= {last_reg[AT_Z-1:1], valid && last};
    if (valid) position_reg <= last ? '0 : position_reg + 1'b1;
    if (last_reg[AT_CHANNEL]) channel_reg <= '0;
    else if (live_reg[AT_CHANNEL]) channel_reg <= channel_reg + 1'b1;

    residual_reg <= aligned_value - aligned_original;
    total_reg <= first_frame ? residual : earlier + residual;
    expected_reg <= statistics.expected;
    deviation_reg <= (WIDTH + 1)'(total_reg) - (WIDTH + 1)'(expected_reg);
    magnitude_reg <= WIDTH'(deviation_reg[WIDTH] ? -deviation_reg : deviation_reg);

    if (rst) {valid_reg, live_reg, last_reg, position_reg, channel_reg} <= '0;
  end
endmodule

`default_nettype wire
