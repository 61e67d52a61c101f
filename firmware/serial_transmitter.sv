// A UART's transmitter: 8 data bits, no parity, 1 stop bit.

`timescale 1ns / 1ps
`default_nettype none

module serial_transmitter #(
    parameter int CLOCKS_PER_BIT = 25  // the clock over the baud rate; at least 8
) (
    input  wire       clk,
    input  wire       rst,
    input  wire       valid,
    output wire       ready,
    input  wire [7:0] data,
    output wire       tx
);
  if (CLOCKS_PER_BIT < 8) begin : bad_rate
    $error("CLOCKS_PER_BIT must be at least 8.");
  end

  localparam int TIMER_BITS = $clog2(CLOCKS_PER_BIT);

  // Inverted, so that the line is idle from the moment that configuration has cleared the registers.
  // verilator lint_off PROCASSINIT
  logic [8:0] inverted_reg = '0;
  // verilator lint_on PROCASSINIT
  logic [3:0] left_reg;  // bits still to send
  logic [TIMER_BITS-1:0] timer_reg;

  assign ready = left_reg == 0;
  assign tx = !inverted_reg[0];

  always_ff @(posedge clk) begin
    timer_reg <= ready || timer_reg == 0 ? TIMER_BITS'(CLOCKS_PER_BIT - 1) : timer_reg - 1'b1;
    if (ready) begin
      if (valid) {left_reg, inverted_reg} <= {4'd10, ~data, 1'b1};
    end else if (timer_reg == 0) begin
      {left_reg, inverted_reg} <= {left_reg - 1'b1, inverted_reg >> 1};
    end
    if (rst) {left_reg, inverted_reg} <= '0;
  end
endmodule

`default_nettype wire
