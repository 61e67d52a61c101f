`default_nettype none

// The lanes, each with its own event, and the weights and control that they share.
module folded_array #(
    parameter int LANES           = 12,     // events computed side by side; even
    parameter int COLUMNS         = 8,      // multipliers in a lane
    parameter int WEIGHT_WIDTH    = 8,      // bits in a weight
    parameter int BANK_DEPTH      = 2048,   // words in each of a lane's two banks
    parameter int WEIGHT_DEPTH    = 43008,  // rows of COLUMNS weights
    parameter int BIAS_DEPTH      = 8192,   // biases
    parameter int TABLE_DEPTH     = 2048,   // entries of all tables together
    parameter int MULTIPLIER_BITS = 25      // as for folded_product
) (
    input  wire                          clk,
    input  wire                          rst,
    input  wire folded_pipeline::load_t  load,

    input  wire folded::operands_t       operands,
    input  wire folded::results_t        results,
    input  wire                          setup,
    input  wire                          term_valid,
    input  wire                          term_first,
    input  wire                          term_last,
    input  wire folded::index_t          first_address,
    input  wire folded::index_t          second_address,
    output logic                         busy,

    // While no program runs, the streams write one lane and read another.
    input  wire [LANES-1:0]              in_write,
    input  wire folded::value_t          in_data,
    input  wire folded::place_t          in_place,
    input  wire folded::index_t          in_address,
    input  wire [$clog2(LANES)-1:0]      out_lane,
    input  wire folded::index_t          out_address_a,
    input  wire folded::index_t          out_address_b,
    output folded::word_t                out_data_a,  // READOUT_CYCLES later
    output folded::word_t                out_data_b
);
  localparam int WORD_WIDTH = folded::WORD_WIDTH;
  localparam int ROW_WIDTH = COLUMNS * WEIGHT_WIDTH;

  // Stages, counted from a term's issue. Each is named for what is ready in it.
  localparam int AT_ROW = folded_pipeline::WEIGHT_CYCLES;
  localparam int AT_ADDRESS = AT_ROW + 1;
  localparam int AT_WORDS = AT_ADDRESS + folded_pipeline::RAM_CYCLES;
  localparam int AT_OPERAND = AT_WORDS + 1;
  localparam int AT_PRODUCT = AT_OPERAND + folded_pipeline::PRODUCT_CYCLES;
  localparam int AT_SUM = AT_PRODUCT + 1;
  localparam int AT_HEAD = AT_SUM + 1;
  // A lane keeps its own copy of the controls, so they leave here a cycle early.
  localparam int EARLY = 1;

  logic [AT_SUM-EARLY:1] valid_reg, last_reg;
  logic [AT_PRODUCT-EARLY:1] first_reg;
  logic dense_reg, dot_reg, add_reg;
  logic [ROW_WIDTH-1:WEIGHT_WIDTH] weights_reg;
  wire [ROW_WIDTH-1:0] row, late_row;
  wire [$clog2(LANES)-1:0] data_lane;
  folded::index_t first_at_row, second_at_row, address_a_reg, address_b_reg, result_address, write_address_reg;
  folded::word_t factor_reg, first_factor_reg, second_factor_reg;
  folded_pipeline::control_t control;
  folded_pipeline::requant_t requant;
  folded::sum_t bias;
  wire writing_back, advance, write;

  wire [15:0] operand_address =
      operands.indirect ? row[15:0] : add_reg && !first_reg[AT_ROW] ? second_at_row : first_at_row;

  assign control = '{
      active: busy,
      dense: busy && dense_reg,
      dot: dot_reg,
      place: add_reg && !first_reg[AT_WORDS-EARLY] ? operands.second_place : operands.first_place,
      accumulate: valid_reg[AT_PRODUCT-EARLY],
      restart: first_reg[AT_PRODUCT-EARLY],
      move: last_reg[AT_SUM-EARLY] || advance,
      capture: last_reg[AT_SUM-EARLY]
  };

  folded_weights #(.WIDTH(ROW_WIDTH), .DEPTH(WEIGHT_DEPTH)) weights (
      .clk,
      .write(load.section == folded::WEIGHTS),
      .write_address(load.address),
      .write_data(load.data[ROW_WIDTH-1:0]),
      .read_address(second_address),
      .read_data(row)
  );

  folded_delay #(.WIDTH(32), .CYCLES(AT_ROW)) addresses (
      .clk, .d({first_address, second_address}), .q({first_at_row, second_at_row})
  );
  folded_delay #(.WIDTH(ROW_WIDTH), .CYCLES(AT_WORDS - 1 - AT_ROW)) rows (.clk, .d(row), .q(late_row));
  folded_delay #(.WIDTH($clog2(LANES)), .CYCLES(folded_pipeline::READOUT_CYCLES - 1)) lane_choice (
      .clk, .d(out_lane), .q(data_lane)
  );

  folded_writeback #(.COLUMNS(COLUMNS), .BIAS_DEPTH(BIAS_DEPTH)) writeback (
      .clk, .rst, .load, .results, .setup, .tile(last_reg[AT_HEAD-folded_pipeline::BIAS_CYCLES-1]),
      .busy(writing_back), .advance, .bias, .requant, .write, .write_address(result_address)
  );

  always_ff @(posedge clk) begin
    valid_reg <= rst ? '0 : $bits(valid_reg)'({valid_reg, term_valid});
    last_reg <= rst ? '0 : $bits(last_reg)'({last_reg, term_valid && term_last});
    first_reg <= $bits(first_reg)'({first_reg, term_first});
    busy <= !rst && (term_valid || |valid_reg || writing_back);

    dense_reg <= operands.operation == folded::DENSE;
    dot_reg <= operands.operation == folded::DOT;
    add_reg <= operands.operation == folded::ADD;
    first_factor_reg <= WORD_WIDTH'(1) << operands.first_scale;
    second_factor_reg <= {{(WORD_WIDTH - 1) {operands.subtract}}, 1'b1} << operands.second_scale;

    address_a_reg <= valid_reg[AT_ROW] ? operand_address : out_address_a;
    address_b_reg <= !valid_reg[AT_ROW] ? out_address_b : dot_reg ? second_at_row : operand_address;
    write_address_reg <= write ? result_address : in_address;

    weights_reg <= late_row[ROW_WIDTH-1:WEIGHT_WIDTH];
    if (dense_reg) factor_reg <= WORD_WIDTH'($signed(late_row[WEIGHT_WIDTH-1:0]));
    else factor_reg <= first_reg[AT_WORDS-1] ? first_factor_reg : second_factor_reg;
  end

  wire [WORD_WIDTH-1:0] words_a[LANES], words_b[LANES], entries[LANES];
  wire [15:0] entry_addresses[LANES];

  for (genvar l = 0; l < LANES; l++) begin : lane
    // Each bit drives hundreds of cells, so synthesis must not merge the lanes' copies.
    (* keep = "true" *) folded_pipeline::control_t control_reg;
    folded::sum_t sum;
    folded::value_t code, late_code, result;

    (* keep *) always_ff @(posedge clk) control_reg <= control;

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
    folded_multipliers #(
        .COLUMNS(COLUMNS), .WEIGHT_WIDTH(WEIGHT_WIDTH), .MULTIPLIER_BITS(MULTIPLIER_BITS)
    ) multipliers (
        .clk, .control(control_reg), .word_a(words_a[l]), .word_b(words_b[l]), .factor(factor_reg),
        .weights(weights_reg), .sum
    );
    folded_requantiser requantiser (.clk, .enable(control_reg.active), .requant, .sum, .bias, .code);
    folded_delay #(.WIDTH(folded::PORT_WIDTH), .CYCLES(folded_pipeline::TABLE_CYCLES)) codes (
        .clk, .d(code), .q(late_code)
    );

    assign entry_addresses[l] = results.table_base + code[15:0];
    assign result = results.lookup ? folded::PORT_WIDTH'($signed(entries[l])) : late_code;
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

`ifndef SYNTHESIS
  always_ff @(posedge clk) begin
    if (!rst) begin
      no_input_is_written_over_a_result: assert (!(write && in_write != 0));
      an_instruction_starts_on_an_empty_array: assert (!(setup && busy));
    end
  end
`endif
endmodule

`default_nettype wire
