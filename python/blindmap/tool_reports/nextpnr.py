"""nextpnr's --report of an ECP5."""

import json

from blindmap.tool_reports.model import Report, Unreadable

# A carry cell is two LUTs, and nextpnr counts it so.
_CELLS = {"lut": "TRELLIS_COMB", "ff": "TRELLIS_FF", "dsp": "MULT18X18D", "bram_18k": "DP16KD"}


def read_nextpnr(text: str) -> Report:
    try:
        document = json.loads(text)
        cells = {name: document["utilization"][cell] for name, cell in _CELLS.items()}
        used, available = (
            {name: int(cell[key]) for name, cell in cells.items()} for key in ("used", "available")
        )
        clocks = [(float(each["achieved"]), float(each["constraint"])) for each in document["fmax"].values()]
        achieved, wanted = min(clocks, key=lambda clock: 1 / clock[1] - 1 / clock[0])
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise Unreadable("it is not nextpnr's complete report of an ECP5 design with a clock") from error
    slack = round(1000 / wanted - 1000 / achieved, 3)
    missed = f"Timing is not met: it reaches {achieved:.2f} of {wanted:g} MHz, and the slack is {slack:g} ns."
    return Report(
        kind="nextpnr",
        tool="nextpnr",
        available=available,
        clock_ns=round(1000 / wanted, 3),
        fmax_mhz=int(achieved * 100) / 100,
        wns_ns=slack,
        failures=((missed,) if achieved < wanted else ()),
        **used,  # type: ignore[arg-type]
    )
