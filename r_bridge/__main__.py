"""`python -m r_bridge`: cross-check robustreg against R, on a file or on the shipped data."""

import argparse
import sys

from r_bridge.report import crosscheck
from robustreg.data.frame import model_frame
from robustreg.reading import read_table


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m r_bridge",
        description="Fit the same models with robustreg and with R, and compare them.",
        epilog="Exit status: 0 if all that ran agrees, 1 on a mismatch, 2 if nothing could be run.",
    )
    parser.add_argument("file", nargs="?", help="CSV, TSV or xlsx; by default the shipped data")
    parser.add_argument("formula", nargs="?", help="such as 'y ~ .'")
    given = parser.parse_args(arguments)
    if given.file is not None and given.formula is None:
        parser.error("a file needs a formula, such as 'y ~ .'")
    try:
        if given.file is None:
            report = crosscheck()
        else:
            frame = model_frame(given.formula, read_table(given.file))
            report = crosscheck(frame.data.X, frame.data.y)
            report.notes.extend(frame.notes)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(report)
    return 0 if report.ok else 1 if len(report.mismatches) else 2


if __name__ == "__main__":
    sys.exit(main())
