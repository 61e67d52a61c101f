`default_nettype none

// Takes a load image between frames, and writes its sections to the memories. An image for another engine,
// or one that is too large, cut short or corrupted, is read to its end and leaves the engine unloaded.
module folded_loader #(
    parameter logic [23:0] SHAPE = 24'h0b0808,  // log2 of the bank depth, the weight width, the columns
    parameter int PROGRAM_DEPTH = 1536,   // 64-bit words of program
    parameter int WEIGHT_DEPTH  = 43008,  // rows of weights
    parameter int BIAS_DEPTH    = 8192,   // biases
    parameter int TABLE_DEPTH   = 2048,   // table entries
    parameter int POSITIONS     = 32768,  // results in a monitored frame
    parameter int CHANNELS      = 7168    // live channels among them
) (
    input  wire            clk,
    input  wire            rst,

    input  wire [63:0]     s_axis_load_tdata,
    input  wire            s_axis_load_tvalid,
    output wire            s_axis_load_tready,
    input  wire            s_axis_load_tlast,

    input  wire            idle,
    output wire            accept,  // an image is loaded, and no other waits
    output logic           loaded,
    output logic           load_error,
    output folded_pipeline::load_t load
);
  typedef enum logic [2:0] {WAIT, SIGNATURE, HEADER, BODY, CHECK, DISCARD} state_t;

  state_t state_reg;
  // A word is taken, then decoded, and then acted on.
  logic waiting_reg, open_reg, taken_valid_reg, taken_last_reg, valid_reg, last_reg;
  logic is_signature_reg, is_bad_header_reg, is_empty_reg, is_short_reg;
  logic [63:0] taken_reg, word_reg;
  logic [31:0] crc_reg, word_crc_reg;
  logic [3:0] section_reg;
  logic [16:0] left_reg, capacity;
  folded::index_t address_reg;

  // The CRC-32 of zlib and Ethernet.
  function automatic logic [31:0] crc32(input logic [31:0] crc, input logic [63:0] word);
    crc32 = crc;
    for (int i = 0; i < 64; i++) crc32 = (crc32 >> 1) ^ ({32{crc32[0] ^ word[i]}} & 32'hedb88320);
  endfunction

  // The CRC is linear, so the word's share and the register's can be made in different cycles. Each bit of
  // a share is the parity of these bits of its source, which synthesis makes into a shallow tree.
  function automatic logic [63:0] crc_taps(input int place);
    for (int i = 0; i < 64; i++) crc_taps[i] = |(crc32('0, 64'd1 << i) & (32'd1 << place));
  endfunction

  wire [31:0] word_share, register_share;

  for (genvar i = 0; i < 32; i++) begin : crc_bit
    localparam logic [63:0] TAPS = crc_taps(i);
    assign word_share[i] = ^(taken_reg & TAPS);
    assign register_share[i] = ^(crc_reg & TAPS[31:0]);
  end

  // A section's header holds its kind in the low half and its number of words in the high half.
  wire [31:0] kind = taken_reg[31:0];
  wire [31:0] length = taken_reg[63:32];

  always_comb begin
    case (kind[3:0])
      folded::FRAME: capacity = 17'd2;
      folded::PROGRAM: capacity = 17'(PROGRAM_DEPTH);
      folded::WEIGHTS: capacity = 17'(WEIGHT_DEPTH);
      folded::BIASES: capacity = 17'(BIAS_DEPTH);
      folded::TABLES: capacity = 17'(TABLE_DEPTH);
      folded::MASK: capacity = 17'(POSITIONS / 64);
      folded::CHANNELS: capacity = 17'(CHANNELS);
      folded::BOXES: capacity = 17'(2 ** folded::BOX_WIDTH - 1);
      default: capacity = 17'd1;
    endcase
  end

  assign s_axis_load_tready = open_reg;
  assign accept = loaded && !waiting_reg;

  always_ff @(posedge clk) begin
    waiting_reg <= s_axis_load_tvalid;
    taken_valid_reg <= s_axis_load_tvalid && open_reg;
    {taken_last_reg, taken_reg} <= {s_axis_load_tlast, s_axis_load_tdata};
    if (s_axis_load_tvalid && s_axis_load_tlast) open_reg <= 1'b0;

    {valid_reg, last_reg, word_reg, word_crc_reg} <= {taken_valid_reg, taken_last_reg, taken_reg, word_share};
    is_signature_reg <= taken_reg == {SHAPE, folded::IMAGE_VERSION, folded::IMAGE_MAGIC};
    is_bad_header_reg <= kind[31:4] != 0 || kind[3:0] >= folded::NO_SECTION || length[16:0] > capacity;
    is_empty_reg <= length == 0;
    is_short_reg <= length[31:17] == 0;

    load.section <= folded::NO_SECTION;
    load.address <= address_reg;
    load.data <= word_reg;

    if (state_reg == WAIT) begin
      crc_reg <= '1;
      if (waiting_reg && idle) begin
        {open_reg, loaded, load_error} <= 3'b100;
        state_reg <= SIGNATURE;
      end
    end else if (valid_reg) begin
      crc_reg <= register_share ^ word_crc_reg;
      case (state_reg)
        SIGNATURE: state_reg <= is_signature_reg ? HEADER : DISCARD;
        HEADER: begin
          section_reg <= word_reg[3:0];
          left_reg <= word_reg[32+:17];
          address_reg <= '0;
          if (is_bad_header_reg || !is_short_reg) state_reg <= DISCARD;
          else if (word_reg[3:0] == folded::CHECKSUM) state_reg <= CHECK;
          else if (!is_empty_reg) state_reg <= BODY;
        end
        BODY: begin
          load.section <= folded::section_t'(section_reg);
          address_reg <= address_reg + 1'b1;
          left_reg <= left_reg - 1'b1;
          if (left_reg == 1) state_reg <= HEADER;
        end
        default: state_reg <= DISCARD;
      endcase
      if (last_reg) begin
        {loaded, load_error} <= state_reg == CHECK && is_empty_reg && word_reg[31:0] == ~crc_reg ? 2'b10 : 2'b01;
        state_reg <= WAIT;
      end
    end

    if (rst) begin
      {waiting_reg, open_reg, taken_valid_reg, valid_reg, loaded, load_error} <= '0;
      state_reg <= WAIT;
    end
  end

`ifndef SYNTHESIS
  always_ff @(posedge clk) begin
    if (!rst) begin
      no_word_is_ignored: assert (!(valid_reg && state_reg == WAIT));
      an_image_is_loaded_or_refused: assert (!(loaded && load_error));
    end
  end
`endif
endmodule

`default_nettype wire
