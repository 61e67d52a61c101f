`default_nettype none

// Steps through the program and issues one term a cycle. The array empties between instructions, so there
// are no hazards, and an instruction's fields hold still for every stage.
module folded_sequencer #(
    parameter int PROGRAM_DEPTH = 1536  // 64-bit words of program
) (
    input  wire                 clk,
    input  wire                 rst,
    input  wire folded_pipeline::load_t load,

    input  wire                 start,
    output logic                done,

    output folded::operands_t   operands,
    output folded::results_t    results,
    output wire                 setup,  // operands and results have just changed
    output wire                 term_valid,
    output logic                term_first,
    output logic                term_last,
    output folded::index_t      first_address,
    output folded::index_t      second_address,
    input  wire                 array_busy
);
  localparam int BITS = $bits(folded::instruction_t);
  localparam int WORDS = (BITS + 63) / 64;
  localparam int RAM_CYCLES = folded_pipeline::DEEP_RAM_CYCLES;

  typedef enum logic [2:0] {IDLE, FETCH, SETUP, ISSUE, PAUSE, FLUSH} state_t;

  state_t state_reg;
  logic [BITS-1:0] instruction_reg;
  folded::loops_t loops;
  folded::index_t counter_reg, terms_left_reg, tiles_left_reg;
  logic [3:0] fetched_reg;
  logic [2:0] pause_reg;
  wire [63:0] word;

  assign {loops, operands, results} = instruction_reg;
  assign setup = state_reg == SETUP;
  assign term_valid = state_reg == ISSUE;

  // An ADD takes its two terms from one step of the address generators.
  wire step = term_valid && (term_last || operands.operation != folded::ADD);

  folded_deep_ram #(.WIDTH(64), .DEPTH(PROGRAM_DEPTH), .SEGMENT(512)) program_ram (
      .clk,
      .write(load.section == folded::PROGRAM),
      .write_address(load.address),
      .write_data(load.data),
      .read(state_reg == FETCH),
      .read_address(counter_reg),
      .read_data(word)
  );

  folded_address_generator first_generator (
      .clk, .pattern(loops.first), .start(setup), .step, .address(first_address)
  );
  folded_address_generator second_generator (
      .clk, .pattern(loops.second), .start(setup), .step, .address(second_address)
  );

  always_ff @(posedge clk) begin
    done <= 1'b0;
    fetched_reg <= '0;
    case (state_reg)
      IDLE: begin
        counter_reg <= '0;
        if (start) state_reg <= FETCH;
      end
      FETCH: begin
        instruction_reg <= {instruction_reg[BITS-65:0], word};
        fetched_reg <= fetched_reg + 1'b1;
        if (fetched_reg < 4'(WORDS)) counter_reg <= counter_reg + 1'b1;
        if (fetched_reg == 4'(WORDS + RAM_CYCLES - 1)) state_reg <= SETUP;
      end
      SETUP: begin
        terms_left_reg <= loops.terms;
        tiles_left_reg <= loops.tiles;
        {term_first, term_last} <= {1'b1, loops.terms == 1};
        state_reg <= ISSUE;
      end
      ISSUE: begin
        if (!term_last) begin
          terms_left_reg <= terms_left_reg - 1'b1;
          {term_first, term_last} <= {1'b0, terms_left_reg == 2};
        end else begin
          terms_left_reg <= loops.terms;
          tiles_left_reg <= tiles_left_reg - 1'b1;
          {term_first, term_last} <= {1'b1, loops.terms == 1};
          pause_reg <= loops.pause;
          if (tiles_left_reg == 1) state_reg <= FLUSH;
          else if (loops.pause != 0) state_reg <= PAUSE;
        end
      end
      PAUSE: begin
        pause_reg <= pause_reg - 1'b1;
        if (pause_reg == 1) state_reg <= ISSUE;
      end
      default: begin
        if (!array_busy) begin
          done <= loops.halt;
          state_reg <= loops.halt ? IDLE : FETCH;
        end
      end
    endcase
    if (rst) begin
      state_reg <= IDLE;
      done <= 1'b0;
    end
  end
endmodule

`default_nettype wire
