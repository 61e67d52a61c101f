// For Yosys's techmap: each sum gets its own carry chain. Left alone, Yosys merges neighbouring sums into a
// tree of LUTs, which on an ECP5 is larger, and slower than the pipeline was cut for.

(* techmap_celltype = "$add $sub" *)
module carry_chain (A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  parameter _TECHMAP_CELLTYPE_ = "";
  input [A_WIDTH-1:0] A;
  input [B_WIDTH-1:0] B;
  output [Y_WIDTH-1:0] Y;

  wire subtract = _TECHMAP_CELLTYPE_ == "$sub";
  wire [Y_WIDTH-1:0] unused_x, unused_carry;

  \$alu #(
      .A_SIGNED(A_SIGNED), .B_SIGNED(B_SIGNED), .A_WIDTH(A_WIDTH), .B_WIDTH(B_WIDTH), .Y_WIDTH(Y_WIDTH)
  ) _TECHMAP_REPLACE_ (
      .A(A), .B(B), .BI(subtract), .CI(subtract), .X(unused_x), .Y(Y), .CO(unused_carry)
  );
endmodule
