// A UART's receiver: 8 data bits, no parity, 1 stop bit. A byte without its stop bit is dropped.

`timescale 1ns / 1ps
`default_nettype none

module serial_receiver #(
    parameter int CLOCKS_PER_BIT = 25  // the clock over the baud rate; at least 8
) (
    input  wire        clk,
    input  wire        rst,
    input  wire        rx,  // asynchronous
    output logic       valid,
    output logic [7:0] data
);
  if (CLOCKS_PER_BIT < 8) begin : bad_rate
    $error("CLOCKS_PER_BIT must be at least 8.");
  end

  localparam int TIMER_BITS = $clog2(CLOCKS_PER_BIT);
  localparam logic [3:0] IDLE = 4'd0, START = 4'd10, STOP = 4'd1;

  logic [1:0] line_reg;
  logic [3:0] left_reg;  // bits still to sample
  logic [TIMER_BITS-1:0] timer_reg;
  wire line = line_reg[1];

  always_ff @(posedge clk) begin
    line_reg <= {line_reg[0], rx};
    valid <= 1'b0;
    timer_reg <= timer_reg - 1'b1;
    if (left_reg == IDLE) begin
      timer_reg <= TIMER_BITS'(CLOCKS_PER_BIT / 2 - 1);
      if (!line) left_reg <= START;
    end else if (timer_reg == 0) begin
      timer_reg <= TIMER_BITS'(CLOCKS_PER_BIT - 1);
      left_reg <= left_reg == START && line ? IDLE : left_reg - 1'b1;
      if (left_reg == STOP) valid <= line;
      else data <= {line, data[7:1]};
    end
    if (rst) {line_reg, left_reg, valid} <= {2'b11, IDLE, 1'b0};
  end
endmodule

`default_nettype wire
