"""The errors that reach users. The command line prints their text and exits with their status."""

import re


class BlindmapError(Exception):
    """Base of every error that blindmap raises on purpose."""

    exit_status = 2
    """What the command exits with."""


class InputError(BlindmapError, ValueError):
    """A file, model or option that cannot be used. The text names the cause and the remedy."""


class MissingToolError(BlindmapError):
    """A program or optional package is absent and could not be fetched."""


class CheckFailed(BlindmapError):
    """The work ran, and its result is wrong or outside a limit."""

    exit_status = 1
    """What the command exits with."""


class ToolError(CheckFailed):
    """A compiler, simulator or synthesis tool failed, so nothing it left behind counts."""


def brief(error: BaseException) -> str:
    """The first line of another library's error that says something."""
    lines = re.sub(r"\x1b\[\d+m", "", str(error)).split("\n")
    said = (
        line.strip() for line in lines if line.strip() and not line.startswith("Exception encountered when")
    )
    return next(said, type(error).__name__)[:300]
