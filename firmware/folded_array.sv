`default_nettype none

// The lanes, each with its own event, and the weights and control that they share.
//
// Stages, counted from a term's issue: 4 weights, 5 bank addresses, 7 words, 8 operands, 9 products,
// 10 sums, 11 the queue's head. folded_writeback takes over from there.
module folded_array #(
    parameter int LANES        = 12,     // events computed side by side; even
    parameter int COLUMNS      = 8,      // multipliers in a lane
    parameter int WEIGHT_WIDTH = 8,      // bits in a weight
    parameter int BANK_DEPTH   = 2048,   // words in each of a lane's two banks
    parameter int WEIGHT_DEPTH = 43008,  // rows of COLUMNS weights
    parameter int BIAS_DEPTH   = 8192,   // biases
    parameter int TABLE_DEPTH  = 2048    // entries of all tables together
) (
    input  wire                     clk,
    input  wire                     rst,
    input  wire folded::load_t      load,

    input  wire folded::operands_t  operands,
    input  wire folded::results_t   results,
    input  wire                     setup,
    input  wire                     term_valid,
    input  wire                     term_first,
    input  wire                     term_last,
    input  wire folded::index_t     first_address,
    input  wire folded::index_t     second_address,
    output wire                     busy,

    // While no program runs, the streams write one lane and read another.
    input  wire [LANES-1:0]         in_write,
    input  wire folded::value_t     in_data,
    input  wire folded::place_t     in_place,
    input  wire folded::index_t     in_address,
    input  wire [$clog2(LANES)-1:0] out_lane,
    input  wire folded::index_t     out_address_a,
    input  wire folded::index_t     out_address_b,
    output folded::word_t           out_data_a,  // four cycles later
    output folded::word_t           out_data_b
);
  localparam int WORD_WIDTH = folded::WORD_WIDTH;
  localparam int ROW_WIDTH = COLUMNS * WEIGHT_WIDTH;

  logic [10:1] valid_reg, last_reg;
  logic [9:1] first_reg;
  logic active_reg;
  wire [ROW_WIDTH-1:0] row_at4, row_at6;
  wire [ROW_WIDTH-1:WEIGHT_WIDTH] row_at8;
  wire [$clog2(LANES)-1:0] data_lane;
  folded::index_t first_at4, second_at4, address_a_reg, address_b_reg, result_address, write_address_reg;
  folded::word_t factor_reg;
  folded::place_t place_reg;
  folded::control_t control;
  folded::requant_t requant;
  folded::sum_t bias;
  wire writing_back, advance, write;

  wire dense = operands.operation == folded::DENSE;
  wire dot = operands.operation == folded::DOT;
  wire add = operands.operation == folded::ADD;
  wire [15:0] operand_address =
      operands.indirect ? row_at4[15:0] : add && !first_reg[4] ? second_at4 : first_at4;

  assign busy = |valid_reg || writing_back;
  assign control = {dense, dot, active_reg, place_reg, valid_reg[9], first_reg[9], last_reg[10]};

  folded_weights #(
      .WIDTH(ROW_WIDTH),
      .DEPTH(WEIGHT_DEPTH)
  ) weights (
      .clk,
      .write(load.section == folded::WEIGHTS),
      .write_address(load.address),
      .write_data(load.data[ROW_WIDTH-1:0]),
      .read_address(second_address),
      .read_data(row_at4)
  );

  folded_delay #(.WIDTH(32), .CYCLES(4)) addresses (
      .clk, .d({first_address, second_address}), .q({first_at4, second_at4})
  );
  folded_delay #(.WIDTH(ROW_WIDTH), .CYCLES(2)) whole_row (.clk, .d(row_at4), .q(row_at6));
  folded_delay #(.WIDTH(ROW_WIDTH - WEIGHT_WIDTH), .CYCLES(2)) other_columns (
      .clk, .d(row_at6[ROW_WIDTH-1:WEIGHT_WIDTH]), .q(row_at8)
  );
  folded_delay #(.WIDTH($clog2(LANES)), .CYCLES(3)) lane_choice (.clk, .d(out_lane), .q(data_lane));

  folded_writeback #(
      .COLUMNS(COLUMNS),
      .BIAS_DEPTH(BIAS_DEPTH)
  ) writeback (
      .clk, .rst, .load, .results, .setup, .tile(last_reg[7]),
      .busy(writing_back), .advance, .bias, .requant, .write, .write_address(result_address)
  );

  always_ff @(posedge clk) begin
    valid_reg <= rst ? '0 : {valid_reg[9:1], term_valid};
    last_reg <= rst ? '0 : {last_reg[9:1], term_valid && term_last};
    first_reg <= {first_reg[8:1], term_first};
    active_reg <= busy;

    address_a_reg <= valid_reg[4] ? operand_address : out_address_a;
    address_b_reg <= !valid_reg[4] ? out_address_b : dot ? second_at4 : operand_address;
    write_address_reg <= write ? result_address : in_address;

    place_reg <= add && !first_reg[6] ? operands.second_place : operands.first_place;
    if (dense) factor_reg <= WORD_WIDTH'($signed(row_at6[WEIGHT_WIDTH-1:0]));
    else if (first_reg[6]) factor_reg <= WORD_WIDTH'(1) << operands.first_scale;
    else factor_reg <= {{(WORD_WIDTH - 1) {operands.subtract}}, 1'b1} << operands.second_scale;
  end

  wire [WORD_WIDTH-1:0] words_a[LANES], words_b[LANES], entries[LANES];
  wire [15:0] entry_addresses[LANES];

  for (genvar l = 0; l < LANES; l++) begin : lane
    folded::sum_t sum;
    folded::value_t code, code_reg, result;

    folded_banks #(.DEPTH(BANK_DEPTH)) banks (
        .clk,
        .write(write || in_write[l]),
        .value(write ? result : in_data),
        .place(write ? results.place : in_place),
        .write_address(write_address_reg),
        .address_a(address_a_reg),
        .address_b(address_b_reg),
        .word_a(words_a[l]),
        .word_b(words_b[l])
    );
    folded_multipliers #(.COLUMNS(COLUMNS), .WEIGHT_WIDTH(WEIGHT_WIDTH)) multipliers (
        .clk, .control, .word_a(words_a[l]), .word_b(words_b[l]), .factor(factor_reg), .weights(row_at8),
        .advance, .sum
    );
    folded_requantiser requantiser (.clk, .enable(writing_back), .requant, .sum, .bias, .code);

    always_ff @(posedge clk) code_reg <= code;
    assign entry_addresses[l] = results.table_base + code[15:0];
    assign result = results.lookup ? folded::PORT_WIDTH'($signed(entries[l])) : code_reg;
  end

  for (genvar l = 0; l < LANES; l += 2) begin : pair
    folded_table #(.DEPTH(TABLE_DEPTH)) tables (
        .clk,
        .write(load.section == folded::TABLES),
        .write_address(load.address),
        .write_data(load.data[WORD_WIDTH-1:0]),
        .read(results.lookup),
        .even_address(entry_addresses[l]),
        .odd_address(entry_addresses[l+1]),
        .even_entry(entries[l]),
        .odd_entry(entries[l+1])
    );
  end

  always_ff @(posedge clk) begin
    out_data_a <= words_a[data_lane];
    out_data_b <= words_b[data_lane];
  end
endmodule

`default_nettype wire
