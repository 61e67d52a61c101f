`default_nettype none

// Holds each channel's level, Z >> level_shift, to its own threshold, and each box's sum to the box's.
// A channel adds its level with its sign, cut off at its threshold, so that it cannot flag a box alone.
module folded_thresholds (
    input  wire                           clk,
    input  wire                           rst,
    input  wire folded_pipeline::load_t   load,
    input  wire [5:0]                     level_shift,
    input  wire [folded::BOX_WIDTH-1:0]   boxes,

    input  wire                           valid,  // only in a window's last frame
    input  wire folded_pipeline::score_t  score,
    input  wire                           last,
    output wire                           settled,  // `last`, once every channel has counted

    input  wire                           scan,   // judge the boxes, and clear their sums
    output wire                           scanning,
    input  wire                           clear,  // the findings
    output logic                          channel_flag,
    output logic [folded::BOX_WIDTH-1:0]  faulty_boxes,
    output logic [folded::BOX_WIDTH-1:0]  worst_box
);
  localparam int LEVEL_WIDTH = folded::LEVEL_WIDTH;
  localparam int BOX_WIDTH = folded::BOX_WIDTH;
  localparam int WIDTH = folded::BOX_SUM_WIDTH;
  localparam int Z_WIDTH = $bits(score.z);

  // A channel's stages, counted from `valid`; then a box's, counted from the cycle that addresses its sum.
  localparam int AT_SHIFTED = folded_pipeline::SHIFT_CYCLES;
  localparam int AT_LEVEL = AT_SHIFTED + 1;
  localparam int AT_CLIPPED = AT_LEVEL + 1;
  localparam int AT_WRITTEN = AT_CLIPPED + 2;
  localparam int AT_SIZE = folded_pipeline::RAM_CYCLES;
  localparam int AT_EXCESS = AT_SIZE + 1;

  logic [AT_CLIPPED:1] valid_reg;
  logic [AT_WRITTEN:1] last_reg;
  logic [AT_EXCESS:0] scan_reg;
  logic [LEVEL_WIDTH:0] level_reg;
  logic [LEVEL_WIDTH-1:0] clipped_reg;
  logic [BOX_WIDTH-1:0] box_reg, written_box_reg;
  logic loading_reg, write_reg, erase_reg, forward_reg;
  logic signed [LEVEL_WIDTH:0] term_reg;
  logic signed [WIDTH-1:0] sums[2**BOX_WIDTH], earlier_reg, total_reg, excess_reg, worst_excess_reg;
  logic [WIDTH-1:0] size_reg;
  wire signed [Z_WIDTH:0] shifted;
  wire [LEVEL_WIDTH-1:0] threshold;
  wire [BOX_WIDTH-1:0] channel_box, judged_box;
  wire [WIDTH-2:0] box_threshold;
  wire negative;

  wire over = level_reg > {1'b0, threshold};
  wire erase = scan_reg[0] || loading_reg;
  wire [WIDTH-1:0] total = erase_reg ? '0 : (forward_reg ? total_reg : earlier_reg) + WIDTH'(term_reg);

  assign settled = last_reg[AT_WRITTEN];
  assign scanning = scan_reg != 0;

  folded_shift #(.WIDTH(Z_WIDTH + 1), .LEFT(1'b0)) shifter (
      .clk, .enable(1'b1), .amount(level_shift), .value({1'b0, score.z}), .shifted
  );
  folded_delay #(.WIDTH(LEVEL_WIDTH + BOX_WIDTH), .CYCLES(AT_LEVEL)) limits (
      .clk, .d({score.threshold, score.box}), .q({threshold, channel_box})
  );
  folded_delay #(.WIDTH(1), .CYCLES(AT_CLIPPED)) signs (.clk, .d(score.negative), .q(negative));
  folded_delay #(.WIDTH(BOX_WIDTH), .CYCLES(AT_EXCESS)) numbers (.clk, .d(box_reg), .q(judged_box));
  folded_ram #(.WIDTH(WIDTH - 1), .DEPTH(2 ** BOX_WIDTH), .IN_LUTS(1'b1)) threshold_ram (
      .clk, .write(load.section == folded::BOXES), .write_address(load.address),
      .write_data(load.data[WIDTH-2:0]),
      .read(scan_reg[0]), .read_address(16'(box_reg)), .read_data(box_threshold)
  );

  always_ff @(posedge clk) begin
    valid_reg <= {valid_reg[AT_CLIPPED-1:1], valid};
    last_reg <= {last_reg[AT_WRITTEN-1:1], last};
    level_reg <= {|shifted[Z_WIDTH:LEVEL_WIDTH], shifted[LEVEL_WIDTH-1:0]};
    clipped_reg <= over ? threshold : level_reg[LEVEL_WIDTH-1:0];
    if (valid_reg[AT_LEVEL] && over) channel_flag <= 1'b1;

    // The sums have one port. Channels add through it, and a scan or a new image erases.
    loading_reg <= load.section == folded::BOXES;
    scan_reg <= {scan_reg[AT_EXCESS-1:0], scan ? boxes != 0 : scan_reg[0] && box_reg + 1'b1 != boxes};
    if (load.section == folded::BOXES) box_reg <= load.address[BOX_WIDTH-1:0];
    else box_reg <= scan ? '0 : scan_reg[0] ? box_reg + 1'b1 : channel_box;

    earlier_reg <= sums[box_reg];
    term_reg <= negative ? -{1'b0, clipped_reg} : {1'b0, clipped_reg};
    {write_reg, erase_reg, written_box_reg} <= {valid_reg[AT_CLIPPED] || erase, erase, box_reg};
    forward_reg <= write_reg && written_box_reg == box_reg;
    total_reg <= total;
    if (write_reg) sums[written_box_reg] <= total;

    size_reg <= earlier_reg[WIDTH-1] ? -earlier_reg : earlier_reg;
    excess_reg <= size_reg - WIDTH'(box_threshold);
    if (scan_reg[AT_EXCESS] && excess_reg > 0) faulty_boxes <= faulty_boxes + 1'b1;
    if (scan_reg[AT_EXCESS] && excess_reg > worst_excess_reg) begin
      {worst_excess_reg, worst_box} <= {excess_reg, judged_box};
    end

    if (clear) {channel_flag, faulty_boxes, worst_box, worst_excess_reg} <= '0;
    if (rst) {valid_reg, last_reg, scan_reg, loading_reg} <= '0;
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk) if (!rst) the_sums_have_one_user: assert (!(valid_reg[AT_CLIPPED] && scan_reg[0]));
`endif

  wire unused = &{1'b0, load.data, score.position};
endmodule

`default_nettype wire
