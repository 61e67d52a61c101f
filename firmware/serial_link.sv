// Events and results over a UART. Each byte carries 7 bits, the lowest first. Bit 7 marks the first byte of
// a request, so the link finds its place again after any fault.
//
// A reply is the result, then the CRC-32 of the request's bytes and the result's, started from DESIGN_ID.
// So the host sees a damaged byte in either direction, and a bitstream that is not its model's.

`timescale 1ns / 1ps
`default_nettype none

module serial_link #(
    parameter int INPUT_BITS         = 8,   // in an event
    parameter int OUTPUT_BITS        = 8,   // in a result
    parameter int REQUEST_BYTES      = 8,   // enough for an event, and more than a reply has
    parameter int CLOCKS_PER_BIT     = 25,  // the clock over the baud rate
    parameter logic [31:0] DESIGN_ID = '0   // starts each checksum
) (
    input  wire                   clk,
    input  wire                   rst,
    input  wire                   rx,
    output wire                   tx,

    output logic                  event_valid,
    output wire [INPUT_BITS-1:0]  event_data,
    input  wire                   result_valid,  // sooner after its event than a request takes
    input  wire [OUTPUT_BITS-1:0] result_data
);
  localparam int GROUP = 7;
  localparam int CHECK_BYTES = 5;
  localparam int RESULT_BYTES = (OUTPUT_BITS + GROUP - 1) / GROUP;
  localparam int REPLY_BYTES = RESULT_BYTES + CHECK_BYTES;
  localparam int COUNT_BITS = $clog2(REQUEST_BYTES + 1);

  if (GROUP * REQUEST_BYTES < INPUT_BITS || REQUEST_BYTES <= REPLY_BYTES) begin : bad_request
    $error("REQUEST_BYTES must hold an event, and be more than a reply has.");
  end

  // The CRC-32 of zlib and Ethernet.
  function automatic logic [31:0] crc32(input logic [31:0] crc, input logic [7:0] data);
    crc32 = crc;
    for (int i = 0; i < 8; i++) crc32 = (crc32 >> 1) ^ ({32{crc32[0] ^ data[i]}} & 32'hedb88320);
  endfunction

  logic [GROUP*REQUEST_BYTES-1:0] request_reg;
  logic [GROUP*RESULT_BYTES-1:0] result_reg;
  logic [COUNT_BITS-1:0] to_receive_reg, to_send_reg;
  logic [31:0] request_crc_reg, event_crc_reg, reply_crc_reg;
  wire [7:0] received;
  wire receiving, can_send;

  wire first = received[GROUP];
  wire checking = to_send_reg <= COUNT_BITS'(CHECK_BYTES);
  wire [7:0] sent = {1'b0, checking ? ~reply_crc_reg[GROUP-1:0] : result_reg[GROUP-1:0]};

  assign event_data = request_reg[INPUT_BITS-1:0];

  serial_receiver #(.CLOCKS_PER_BIT(CLOCKS_PER_BIT)) receiver (
      .clk(clk), .rst(rst), .rx(rx), .valid(receiving), .data(received)
  );
  serial_transmitter #(.CLOCKS_PER_BIT(CLOCKS_PER_BIT)) transmitter (
      .clk(clk), .rst(rst), .valid(to_send_reg != 0), .ready(can_send), .data(sent), .tx(tx)
  );

  always_ff @(posedge clk) begin
    event_valid <= receiving && !first && to_receive_reg == 1;
    if (receiving && (first || to_receive_reg != 0)) begin
      request_reg <= {received[GROUP-1:0], request_reg[GROUP*REQUEST_BYTES-1:GROUP]};
      request_crc_reg <= crc32(first ? ~DESIGN_ID : request_crc_reg, received);
      to_receive_reg <= first ? COUNT_BITS'(REQUEST_BYTES - 1) : to_receive_reg - 1'b1;
    end
    if (event_valid) event_crc_reg <= request_crc_reg;

    if (result_valid) begin
      result_reg <= (GROUP * RESULT_BYTES)'(result_data);
      reply_crc_reg <= event_crc_reg;
      to_send_reg <= COUNT_BITS'(REPLY_BYTES);
    end else if (to_send_reg != 0 && can_send) begin
      result_reg <= result_reg >> GROUP;
      reply_crc_reg <= checking ? {{GROUP{1'b1}}, reply_crc_reg[31:GROUP]} : crc32(reply_crc_reg, sent);
      to_send_reg <= to_send_reg - 1'b1;
    end

    if (rst) {event_valid, to_receive_reg, to_send_reg} <= '0;
  end
endmodule

`default_nettype wire
