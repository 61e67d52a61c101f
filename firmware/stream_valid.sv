// Carries the valid flag beside a pipeline that never stalls. Reset drops every event in flight.

`timescale 1ns / 1ps
`default_nettype none

module stream_valid #(
    // Registers between the pipeline's input and its output; at least 1
    parameter int LATENCY = 1
) (
    input  wire clk,
    input  wire rst,
    input  wire s_valid,
    output wire m_valid
);

  if (LATENCY < 1) begin : bad_latency
    $error("LATENCY must be at least 1.");
  end

  logic [LATENCY-1:0] valid_reg;

  always_ff @(posedge clk) begin
    valid_reg <= rst ? '0 : LATENCY'({valid_reg, s_valid});
  end

  assign m_valid = valid_reg[LATENCY-1];

endmodule

`default_nettype wire
