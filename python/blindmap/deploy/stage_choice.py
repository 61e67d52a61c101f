"""`deploy --stages`: what may be left out, and what is then said."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from blindmap.deploy.recipe import DeployOptions
from blindmap.design import STAGES
from blindmap.errors import InputError
from blindmap.labels import find
from blindmap.report.wording import joined

IN_WORDS = {
    "quantized": "the quantized model",
    "hls": "the C simulation",
    "emulator": "the emulator",
    "rtl": "the RTL",
}
NOTHING_COMPARED = "No two stages ran that must be equal, so no agreement was checked."
# An interval is measured between two events.
FEWEST_RTL_EVENTS = 2


def parse_stages(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """From names, which commas may join, in the order in which they run. None stands for all."""
    if given is None:
        return ()
    words = (given if isinstance(given, str) else ",".join(given)).replace(",", " ").split()
    if not (named := {find(word, STAGES, "stage") for word in words}):
        raise InputError(f"--stages names no stage. There are: {', '.join(STAGES)}.")
    return tuple(stage for stage in STAGES if stage in named)


def require_stage_options(options: DeployOptions) -> None:
    """Refuse stages that give no firmware's scores, and options of a stage that does not run."""
    if not (options.runs("hls") or options.runs("emulator")):
        raise InputError("--stages needs emulator or hls, for the firmware's scores.")
    for name in ("rtl", "rtl_events", "register_inputs", "waves"):
        if getattr(options, name) and not options.runs("rtl"):
            raise InputError(f"--{name.replace('_', '-')} needs the rtl stage. Add it to --stages.")
    require_rtl_events(options.rtl_events)


def require_rtl_events(events: int | None) -> None:
    """Refuse a share that is too small to measure."""
    if events is not None and events < FEWEST_RTL_EVENTS:
        raise InputError(f"--rtl-events is at least {FEWEST_RTL_EVENTS}, not {events}.")


def require_framework(options: DeployOptions, framework: str | None) -> None:
    """Limits on how far firmware departs from the `framework` stage need that stage."""
    has_limits = options.min_rank_correlation is not None or options.max_changed is not None
    if has_limits and framework and not options.runs(framework):
        raise InputError(f"--min-rank-correlation and --max-changed need {framework}. Add it to --stages.")


def held_to(is_exact: bool, stages: Sequence[str]) -> str:
    """The first of these stages that the later ones must equal."""
    return next(stage for stage in (*("quantized",) * is_exact, "hls", "emulator") if stage in stages)


def skipped_note(skipped: Sequence[str]) -> list[str]:
    """A finding, if any stage was left out."""
    if not skipped:
        return []
    said = f"Skipped by --stages, and so not checked: {joined(list(skipped))}."
    return [said + " No RTL was written." * ("rtl" in skipped)]


def no_rtl(deployment: Path) -> str:
    """Why a later command cannot go on."""
    return f"{deployment} has no RTL, since --stages left out rtl. Deploy it again with that stage."
