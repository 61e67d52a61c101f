`default_nettype none

// One copy of the tables, in a true dual-port RAM that serves two lanes. Reading takes TABLE_CYCLES.
module folded_table #(
    parameter int DEPTH = 2048  // entries
) (
    input  wire                  clk,
    input  wire                  write,
    input  wire folded::index_t  write_address,
    input  wire folded::word_t   write_data,
    input  wire                  read,
    input  wire folded::index_t  even_address,
    input  wire folded::index_t  odd_address,
    output folded::word_t        even_entry,
    output folded::word_t        odd_entry
);
  localparam int ADDRESS_WIDTH = $clog2(DEPTH);

  (* ram_style = "block", no_rw_check *) logic [folded::WORD_WIDTH-1:0] memory[DEPTH];
  logic [ADDRESS_WIDTH-1:0] shared_address_reg, odd_address_reg;
  logic write_reg;
  folded::word_t data_reg, even_reg, odd_reg;

  always_ff @(posedge clk) begin
    {write_reg, data_reg} <= {write, write_data};
    shared_address_reg <= ADDRESS_WIDTH'(write ? write_address : even_address);
    odd_address_reg <= ADDRESS_WIDTH'(odd_address);
    {even_entry, odd_entry} <= {even_reg, odd_reg};
  end

  always_ff @(posedge clk) begin
    if (write_reg) memory[shared_address_reg] <= data_reg;
    else if (read) even_reg <= memory[shared_address_reg];
  end

  always_ff @(posedge clk) if (read) odd_reg <= memory[odd_address_reg];

  wire unused = &{1'b0, odd_address};
endmodule

`default_nettype wire
