"""The command line. Nothing numerical is imported until a command runs."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from robustreg.cli.commands import app


def _say(kind: str, message: object) -> None:
    line = " ".join("".join(c if c.isprintable() else " " for c in str(message)).split())
    print(f"robustreg: {kind}: {line}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return 0, or 1 after an error, 2 after bad usage, 130 if interrupted."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            status = app(list(arguments) or ["--help"], "robustreg", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("ROBUSTREG_DEBUG"):
            raise
        if hasattr(error, "format_message"):  # the parser's errors
            _say("error", f"{error.format_message()} (see --help)")
            return 2
        known = isinstance(error, ValueError | TypeError | AttributeError | OSError)
        _say("error", error if known else f"{type(error).__name__}: {error}")
        return 1
