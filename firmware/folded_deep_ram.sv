`default_nettype none

// RAM in segments, each with a register before the choice among them. Reading takes DEEP_RAM_CYCLES.
module folded_deep_ram #(
    parameter int WIDTH   = 18,    // bits in a word
    parameter int DEPTH   = 8192,  // words: up to 65,536
    parameter int SEGMENT = 1024,  // words in a segment: a power of two, as deep as one block of RAM
    parameter bit IN_LUTS = 1'b0   // as for folded_ram
) (
    input  wire              clk,
    input  wire              write,
    input  wire  [15:0]      write_address,
    input  wire  [WIDTH-1:0] write_data,
    input  wire              read,
    input  wire  [15:0]      read_address,
    output logic [WIDTH-1:0] read_data
);
  if (SEGMENT != 2 ** $clog2(SEGMENT) || DEPTH > 65536) begin : bad_size
    $error("SEGMENT must be a power of two, and DEPTH at most 65,536.");
  end

  localparam int SEGMENTS = (DEPTH + SEGMENT - 1) / SEGMENT;
  localparam int LOW = $clog2(SEGMENT);
  localparam int HIGH = SEGMENTS > 1 ? $clog2(SEGMENTS) : 1;

  wire [HIGH-1:0] written = write_address[LOW+:HIGH], wanted = read_address[LOW+:HIGH];
  wire [HIGH-1:0] chosen;
  wire [WIDTH-1:0] words[2**HIGH];

  for (genvar s = 0; s < 2 ** HIGH; s++) begin : segment
    if (s < SEGMENTS) begin : present
      folded_ram #(.WIDTH(WIDTH), .DEPTH(SEGMENT), .IN_LUTS(IN_LUTS)) ram (
          .clk, .write(write && written == HIGH'(s)), .write_address, .write_data,
          .read(read && wanted == HIGH'(s)), .read_address, .read_data(words[s])
      );
    end else begin : absent
      assign words[s] = '0;
    end
  end

  folded_delay #(.WIDTH(HIGH), .CYCLES(folded_pipeline::RAM_CYCLES)) choice (.clk, .d(wanted), .q(chosen));

  always_ff @(posedge clk) read_data <= words[chosen];
endmodule

`default_nettype wire
