`default_nettype none

// Takes each tile's sums through the lanes' requantisers, one a cycle, with their biases and addresses.
module folded_writeback #(
    parameter int COLUMNS    = 8,    // sums in a full tile
    parameter int BIAS_DEPTH = 8192  // biases
) (
    input  wire                          clk,
    input  wire                          rst,
    input  wire folded_pipeline::load_t  load,
    input  wire folded::results_t        results,
    input  wire                          setup,
    input  wire                          tile,  // BIAS_CYCLES + 1 before a tile's first sum heads the queue

    output wire                          busy,
    output wire                          advance,  // the queue does so in the next cycle
    output folded::sum_t                 bias,
    output folded_pipeline::requant_t    requant,
    output wire                          write,
    output folded::index_t               write_address
);
  // Stages, counted from the cycle that addresses a sum's bias.
  localparam int AT_HEAD = folded_pipeline::BIAS_CYCLES;
  localparam int AT_RESULT = AT_HEAD + folded_pipeline::REQUANTISER_CYCLES + folded_pipeline::TABLE_CYCLES;

  logic [AT_RESULT:0] valid_reg;
  logic [2:0] column_reg;
  folded::index_t row_left_reg, bias_address_reg;
  folded::word_t stored_bias;

  wire fetching = valid_reg[0];
  wire row_ends = row_left_reg == 1;
  wire tile_ends = row_ends || column_reg == 3'(COLUMNS - 1);

  assign busy = |valid_reg;
  assign advance = valid_reg[AT_HEAD-1];
  assign write = valid_reg[AT_RESULT];

  folded_deep_ram #(.WIDTH(folded::WORD_WIDTH), .DEPTH(BIAS_DEPTH), .SEGMENT(1024), .IN_LUTS(1'b1)) bias_ram (
      .clk,
      .write(load.section == folded::BIASES),
      .write_address(load.address),
      .write_data(load.data[folded::WORD_WIDTH-1:0]),
      .read(fetching),
      .read_address(bias_address_reg),
      .read_data(stored_bias)
  );
  folded_shift #(.WIDTH(folded::SUM_WIDTH)) bias_shifter (
      .clk,
      .enable(1'b1),
      .amount(results.bias_scale),
      .value(results.biased ? folded::SUM_WIDTH'(stored_bias) : '0),
      .shifted(bias)
  );
  folded_cast_decoder decoder (.clk, .cast(results.cast), .requant);

  always_ff @(posedge clk) begin
    valid_reg <= rst ? '0 : {valid_reg[AT_RESULT-1:0], tile || (fetching && !tile_ends)};
    column_reg <= tile ? '0 : column_reg + 1'b1;

    if (fetching) begin
      row_left_reg <= row_ends ? results.row_size : row_left_reg - 1'b1;
      bias_address_reg <= bias_address_reg + 1'b1;
    end
    if (write) write_address <= write_address + 1'b1;

    if (setup) begin
      row_left_reg <= results.row_size;
      bias_address_reg <= results.bias_base;
      write_address <= results.base;
    end
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk) if (!rst) tile_finds_the_queue_empty: assert (!(tile && fetching && !tile_ends));
`endif

  wire unused = &{1'b0, load.data, results.lookup, results.table_base, results.place};
endmodule

`default_nettype wire
