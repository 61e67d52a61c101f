`default_nettype none

// RAM with one write port and one read port. Reading takes RAM_CYCLES.
module folded_ram #(
    parameter int WIDTH   = 18,    // bits in a word
    parameter int DEPTH   = 2048,  // words: 2 to 65,536
    parameter bit IN_LUTS = 1'b0   // spare the block RAMs, on a part whose LUTs make good memory
) (
    input  wire              clk,
    input  wire              write,
    input  wire  [15:0]      write_address,
    input  wire  [WIDTH-1:0] write_data,
    input  wire              read,
    input  wire  [15:0]      read_address,
    output logic [WIDTH-1:0] read_data
);
  if (DEPTH < 2 || DEPTH > 65536) begin : bad_depth
    $error("DEPTH must be 2 to 65,536.");
  end

  localparam int ADDRESS_WIDTH = $clog2(DEPTH);

  logic [WIDTH-1:0] word_reg;
  wire [ADDRESS_WIDTH-1:0] written = write_address[ADDRESS_WIDTH-1:0];
  wire [ADDRESS_WIDTH-1:0] wanted = read_address[ADDRESS_WIDTH-1:0];

  // No word that is used is read while it is written, so synthesis need add no logic for that case.
  if (IN_LUTS) begin : in_luts
    (* ram_style = "distributed", no_rw_check *) logic [WIDTH-1:0] memory[DEPTH];
    always_ff @(posedge clk) begin
      if (write) memory[written] <= write_data;
      if (read) word_reg <= memory[wanted];
    end
  end else begin : in_blocks
    (* ram_style = "block", no_rw_check *) logic [WIDTH-1:0] memory[DEPTH];
    always_ff @(posedge clk) begin
      if (write) memory[written] <= write_data;
      if (read) word_reg <= memory[wanted];
    end
  end

  always_ff @(posedge clk) read_data <= word_reg;

  wire unused = &{1'b0, write_address, read_address};
endmodule

`default_nettype wire
