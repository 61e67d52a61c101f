"""How many windows the RTL can judge within --rtl-events, which counts patches."""

from collections.abc import Sequence

from blindmap.dqm.deploy.judging import DistinctPatches
from blindmap.dqm.deploy.sample import MapSample
from blindmap.dqm.member import Member
from blindmap.errors import InputError

# A clean window, and one with a dead channel.
CHECKED_WINDOWS = 2


def require_a_window(events: int | None, patches: int) -> None:
    """Before training, which sets the exact least. `patches` are a clean window's, in every network."""
    if events and events <= (least := (CHECKED_WINDOWS + 1) * patches):
        raise InputError(f"The RTL judges whole windows, so here --rtl-events is more than {least}.")


def windows_within(events: int, members: Sequence[Member], sample: MapSample, has_boxes: bool) -> int:
    """Those that fit after the decision's own checks, which include a faulty box if there are boxes."""
    spent = (CHECKED_WINDOWS + has_boxes) * sample.window * sum(len(member.patches) for member in members)
    for window in range(len(sample)):
        part = sample.part(slice(window, window + 1))
        spent += sum(len(DistinctPatches(member, part).pixels) for member in members)
        if spent > events and not window:
            raise InputError(f"The RTL judges whole windows, so here --rtl-events is at least {spent}.")
        if spent > events:
            return window
    return len(sample)
