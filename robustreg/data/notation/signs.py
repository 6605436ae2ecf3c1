"""How tightly R's signs bind. One table serves terms and arithmetic, as it does in R."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

_COMPARING = ["==", "!=", "<", ">", "<=", ">="]
_INFIX = {"|": 0, "&": 1, **dict.fromkeys(_COMPARING, 3), "+": 4, "-": 4, "*": 5, "/": 5, "%": 5}
_INFIX |= {"%%": 6, "%/%": 6, "%in%": 6, ":": 7, "^": 9, "**": 9}
_PREFIX = {"!": 2, "~": 2, "+": 8, "-": 8}


def combine(items: Iterable[T | str], apply: Callable[[T | None, str, T], T]) -> T:
    """Reduce operands, signs and round brackets to one operand, or raise SyntaxError.

    `apply` gets the left operand (None before a prefix), the sign and the right operand.
    """
    rest = deque(items)

    def operand() -> T:
        first = rest.popleft() if rest else ""
        if not isinstance(first, str):
            return first
        if first in _PREFIX:
            return apply(None, first, chain(_PREFIX[first]))
        if first == "(":
            inner = chain(0)
            if rest and rest.popleft() == ")":
                return inner
        raise SyntaxError

    def chain(loosest: int) -> T:
        left = operand()
        while rest and isinstance(sign := rest[0], str) and _INFIX.get(sign, -1) >= loosest:
            rest.popleft()
            from_left = sign not in ("^", "**")
            left = apply(left, sign, chain(_INFIX[sign] + from_left))
            if sign in _COMPARING and rest and rest[0] in _COMPARING:  # as in 0 < x < 1
                raise SyntaxError
        return left

    whole = chain(0)
    if rest:
        raise SyntaxError
    return whole
