"""Pieces of messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np


def suggestion(word: object, choices: Iterable[str]) -> str:
    """The end of an error message about a misspelt name; empty if no choice is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(str(word).lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


def examples(values: Any, most: int = 5) -> str:
    """The first few values, for a message."""
    shown = [repr(v.item() if isinstance(v, np.generic) else v) for v in list(values[:most])]
    return ", ".join(shown) + (f" and {len(values) - most} more" if len(values) > most else "")
