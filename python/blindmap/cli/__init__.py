"""The `blindmap` command. Each module in `commands/` adds its own with `register(app)`."""

import errno
import gc
import io
import logging
import pkgutil
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from blindmap.cli import commands
from blindmap.errors import BlindmapError
from blindmap.progress import log

INTERRUPTED = 130
# The modules that `make light` leaves out.
HEAVY = (
    *("brevitas", "cocotb", "cocotb_tools", "conifer", "dask", "distributed", "hdf5plugin"),
    *("keras", "onnx", "ot", "qkeras", "qonnx", "rattler", "serial", "tensorflow", "torch"),
    *("cryptography", "pyslang", "xgboost", "zuko"),
)
_REMEDIES = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT),
        "Free some space, or move --out, BLINDMAP_CACHE or TMPDIR, and run again.",
    ),
    **dict.fromkeys((errno.EACCES, errno.EROFS), "Check its permissions, or choose another folder."),
}


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        sys.stderr.write(f"{prefix}{record.getMessage()}\n")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        sys.stdout.write(f"blindmap {metadata.version('blindmap')}\n")
        raise typer.Exit


def build_app(only: str | None = None) -> typer.Typer:
    """With every command, or just the one that `only` names, which starts sooner."""
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )

    @app.callback()
    def _root(
        version: Annotated[
            bool, typer.Option("--version", help="Show the version.", callback=_show_version)
        ] = False,
    ) -> None:
        """Take a neural network to simulated FPGA firmware, and measure which events each stage keeps."""

    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [only] if only in names else names:
        import_module(f"{commands.__name__}.{name}").register(app)
    return app


def run(arguments: list[str]) -> int:
    """Run one command and return its exit status: 0 done, 1 a check failed, 2 bad input or usage."""
    handler, level, propagate = _Lines(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        build_app(*arguments[:1])(arguments, prog_name="blindmap")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            sys.stderr.write(
                "Interrupted. Finished files are complete, and the next run reuses cached work.\n"
            )
        return int(stop.code or 0)
    except (BlindmapError, OSError, MemoryError, ModuleNotFoundError) as error:
        sys.stderr.write(f"error: {_explained(error)}\n")
        return error.exit_status if isinstance(error, BlindmapError) else 2
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
    return 0


def _explained(error: Exception) -> str:
    if isinstance(missing := error.__cause__ or error, ModuleNotFoundError) and missing.name in HEAVY:
        return f"This needs {missing.name}, which the light install leaves out. Install it all: make setup."
    if isinstance(error, MemoryError):
        return "Out of memory. Give fewer events, or use a larger machine."
    if isinstance(error, OSError) and " requested and " in str(error):
        # NumPy reports a short write so, with no error number.
        return f"A file could not be written in full, so the disk is probably full. {_REMEDIES[errno.ENOSPC]}"
    if isinstance(error, OSError) and (remedy := _REMEDIES.get(error.errno or 0)):
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}. {remedy}"
    return str(error)


def main() -> None:
    # Imports make many objects and no garbage. At the default, 700, collecting is a tenth of start-up.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A batch job's locale may lack the letters in a user's names.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A batch system's stop, or a closed terminal, cleans up as Ctrl-C does. nohup's choice stands.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))
