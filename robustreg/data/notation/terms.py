"""R's algebra of terms. A term is a tuple of variables, in the order in which they were typed."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations
from typing import Any

from robustreg.data.notation.signs import combine

MOST_TERMS = 100_000

Term = tuple[Any, ...]


@dataclass
class _Sum:
    """Distinct terms. A `number` is 0 or 1 among terms, which sets the `intercept`, or a power."""

    terms: dict[frozenset[Hashable], Term] = field(default_factory=dict)
    intercept: bool | None = None
    number: int | None = None

    def add(self, terms: Iterable[Term]) -> "_Sum":
        for term in terms:
            self.terms.setdefault(frozenset(term), term)
        return self


def _products(left: Collection[Term], right: Collection[Term]) -> list[Term]:
    if not (left and right):
        raise ValueError("one side of a crossing has no variable")
    if len(left) * len(right) > MOST_TERMS:
        raise ValueError(f"it crosses more than {MOST_TERMS:,} combinations of variables")
    return [tuple(dict.fromkeys(a + b)) for a in left for b in right]


def _joined(terms: Collection[Term]) -> list[Term]:
    """The one term that has all of their variables."""
    return [tuple(chain(*terms))] if terms else []


def _power(base: _Sum, order: int | None) -> _Sum:
    if not order:
        raise SyntaxError
    if list(map(len, base.terms)) == [1]:
        raise ValueError("'^' crosses terms; for a power, write it inside I()")
    crossed = base
    for _ in range(min(order, len(base.terms)) - 1):
        crossed = _Sum().add(_products(base.terms.values(), crossed.terms.values()))
    return _Sum(crossed.terms, base.intercept)


def _apply(left: _Sum | None, sign: str, right: _Sum) -> _Sum:
    left = left or _Sum()
    if sign in ("^", "**"):
        return _power(left, right.number)
    intercept = left.intercept if right.intercept is None else right.intercept != (sign == "-")
    result, a, b = _Sum(left.terms, intercept), left.terms.values(), right.terms.values()
    match sign:
        case "+":
            return result.add(b)
        case "-":
            for key in right.terms:
                result.terms.pop(key, None)
            return result
        case "*":
            return result.add([*b, *_products(a, b)])
        case "/":
            return result.add(_products(_joined(a), b))
    return _Sum({}, intercept).add(_products(a, _joined(b) if sign == "%in%" else b))


def expand(pieces: Iterable[Any], dot: Sequence[Hashable]) -> tuple[list[Term], bool]:
    """The terms by rising order, and whether there is an intercept.

    The pieces are variables and texts: signs, brackets, whole numbers, and "." for those in `dot`.
    """

    def read(piece: Any) -> _Sum | str:
        if piece == "." or not isinstance(piece, str):
            return _Sum().add((variable,) for variable in (dot if piece == "." else [piece]))
        return _Sum({}, piece == "1", int(piece)) if piece.isdigit() else piece

    whole = combine(map(read, pieces), _apply)
    return sorted(whole.terms.values(), key=len), whole.intercept is not False


def _margins(term: Term, removable: Sequence[Hashable]) -> Iterator[frozenset[Hashable]]:
    for count in range(len(removable) + 1):
        for removed in combinations(removable, count):
            yield frozenset(term).difference(removed)


def lost_margin(
    terms: Sequence[Term], factors: Collection[Hashable], intercept: bool
) -> tuple[Term, Term] | None:
    """A term, and a margin of it that R's coding would leave out of the model, if there is one.

    R codes a factor by contrasts if the rest of the term lies within an earlier term, and else by
    a column for each level, as it does the first factor of a model without an intercept. In
    `x:z + x:g`, that leaves the baseline of g without a slope for x.
    """
    if not factors:
        return None
    with_factors = [(k, t) for k, t in enumerate(terms) if any(v in factors for v in t)]
    sets = [frozenset(term) for term in terms]
    listed = {*sets, frozenset()}
    covered = {*sets, frozenset()} if intercept else set(sets)
    for k, term in with_factors:
        rests = {v: sets[k] - {v} for v in term if v in factors}
        for_intercept = not intercept and k == with_factors[0][0]
        full = [
            v
            for v, rest in rests.items()
            if for_intercept or not (rest in listed or any(map(rest.issubset, sets[:k])))
        ]
        covered.update(_margins(term, full))
    for _, term in with_factors:
        for margin in _margins(term, [v for v in term if v in factors]):
            if margin not in covered:
                return term, tuple(v for v in term if v in margin)
    return None
