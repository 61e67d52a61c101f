"""What each of alkaid's operations adds to a path on an ECP5 of speed grade 6, in nanoseconds.

The cells' delays are nextpnr's. The wires' are those of its critical paths. The clock that this predicts
is within 7% of the routed one, for the shipped triggers.
"""

from collections.abc import Sequence
from math import ceil, log, log2

from alkaid.types import Op

# From the clock to a register's output, and into the next register.
REGISTER_NS = 1.0
WIRE_NS, WIRE_NS_PER_DOUBLING = 0.95, 0.15
LUT_NS = 0.24
# Into a carry chain and out of it, and along it.
CARRY_NS, CARRY_NS_PER_BIT = 0.85, 0.025
# A multiplier block, and the way to its row and back.
MULTIPLIER_NS, MULTIPLIER_BITS = 3.9 + 1.2, 18

_NEGATE, _ADD, _SUBTRACT, _RELU, _ADD_CONSTANT, _MUX, _MULTIPLY, _TABLE, _UNARY, _BINARY = (
    *(-2, 0, 1, 2, 4),
    *(6, 7, 8, 9, 10),
)


def _width(op: Op) -> int:
    return int(sum(op.qint.kif))


def _is_concatenation(op: Op, a: Op, b: Op) -> bool:
    """Whether one term lies wholly below the other's last bit, so that nothing is carried."""
    scale = 2.0 ** op.data[0]
    below = a.qint.min >= 0 and a.qint.max < b.qint.step * scale
    above = b.qint.min >= 0 and b.qint.max * scale < a.qint.step
    return op.opcode == _ADD and (below or above)


def delay_ns(op: Op, operands: Sequence[Op], loads: int) -> float:
    """With the wires that bring its operands, of which the busiest drives `loads` operations."""
    wire = WIRE_NS + WIRE_NS_PER_DOUBLING * log2(max(loads, 1))
    adder = wire + CARRY_NS + CARRY_NS_PER_BIT * _width(op)
    if op.opcode in (_ADD, _SUBTRACT):
        return 0 if _is_concatenation(op, *operands) else adder
    if op.opcode in (_NEGATE, _ADD_CONSTANT):
        return adder
    if op.opcode == _MULTIPLY:
        blocks = ceil(_width(operands[0]) / MULTIPLIER_BITS) * ceil(_width(operands[1]) / MULTIPLIER_BITS)
        return wire + MULTIPLIER_NS + adder * ceil(log2(max(blocks, 1)))
    if op.opcode == _TABLE:
        return (wire + LUT_NS) * max(1, ceil((_width(operands[0]) - 3) / 2))
    if op.opcode == _UNARY:
        return (wire + LUT_NS) * log(max(_width(operands[0]), 1), 4) * (op.data[0] != 0)
    # Neighbouring gates often share a LUT.
    return (wire + LUT_NS) * 0.6 * (op.opcode in (_RELU, _MUX, _BINARY))
