`default_nettype none

// Takes each tile's sums through the lanes' requantisers, one a cycle, with their biases and addresses.
//
// Stages, counted from the cycle after `tile`: 0 bias address, 3 sum and bias, 8 code, 9 table entry.
module folded_writeback #(
    parameter int COLUMNS    = 8,    // sums in a full tile
    parameter int BIAS_DEPTH = 8192  // biases
) (
    input  wire                    clk,
    input  wire                    rst,
    input  wire folded::load_t     load,
    input  wire folded::results_t  results,
    input  wire                    setup,
    input  wire                    tile,  // four cycles before a tile's first sum heads the queue

    output wire                    busy,
    output wire                    advance,
    output folded::sum_t           bias,
    output folded::requant_t          requant,
    output wire                    write,
    output folded::index_t         write_address
);
  localparam int SUM_WIDTH = folded::SUM_WIDTH;
  localparam int PORT_WIDTH = folded::PORT_WIDTH;
  localparam int SHIFT_WIDTH = SUM_WIDTH + folded::MAX_APPEND + 1;

  logic [9:0] valid_reg;
  logic [2:0] column_reg;
  folded::index_t row_left_reg, bias_address_reg;
  folded::word_t stored_bias;
  folded::cast_t cast;

  wire row_ends = row_left_reg == 1;
  wire tile_ends = row_ends || column_reg == 3'(COLUMNS - 1);
  wire [PORT_WIDTH-1:0] high = {1'b0, cast.high};

  assign cast = results.cast;
  assign busy = |valid_reg;
  assign advance = valid_reg[3];
  assign write = valid_reg[9];

  folded_ram #(
      .WIDTH(folded::WORD_WIDTH),
      .DEPTH(BIAS_DEPTH)
  ) bias_ram (
      .clk,
      .write(load.section == folded::BIASES),
      .write_address(load.address),
      .write_data(load.data[folded::WORD_WIDTH-1:0]),
      .read(valid_reg[0] && results.biased),
      .read_address(bias_address_reg),
      .read_data(stored_bias)
  );

  always_ff @(posedge clk) begin
    valid_reg <= rst ? '0 : {valid_reg[8:0], tile || (valid_reg[0] && !tile_ends)};
    column_reg <= tile ? '0 : column_reg + 1'b1;
    bias <= results.biased ? SUM_WIDTH'(stored_bias) <<< results.bias_scale : '0;

    if (valid_reg[0]) begin
      row_left_reg <= row_ends ? results.row_size : row_left_reg - 1'b1;
      bias_address_reg <= bias_address_reg + 1'b1;
    end
    if (write) write_address <= write_address + 1'b1;

    if (setup) begin
      row_left_reg <= results.row_size;
      bias_address_reg <= results.bias_base;
      write_address <= results.base;
      requant.relu <= cast.relu;
      requant.shift <= cast.shift;
      requant.rounding <= cast.rounding;
      requant.overflow <= cast.overflow;
      requant.half <= SUM_WIDTH'((SHIFT_WIDTH'(1) << cast.shift) >> (folded::MAX_APPEND + 1));
      requant.below <= SUM_WIDTH'(~({SHIFT_WIDTH{1'b1}} << cast.shift) >> (folded::MAX_APPEND + 1));
      requant.sign <= cast.is_signed ? high + 1'b1 : '0;
      requant.low <= !cast.is_signed ? '0 : cast.overflow == folded::SAT_SYM ? -high : ~high;
      requant.high <= high;
    end
  end

  wire unused = &{1'b0, load.data, results.lookup, results.table_base, results.place};
endmodule

`default_nettype wire
