"""Saturations and wraps by layer, and what to do about them."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from blindmap.emulation import OverflowCount
from blindmap.report import Table

# Training lets a quantizer clip a few values on purpose. A wrap is never harmless.
TOLERATED_SATURATION = 1e-3


def overflow_warnings(counts: Sequence[OverflowCount]) -> list[str]:
    warnings = []
    for count in counts:
        if count.wraps or count.saturations > TOLERATED_SATURATION * count.values:
            hits = count.wraps + count.saturations
            verb = "wraps" if count.wraps else "saturates"
            warnings.append(
                f"Layer {count.layer!r} {verb} {hits:,} of {count.values:,} values "
                f"({hits / count.values:.2%}) in its {count.where}, {count.format}. {remedy(count)}"
            )
    return warnings


def remedy(count: OverflowCount) -> str:
    if not count.wraps + count.saturations:
        return ""
    if not isfinite(count.extra_integer_bits):
        return "Remove the infinite inputs."
    bits = int(count.extra_integer_bits)
    needs = ["a sign"] if count.needs_sign else []
    if bits > 0:
        needs.append(f"{bits} more integer {'bit' if bits == 1 else 'bits'}")
    return f"To hold them all, give it {' and '.join(needs)}, or scale its input down."


def overflow_json(counts: Sequence[OverflowCount]) -> list[dict[str, Any]]:
    keys = ("layer", "where", "values", "saturations", "wraps")
    return [
        {key: getattr(c, key) for key in keys} | {"format": str(c.format), "fix": remedy(c)} for c in counts
    ]


def overflow_table(counts: Sequence[OverflowCount]) -> Table:
    rows = []
    for c in counts:
        place = c.layer if c.where == "result" else f"{c.layer} ({c.where})"
        rows.append((place, c.format, f"{c.values:,}", f"{c.saturations:,}", f"{c.wraps:,}"))
    header = ("layer", "format", "values", "saturations", "wraps")
    return Table("Overflows (layers not listed cannot overflow)", header, rows)
