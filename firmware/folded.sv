// Widths and records of the engine. `make records` generates this file from records.py: edit that.
package folded;

  localparam logic [31:0] IMAGE_MAGIC = 32'h45464d42;
  localparam logic [7:0] IMAGE_VERSION = 8'd1;

  localparam int WORD_WIDTH = 18;  // a word of a bank, a bias or a table entry: a DSP48's narrow input
  localparam int OPERAND_WIDTH = 25;  // a value kept in both banks, when multiplied: a DSP48's wide input
  localparam int PORT_WIDTH = 32;  // a value on the streams
  localparam int SUM_WIDTH = 40;  // an accumulator
  localparam int MAX_APPEND = 16;  // fraction bits that a cast can append
  localparam int ERROR_WIDTH = 24;  // a channel's residuals, summed over a window
  localparam int GAIN_WIDTH = 17;  // a channel's scaled 1/sigma
  localparam int GAP_WIDTH = 16;  // fraction bits of the gap threshold
  localparam int LEVEL_WIDTH = 7;  // a channel's threshold
  localparam int BOX_WIDTH = 6;  // a box's number
  localparam int BOX_SUM_WIDTH = 24;  // the signed sum of a box's levels

  typedef logic [15:0] index_t;
  typedef logic signed [WORD_WIDTH-1:0] word_t;
  typedef logic signed [PORT_WIDTH-1:0] value_t;
  typedef logic signed [SUM_WIDTH-1:0] sum_t;

  typedef enum logic [1:0] {
    WIDE, BANK_A, BANK_B, BOTH_BANKS
  } place_t;
  typedef enum logic [1:0] {
    DENSE, DOT, ADD
  } operation_t;
  typedef enum logic [2:0] {
    TRN, TRN_ZERO, RND, RND_ZERO, RND_MIN_INF, RND_INF, RND_CONV
  } rounding_t;
  typedef enum logic [1:0] {
    WRAP, SAT, SAT_ZERO, SAT_SYM
  } overflow_t;
  typedef enum logic [3:0] {
    CHECKSUM, FRAME, PROGRAM, WEIGHTS, BIASES, TABLES, WINDOW, MASK, CHANNELS, BOXES, NO_SECTION
  } section_t;

  // Four nested loops, innermost first. A step adds the jump of the innermost loop that has not ended.
  typedef struct packed {
    logic [15:0] base;
    logic [15:0] steps0;
    logic [15:0] steps1;
    logic [15:0] steps2;
    logic [15:0] jump0;
    logic [15:0] jump1;
    logic [15:0] jump2;
    logic [15:0] jump3;
  } pattern_t;

  // What the sequencer steps through. A tile is one sum in each multiplier.
  typedef struct packed {
    pattern_t first;  // the operand
    pattern_t second;  // the other operand, rows of weights, or addresses
    logic [15:0] terms;  // of each sum
    logic [15:0] tiles;
    logic [2:0] pause;  // cycles between tiles, where results leave more slowly than terms arrive
    logic halt;  // the program ends here
  } loops_t;

  // What the multipliers take.
  typedef struct packed {
    operation_t operation;
    place_t first_place;
    place_t second_place;
    logic indirect;  // the operand's addresses are in the weight memory
    logic [4:0] first_scale;  // ADD gives first * 2**first_scale +- second * 2**second_scale
    logic [4:0] second_scale;
    logic subtract;
  } operands_t;

  // From a sum to its format.
  typedef struct packed {
    logic relu;
    logic [5:0] shift;  // MAX_APPEND plus the fraction bits to drop
    rounding_t rounding;
    overflow_t overflow;
    logic is_signed;
    logic [30:0] high;  // the greatest code
  } cast_t;

  // What becomes of the sums.
  typedef struct packed {
    logic [15:0] row_size;  // results in a row; a row's last tile may be partly empty
    logic biased;
    logic [15:0] bias_base;
    logic [5:0] bias_scale;
    cast_t cast;
    logic lookup;  // pass the cast's code through a table
    logic [15:0] table_base;  // where code 0 would lie
    place_t place;
    logic [15:0] base;
  } results_t;

  // One layer.
  typedef struct packed {
    loops_t loops;
    operands_t operands;
    results_t results;
  } instruction_t;

  // Where the streams write and read.
  typedef struct packed {
    logic [15:0] events;  // in a frame
    logic [15:0] input_size;
    logic [15:0] input_base;
    place_t input_place;
    logic [15:0] output_size;
    logic [15:0] output_base;
    place_t output_place;
    logic [15:0] original_base;  // in bank B: the input that the output reconstructs
  } frame_t;

  // The decision's settings.
  typedef struct packed {
    logic thresholded;  // the channels have thresholds
    logic [5:0] boxes;  // how many are judged
    logic [5:0] level_shift;  // a channel's level is Z >> level_shift
    logic [15:0] frames;  // T, or 0 for no decision
    logic [15:0] gap;  // G0
    logic [4:0] output_scale;  // residual = output * 2**output_scale - original * 2**original_scale
    logic [4:0] original_scale;
  } window_t;

  // One live channel.
  typedef struct packed {
    logic [5:0] box;  // one that is not judged stands for none
    logic [6:0] threshold;  // the greatest good level
    logic [16:0] gain;
    logic [23:0] expected;  // T times the mean residual, in two's complement
  } channel_t;

  // One window. A damaged one raises no flag.
  typedef struct packed {
    logic [47:0] second;  // Z2
    logic [47:0] largest;  // Z1
    logic [5:0] faulty_boxes;  // how many pass their thresholds
    logic [5:0] box;  // the one that passes it by most, or 0
    logic box_flag;  // some box passes its threshold
    logic channel_flag;  // some channel passes its threshold
    logic damaged;
    logic flag;  // the gap test
    logic [15:0] position;  // of Z1, among the frame's results
  } verdict_t;

endpackage
