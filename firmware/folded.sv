// Widths and records of the folded engine. blindmap.firmware.folded.records mirrors the records that a
// load image holds; a change to one of them needs a new IMAGE_VERSION.
package folded;

  localparam logic [31:0] IMAGE_MAGIC = 32'h45464d42;  // "BMFE", first byte lowest
  localparam logic [7:0] IMAGE_VERSION = 8'd1;

  localparam int WORD_WIDTH = 18;  // a word of a bank, a bias or a table entry: a DSP48's narrow input
  localparam int OPERAND_WIDTH = 25;  // a value kept in both banks, when multiplied: a DSP48's wide input
  localparam int PORT_WIDTH = 32;  // a value on the streams
  localparam int SUM_WIDTH = 40;  // an accumulator
  localparam int MAX_APPEND = 16;  // fraction bits that a cast can append
  localparam int ERROR_WIDTH = 24;  // a channel's residuals, summed over a window
  localparam int GAIN_WIDTH = 17;  // a channel's scaled 1/sigma
  localparam int GAP_WIDTH = 16;  // fraction bits of the gap threshold

  typedef logic [15:0] index_t;
  typedef logic signed [WORD_WIDTH-1:0] word_t;
  typedef logic signed [PORT_WIDTH-1:0] value_t;
  typedef logic signed [SUM_WIDTH-1:0] sum_t;

  // Where a tensor lies. WIDE keeps the low bits in bank A and the high bits in bank B.
  typedef enum logic [1:0] {WIDE, BANK_A, BANK_B, BOTH_BANKS} place_t;
  typedef enum logic [1:0] {DENSE, DOT, ADD} operation_t;
  typedef enum logic [2:0] {TRN, TRN_ZERO, RND, RND_ZERO, RND_MIN_INF, RND_INF, RND_CONV} rounding_t;
  typedef enum logic [1:0] {WRAP, SAT, SAT_ZERO, SAT_SYM} overflow_t;
  typedef enum logic [3:0] {
    CHECKSUM, FRAME, PROGRAM, WEIGHTS, BIASES, TABLES, WINDOW, MASK, CHANNELS, NO_SECTION
  } section_t;

  // Four nested loops, innermost first. A step adds the jump of the innermost loop that has not ended.
  typedef struct packed {
    index_t base;
    index_t steps0;
    index_t steps1;
    index_t steps2;
    index_t jump0;
    index_t jump1;
    index_t jump2;
    index_t jump3;
  } pattern_t;

  // A tile is one sum in each multiplier.
  typedef struct packed {
    pattern_t first;  // the operand
    pattern_t second;  // the other operand, the rows of weights, or a list of addresses
    index_t terms;  // of each sum
    index_t tiles;
    logic [2:0] pause;  // cycles between tiles, where results leave more slowly than terms arrive
    logic halt;  // the program ends here
  } loops_t;

  typedef struct packed {
    operation_t operation;
    place_t first_place;
    place_t second_place;
    logic indirect;  // the operand's addresses are in the weight memory
    logic [4:0] first_scale;  // ADD gives first * 2**first_scale +- second * 2**second_scale
    logic [4:0] second_scale;
    logic subtract;
  } operands_t;

  typedef struct packed {
    logic relu;
    logic [5:0] shift;  // MAX_APPEND plus the fraction bits to drop
    rounding_t rounding;
    overflow_t overflow;
    logic is_signed;
    logic [PORT_WIDTH-2:0] high;  // the greatest code
  } cast_t;

  typedef struct packed {
    index_t row_size;  // results in a row; a row's last tile may be partly empty
    logic biased;
    index_t bias_base;
    logic [5:0] bias_scale;
    cast_t cast;
    logic lookup;  // pass the cast's code through a table
    index_t table_base;  // where code 0 would lie
    place_t place;
    index_t base;
  } results_t;

  typedef struct packed {
    loops_t loops;
    operands_t operands;
    results_t results;
  } instruction_t;

  typedef struct packed {
    index_t events;  // in a frame
    index_t input_size;
    index_t input_base;
    place_t input_place;
    index_t output_size;
    index_t output_base;
    place_t output_place;
    index_t original_base;  // in bank B: the input that the output reconstructs
  } frame_t;

  typedef struct packed {
    index_t frames;  // T, or 0 for no decision
    logic [GAP_WIDTH-1:0] gap;  // G0
    logic [4:0] output_scale;  // residual = output * 2**output_scale - original * 2**original_scale
    logic [4:0] original_scale;
  } window_t;

  typedef struct packed {
    logic [GAIN_WIDTH-1:0] gain;
    logic [ERROR_WIDTH-1:0] expected;  // T times the mean residual, in two's complement
  } channel_t;

  // One word of an image on its way to a memory.
  typedef struct packed {
    section_t section;
    index_t address;
    logic [63:0] data;
  } load_t;

  // A cast, decoded once for all lanes.
  typedef struct packed {
    logic relu;
    logic [5:0] shift;
    rounding_t rounding;
    overflow_t overflow;
    logic [SUM_WIDTH-1:0] half;  // mask of the highest dropped bit
    logic [SUM_WIDTH-1:0] below;  // mask of the other dropped bits
    logic [PORT_WIDTH-1:0] sign;  // mask of the format's sign bit
    logic [PORT_WIDTH-1:0] low;
    logic [PORT_WIDTH-1:0] high;
  } requant_t;

  // What every lane's multipliers do in this cycle. Each field comes at its own stage of the pipeline.
  typedef struct packed {
    logic dense;  // use every column
    logic dot;  // multiply the banks by each other
    logic active;
    place_t place;  // of the operand that leaves the banks
    logic accumulate;
    logic restart;  // the product is a sum's first
    logic capture;  // the sums are whole
  } control_t;

endpackage
