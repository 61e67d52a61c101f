"""What the vendor's HLS tools refuse, from hls4ml's scripts and its users' reports. None was run here."""

VITIS, VIVADO = "Vitis HLS", "Vivado HLS"

MOST_UNROLLED = 4096
"""Elements of an array that is partitioned whole, or turns of an unrolled loop. Vivado HLS stops past it
(hls4ml issues 904 and 1157). Vitis goes on, and grows slow."""
RESHAPED_BITS = 65_536
"""Of a reshaped array, such as an io_parallel port, in Vivado HLS (hls4ml issue 506)."""
STREAM_WORD_BITS = 4096
"""Of a stream's word, in Vitis (Xilinx/Vitis-Tutorials issue 426)."""
