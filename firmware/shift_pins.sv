// Brings a design's wide ports to two pins, so that it can be placed and timed alone. Every input comes from
// a register and every output goes to one, as in the design that will hold it.

`timescale 1ns / 1ps
`default_nettype none

module shift_pins #(
    parameter int INPUT_BITS  = 8,  // of all the design's inputs but its clock
    parameter int OUTPUT_BITS = 8   // of all its outputs
) (
    input  wire                   clk,
    input  wire                   pin_in,
    output wire                   pin_out,
    output logic [INPUT_BITS-1:0] inputs,
    input  wire [OUTPUT_BITS-1:0] outputs
);
  logic [OUTPUT_BITS-1:0] signature_reg;

  always_ff @(posedge clk) begin
    inputs <= INPUT_BITS'({inputs, pin_in});
    signature_reg <= (signature_reg << 1) ^ outputs;
  end

  assign pin_out = signature_reg[OUTPUT_BITS-1];
endmodule

`default_nettype wire
