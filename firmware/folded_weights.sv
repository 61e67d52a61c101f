`default_nettype none

// The weight memory. It spans most of the device, so it is cut into registered segments, and reading takes
// four cycles.
module folded_weights #(
    parameter int WIDTH = 64,    // bits in a row
    parameter int DEPTH = 43008  // rows
) (
    input  wire              clk,
    input  wire              write,
    input  wire  [15:0]      write_address,
    input  wire  [WIDTH-1:0] write_data,
    input  wire  [15:0]      read_address,
    output logic [WIDTH-1:0] read_data
);
  localparam int SEGMENT = 4096;
  localparam int SEGMENTS = (DEPTH + SEGMENT - 1) / SEGMENT;

  logic [15:0] address_reg;
  wire [3:0] chosen;
  wire [WIDTH-1:0] rows[16];

  for (genvar s = 0; s < 16; s++) begin : segment
    if (s < SEGMENTS) begin : present
      folded_ram #(
          .WIDTH(WIDTH),
          .DEPTH(s == SEGMENTS - 1 ? DEPTH - s * SEGMENT : SEGMENT)
      ) ram (
          .clk,
          .write(write && write_address[15:12] == 4'(s)),
          .write_address,
          .write_data,
          .read(address_reg[15:12] == 4'(s)),
          .read_address(address_reg),
          .read_data(rows[s])
      );
    end else begin : absent
      assign rows[s] = '0;
    end
  end

  folded_delay #(.WIDTH(4), .CYCLES(2)) choice (.clk, .d(address_reg[15:12]), .q(chosen));

  always_ff @(posedge clk) begin
    address_reg <= read_address;
    read_data <= rows[chosen];
  end
endmodule

`default_nettype wire
