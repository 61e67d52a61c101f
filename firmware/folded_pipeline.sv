// What passes between the engine's modules, and how many cycles each takes.
package folded_pipeline;

  localparam int RAM_CYCLES = 2;
  localparam int DEEP_RAM_CYCLES = RAM_CYCLES + 1;
  localparam int WEIGHT_CYCLES = 1 + DEEP_RAM_CYCLES;
  localparam int SHIFT_CYCLES = 2;
  localparam int PRODUCT_CYCLES = 2;
  localparam int REQUANTISER_CYCLES = 6;
  localparam int TABLE_CYCLES = 3;
  localparam int BIAS_CYCLES = DEEP_RAM_CYCLES + SHIFT_CYCLES;
  localparam int READOUT_CYCLES = 1 + RAM_CYCLES + 1;  // from a stream's address to its word

  // One word of an image on its way to a memory.
  typedef struct packed {
    folded::section_t section;
    folded::index_t address;
    logic [63:0] data;
  } load_t;

  // A cast, decoded once for all lanes.
  typedef struct packed {
    logic relu;
    logic [5:0] shift;
    folded::rounding_t rounding;
    folded::overflow_t overflow;
    logic [folded::SUM_WIDTH-1:0] half;  // mask of the highest dropped bit
    logic [folded::SUM_WIDTH-1:0] below;  // mask of the other dropped bits
    logic [folded::PORT_WIDTH-1:0] sign;  // mask of the format's sign bit
    logic [folded::PORT_WIDTH-1:0] low;
    logic [folded::PORT_WIDTH-1:0] high;
  } requant_t;

  // What a lane does in this cycle. Each field comes at its own stage of the pipeline.
  typedef struct packed {
    logic active;
    logic dense;  // every column is active
    logic dot;  // multiply the banks by each other
    folded::place_t place;  // of the operand that leaves the banks
    logic accumulate;
    logic restart;  // the product is a sum's first
    logic move;  // the queue takes the sums, or advances
    logic capture;  // the sums are whole
  } control_t;

  // One live channel at the end of a frame.
  typedef struct packed {
    logic [folded::ERROR_WIDTH+folded::GAIN_WIDTH-1:0] z;
    logic negative;  // the sum is under its expected value
    folded::index_t position;
    logic [folded::LEVEL_WIDTH-1:0] threshold;
    logic [folded::BOX_WIDTH-1:0] box;
  } score_t;

endpackage
