`default_nettype none

// Each live channel's Z: |sum of its residuals over the window so far - expected sum| * gain.
//
// Stages: 1 aligned values, 2 residual and mask word, 3 channel, 5 its sum and statistics, 6 new sum,
// 7 deviation, 8 its magnitude, 9 product, 10 Z.
module folded_scores #(
    parameter int POSITIONS = 32768,  // results in a frame; a multiple of 64
    parameter int CHANNELS  = 7168    // live channels among them
) (
    input  wire                   clk,
    input  wire                   rst,
    input  wire folded::load_t    load,
    input  wire [4:0]             output_scale,
    input  wire [4:0]             original_scale,
    input  wire                   first_frame,  // of a window

    input  wire                   valid,
    input  wire folded::word_t    value,
    input  wire folded::word_t    original,
    input  wire                   last,

    output wire                   z_valid,
    output logic [folded::ERROR_WIDTH+folded::GAIN_WIDTH-1:0] z,
    output folded::index_t        z_position,
    output wire                   z_last  // the frame ends, whether or not on a live channel
);
  localparam int WIDTH = folded::ERROR_WIDTH;
  localparam int GAIN_WIDTH = folded::GAIN_WIDTH;
  localparam int Z_WIDTH = WIDTH + GAIN_WIDTH;

  logic [2:1] valid_reg;
  logic [10:3] live_reg;
  logic [10:1] last_reg;
  folded::index_t position_reg, position_at2, channel_reg, channel_at6;
  folded::channel_t statistics;
  logic signed [WIDTH-1:0] value_reg, original_reg, residual_reg, total_reg, expected_reg;
  logic signed [WIDTH:0] deviation_reg;
  logic [WIDTH-1:0] magnitude_reg;
  logic [Z_WIDTH-1:0] product_reg;
  wire [WIDTH-1:0] residual_at5, earlier;
  wire [GAIN_WIDTH-1:0] gain_at8;
  wire [63:0] mask_word;

  assign z_valid = live_reg[10];
  assign z_last = last_reg[10];

  folded_ram #(.WIDTH(64), .DEPTH(POSITIONS / 64)) mask_ram (
      .clk, .write(load.section == folded::MASK), .write_address(load.address), .write_data(load.data),
      .read(valid), .read_address(position_reg >> 6), .read_data(mask_word)
  );
  folded_ram #(.WIDTH(Z_WIDTH), .DEPTH(CHANNELS)) statistics_ram (
      .clk, .write(load.section == folded::CHANNELS), .write_address(load.address),
      .write_data(load.data[Z_WIDTH-1:0]),
      .read(live_reg[3]), .read_address(channel_reg), .read_data(statistics)
  );
  folded_ram #(.WIDTH(WIDTH), .DEPTH(CHANNELS)) sum_ram (
      .clk, .write(live_reg[6]), .write_address(channel_at6), .write_data(total_reg),
      .read(live_reg[3]), .read_address(channel_reg), .read_data(earlier)
  );

  folded_delay #(.WIDTH(16), .CYCLES(2)) to_mask (.clk, .d(position_reg), .q(position_at2));
  folded_delay #(.WIDTH(16), .CYCLES(8)) to_z (.clk, .d(position_at2), .q(z_position));
  folded_delay #(.WIDTH(16), .CYCLES(3)) channels (.clk, .d(channel_reg), .q(channel_at6));
  folded_delay #(.WIDTH(WIDTH), .CYCLES(3)) residuals (.clk, .d(residual_reg), .q(residual_at5));
  folded_delay #(.WIDTH(GAIN_WIDTH), .CYCLES(3)) gains (.clk, .d(statistics.gain), .q(gain_at8));

  always_ff @(posedge clk) begin
    valid_reg <= {valid_reg[1], valid};
    live_reg <= {live_reg[9:3], valid_reg[2] && mask_word[position_at2[5:0]]};
    last_reg <= {last_reg[9:1], valid && last};
    if (valid) position_reg <= last ? '0 : position_reg + 1'b1;
    if (last_reg[3]) channel_reg <= '0;
    else if (live_reg[3]) channel_reg <= channel_reg + 1'b1;

    value_reg <= WIDTH'(value) <<< output_scale;
    original_reg <= WIDTH'(original) <<< original_scale;
    residual_reg <= value_reg - original_reg;
    total_reg <= (first_frame ? '0 : earlier) + residual_at5;
    expected_reg <= statistics.expected;
    deviation_reg <= (WIDTH + 1)'(total_reg) - (WIDTH + 1)'(expected_reg);
    magnitude_reg <= WIDTH'(deviation_reg[WIDTH] ? -deviation_reg : deviation_reg);
    product_reg <= Z_WIDTH'(magnitude_reg) * Z_WIDTH'(gain_at8);
    z <= product_reg;

    if (rst) {valid_reg, live_reg, last_reg, position_reg, channel_reg} <= '0;
  end
endmodule

`default_nettype wire
