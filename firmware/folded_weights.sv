`default_nettype none

// The weight memory, which spans most of the device. Reading takes WEIGHT_CYCLES.
module folded_weights #(
    parameter int WIDTH = 64,    // bits in a row
    parameter int DEPTH = 43008  // rows
) (
    input  wire              clk,
    input  wire              write,
    input  wire  [15:0]      write_address,
    input  wire  [WIDTH-1:0] write_data,
    input  wire  [15:0]      read_address,
    output wire  [WIDTH-1:0] read_data
);
  // A block holds 2,048 words of 9 bits. One bit more would take a whole block in each segment, so it has
  // a memory of its own, in blocks of 16,384 single bits.
  localparam int PACKED = WIDTH % 9 == 1 ? WIDTH - 1 : WIDTH;

  logic [15:0] address_reg;

  always_ff @(posedge clk) address_reg <= read_address;

  folded_deep_ram #(.WIDTH(PACKED), .DEPTH(DEPTH), .SEGMENT(2048)) ram (
      .clk, .write, .write_address, .write_data(write_data[PACKED-1:0]),
      .read(1'b1), .read_address(address_reg), .read_data(read_data[PACKED-1:0])
  );
  if (PACKED < WIDTH) begin : odd_bit
    folded_deep_ram #(.WIDTH(1), .DEPTH(DEPTH), .SEGMENT(16384)) ram (
        .clk, .write, .write_address, .write_data(write_data[PACKED]),
        .read(1'b1), .read_address(address_reg), .read_data(read_data[PACKED])
    );
  end
endmodule

`default_nettype wire
