"""Progress for long work. Silent in the library; the command line shows it on standard error."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("blindmap")

SECONDS_BETWEEN_LINES = 10


@contextmanager
def step(doing: str) -> Iterator[None]:
    """Announce one step, and its duration if it was long."""
    log.info("%s ...", doing)
    start = time.monotonic()
    yield
    if (seconds := time.monotonic() - start) >= SECONDS_BETWEEN_LINES:
        log.info("  done in %.0f s", seconds)


def track(items: Iterable[T], doing: str, total: int) -> Iterator[T]:
    """Yield `items`, with a line now and then. Lines, not a bar, so that batch logs stay readable."""
    start = last = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last >= SECONDS_BETWEEN_LINES and done < total:
            left = (now - start) / done * (total - done)
            log.info("  %s: %s of %s, about %.0f s left", doing, f"{done:,}", f"{total:,}", left)
            last = now


class HeldWarnings(logging.Filter):
    """Warnings that were held back."""

    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def filter(self, record: logging.LogRecord) -> bool:
        is_progress = record.levelno < logging.WARNING and record.module == "progress"
        self.records += [] if is_progress else [record]
        return is_progress


@contextmanager
def hushed() -> Iterator[HeldWarnings]:
    """Show only progress, and keep the other messages for the caller to store."""
    # First, because a record stops at the filter that holds it, and the innermost work must see its own.
    log.filters.insert(0, held := HeldWarnings())
    try:
        yield held
    finally:
        log.removeFilter(held)
