"""Formulas in R's notation, parsed into terms whose variables refer to columns by alias.

No name of a column is ever read as code.
"""

import ast
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from keyword import iskeyword

from robustreg.data.notation.signs import combine
from robustreg.data.notation.terms import expand
from robustreg.report.wording import suggestion

_WORD = r"[\w.\u0300-\u036f]+"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(
    rf"""`(?P<quoted>[^`]*)`
    |Q\(\s*(?P<mark>["'])(?P<patsy>.*?)(?P=mark)\s*\)
    |(?P<text>"[^"]*"|'[^']*')
    |(?P<number>{NUMBER})(?![\w.]|[ ]+\w)
    |(?P<name>(?:(?:base|stats|splines)::)?{_WORD}(?:[ ]+{_WORD})*)
    |(?P<sign>%in%|%%|%/%|\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)
_CONSTANTS: dict[str, float] = {
    "TRUE": True,
    "True": True,
    "T": True,
    "FALSE": False,
    "False": False,
    "F": False,
}
_CONSTANTS |= {"pi": math.pi, "np.pi": math.pi, "Inf": math.inf, "np.inf": math.inf}
_R_CONTRASTS = ("treatment", "sum", "helmert", "poly", "SAS")
_CONTRASTS = {"Treatment", "Sum", "Helmert", "Poly", *(f"contr.{name}" for name in _R_CONTRASTS)}
_PREFIXES = {"+": ast.UAdd, "-": ast.USub, "!": ast.Not, "~": ast.Not}
_ARITHMETIC = {"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "^": ast.Pow}
_ARITHMETIC |= {"**": ast.Pow, "%%": ast.Mod, "%": ast.Mod, "%/%": ast.FloorDiv}
_COMPARISONS = {"==": ast.Eq, "!=": ast.NotEq, "<": ast.Lt, "<=": ast.LtE, ">": ast.Gt}
_COMPARISONS |= {">=": ast.GtE, "%in%": ast.In}


@dataclass(frozen=True)
class Variable:
    """A column, or an expression in which `_0`, `_1`, ... stand for its `columns`."""

    columns: tuple[str, ...]
    code: str = "_0"
    label: str = field(default="", compare=False)

    def __hash__(self) -> int:
        return hash(self.columns)  # quicker than that of all fields, on thousands of columns

    @property
    def is_column(self) -> bool:
        return self.code == "_0"

    @property
    def is_smooth(self) -> bool:
        return self.code.startswith("s(")


@dataclass(frozen=True)
class Formula:
    """The response, the terms by rising order, and the columns that only `.` brought in.

    `absorbed` are the factors after `|`.
    """

    response: Variable
    terms: list[tuple[Variable, ...]]
    swept: set[str]
    intercept: bool
    offsets: list[Variable]
    absorbed: list[Variable]


class _Reader:
    """Reads the tokens of one formula against the names of the columns."""

    def __init__(self, formula: str, names: Sequence[str]) -> None:
        self.formula, self.names = formula, names
        self.known = {unicodedata.normalize("NFC", name): name for name in names}
        self.by: dict[Variable, Variable] = {}  # of each smooth term that has one

    def column(self, word: str) -> str:
        name = self.known.get(unicodedata.normalize("NFC", word))
        if name is None:  # another case will do, where only one column matches
            spelling = unicodedata.normalize("NFC", word).casefold()
            alike = [name for key, name in self.known.items() if key.casefold() == spelling]
            is_interval = {f"{word}_lo", f"{word}_hi"} <= self.known.keys()
            if len(alike) == 1 and not is_interval:
                return alike[0]
            hint = suggestion(word, self.names)
            if is_interval:
                hint = " It stands for an interval, and only fit takes intervals."
            hint = hint or f" Its first columns: {', '.join(map(repr, self.names[:8]))}."
            raise ValueError(f"The formula names {word!r}, which is not in the data.{hint}")
        return name

    def error(self, problem: str) -> ValueError:
        return ValueError(f"Cannot read the formula {self.formula[:200]!r}: {problem}.")

    def expression(self, tokens: list[re.Match[str]]) -> Variable:
        """Tokens in which signs have their arithmetic meaning."""
        columns: dict[str, str] = {}
        label = self.formula[tokens[0].start() : tokens[-1].end()]
        try:
            code = ast.unparse(self.tree(tokens, columns))
        except (SyntaxError, RecursionError):
            raise self.error(f"{label!r} is not a valid expression") from None
        if not columns:
            raise self.error(f"{label!r} uses no column")
        variable = Variable(tuple(columns), code, label)
        if variable.is_smooth and (by := _argument(tokens, "by")):
            self.by[variable] = self.plain(by[0]) if len(by) == 1 else self.expression(by)
        return variable

    def tree(self, tokens: list[re.Match[str]], columns: dict[str, str]) -> ast.expr:
        """An expression under R's precedence. Its `columns` are collected, with their aliases."""
        items: list[ast.expr | str] = []
        k = 0
        while k < len(tokens):
            token, called = tokens[k], _opens_call(tokens, k)
            if called or token[0] in ("(", "["):
                parts, k = _bracketed(tokens, k + called)
                if called:
                    items.append(self.call(token[0], parts, columns))
                else:
                    inner = [self.tree(part, columns) for part in parts]
                    items.append(
                        inner[0] if token[0] == "(" and len(inner) == 1 else ast.List(inner)
                    )
            else:
                items.append(token[0] if token.lastgroup == "sign" else self.leaf(token, columns))
                k += 1
        return combine(items, _operation)

    def call(
        self, word: str, parts: list[list[re.Match[str]]], columns: dict[str, str]
    ) -> ast.expr:
        arguments, keywords = [], []
        for k, part in enumerate(parts):
            named = len(part) > 2 and part[0].lastgroup == "name" and part[1][0] == "="
            given = part[2:] if named else part
            short = given[0][0].strip("\"'").removeprefix("contr.") if len(given) == 1 else ""
            is_contrasts = word == "C" and (part[0][0] == "contr" if named else k == 1)
            if is_contrasts and short in _R_CONTRASTS and given[0][0][1:-1] != short:
                value = _call(f"contr.{short}", [])  # C(g, sum), or C(g, "contr.sum")
            else:
                value = self.tree(given, columns)
            if named:
                keywords.append(ast.keyword(_identifier(part[0][0]), value))
            else:
                arguments.append(value)
        return _call(re.sub(r"^(np\.|numpy\.|\w+::)", "", word), arguments, keywords)

    def leaf(self, token: re.Match[str], columns: dict[str, str]) -> ast.expr:
        word, kind = token[0], token.lastgroup
        if kind == "text":
            return ast.Constant(word[1:-1])
        if kind == "number" or (word not in self.known and re.fullmatch(r"\d+L", word)):
            whole = re.fullmatch(r"(\d{1,15})L?", word)
            return ast.Constant(int(whole[1]) if whole else float(word.rstrip("L")))
        if word in _CONSTANTS and word not in self.known:
            return ast.Constant(_CONSTANTS[word])
        if word in _CONTRASTS and word not in self.known:
            return _call(word, [])
        return ast.Name(columns.setdefault(self.column(token[kind or 0]), f"_{len(columns)}"))

    def plain(self, token: re.Match[str]) -> Variable:
        word = token[token.lastgroup or 0]
        name = self.column(word[1:-1] if token.lastgroup == "text" else word)
        return Variable((name,), label=name)

    def split_absorbed(
        self, tokens: list[re.Match[str]]
    ) -> tuple[list[re.Match[str]], list[Variable]]:
        """The tokens before a `|` that is outside all brackets, and the factors after it."""
        depths = accumulate((token[0] == "(") - (token[0] == ")") for token in tokens)
        bars = [k for k, depth in enumerate(depths) if tokens[k][0] == "|" and not depth]
        if not bars:
            return tokens, []
        pieces = list(self.right_side(tokens[bars[0] + 1 :]))
        factors = [piece for piece in pieces[::2] if isinstance(piece, Variable)]
        if (
            not bars[0]
            or pieces[1::2] != ["+"] * (len(factors) - 1)
            or len(pieces) != 2 * len(factors) - 1
        ):
            raise self.error("absorbed factors are written as in 'y ~ x | firm + year'")
        # C() reads a column as levels, whatever it holds.
        coded = [v if v.code.startswith("C(") else replace(v, code=f"C({v.code})") for v in factors]
        return tokens[: bars[0]], list(dict.fromkeys(coded))

    def right_side(self, tokens: list[re.Match[str]]) -> Iterator[Variable | str]:
        """The variables, and the signs and numbers between them."""
        k = 0
        while k < len(tokens):
            token, word, end = tokens[k], tokens[k][0], k + 1
            if _opens_call(tokens, k):
                try:
                    end = _bracketed(tokens, end)[1]
                except SyntaxError:
                    raise self.error(f"the bracket after {word!r} is not closed") from None
                yield self.expression(tokens[k:end])
            elif word == "." or token.lastgroup == "sign":
                if word not in (".", "+", "-", "*", "/", ":", "^", "**", "(", ")", "%in%"):
                    raise self.error(f"{word!r} has no meaning there; put arithmetic inside I()")
                yield word
            elif token.lastgroup == "number" and k and tokens[k - 1][0] in ("^", "**"):
                if tokens[k - 2][0] not in (".", ")") or not word.isdigit():
                    base = tokens[k - 2][0]
                    raise self.error(f"'^' crosses terms; for a power, write I({base}^{word})")
                yield word
            elif word in ("0", "1"):
                if word in self.known:
                    raise self.error(
                        f"{word} may mean the intercept; for the column, write `{word}`"
                    )
                yield word
            elif token.lastgroup == "number" and word not in self.known:
                raise self.error(f"{word} is not a term; put arithmetic inside I()")
            else:
                yield self.plain(token)
            k = end


def _opens_call(tokens: list[re.Match[str]], k: int) -> bool:
    return tokens[k].lastgroup == "name" and k + 1 < len(tokens) and tokens[k + 1][0] == "("


def _bracketed(tokens: list[re.Match[str]], opening: int) -> tuple[list[list[re.Match[str]]], int]:
    """The parts between a bracket's commas, and the position after its partner."""
    depth, parts, start = 0, [], opening + 1
    for k in range(opening, len(tokens)):
        word = tokens[k][0]
        depth += (word in ("(", "[")) - (word in (")", "]"))
        if (depth == 1 and word == ",") or (not depth and k > start):
            parts.append(tokens[start:k])
            start = k + 1
        if not depth:
            return parts, k + 1
    raise SyntaxError


def _identifier(word: str) -> str:
    if not (name := word.replace(".", "_")).isidentifier() or iskeyword(name):
        raise SyntaxError
    return name


def _call(word: str, arguments: list[ast.expr], keywords: Sequence[ast.keyword] = ()) -> ast.expr:
    return ast.Call(ast.Name(_identifier(word)), arguments, list(keywords))


def _operation(left: ast.expr | None, sign: str, right: ast.expr) -> ast.expr:
    if left is None:
        return ast.UnaryOp(_PREFIXES[sign](), right)
    if sign in _ARITHMETIC:
        return ast.BinOp(left, _ARITHMETIC[sign](), right)
    if sign in _COMPARISONS:
        return ast.Compare(left, [_COMPARISONS[sign]()], [right])
    if sign == ":":
        return _call("seq", [left, right])
    return ast.BoolOp(ast.And() if sign == "&" else ast.Or(), [left, right])


def _argument(call: list[re.Match[str]], name: str) -> list[re.Match[str]]:
    """The tokens of a call's named argument."""
    parts = _bracketed(call, 1)[0]
    return next((part[2:] for part in parts if [t[0] for t in part[:2]] == [name, "="]), [])


def _beside_smooths(terms: list[tuple[Variable, ...]], reader: _Reader) -> list[tuple[Variable]]:
    """The `by` variables that are not yet terms. Curves are centred, so they need those too."""
    for term in terms:
        if len(term) > 1 and any(variable.is_smooth for variable in term):
            raise reader.error("s() cannot be crossed; for a curve per level, write s(x, by=g)")
    alone = {term[0].columns for term in terms if len(term) == 1 and not term[0].is_smooth}
    wanted = {by.columns: by for smooth, by in reader.by.items() if (smooth,) in terms}
    return [(by,) for columns, by in wanted.items() if columns not in alone]


def parse(formula: str, names: Sequence[str], aside: Collection[str] = ()) -> Formula:
    """Parse `response ~ terms` against the names of the columns.

    `.` stands for every column that the response does not use and that is not set `aside`.
    """
    if not isinstance(formula, str):
        raise TypeError(
            f"The formula must be text such as 'y ~ x1 + x2'; got {type(formula).__name__}. "
            "For arrays, use an estimator: rr.AdaptiveRegressor().fit(X, y)."
        )
    reader = _Reader(formula, names)
    tokens = list(_TOKEN.finditer(formula))
    split = next((k for k, token in enumerate(tokens) if token[0] == "~"), 0)
    left, right = tokens[:split], tokens[split + 1 :]
    if not (left and right):
        raise reader.error("it must have the form 'response ~ predictors'")
    response = reader.plain(left[0]) if len(left) == 1 else reader.expression(left)

    right, absorbed = reader.split_absorbed(right)
    pieces = list(reader.right_side(right))
    named = [piece for piece in pieces if isinstance(piece, Variable)]
    offsets = [variable for variable in named if variable.code.startswith("offset(")]
    taken = {*aside, *(name for v in (response, *absorbed) for name in v.columns)}
    rest = [name for name in names if name not in taken] if "." in pieces else []
    try:
        terms, intercept = expand(pieces, [Variable((name,), label=name) for name in rest])
    except (SyntaxError, RecursionError):
        raise reader.error("its signs and brackets do not fit together") from None
    except ValueError as error:
        raise reader.error(str(error)) from None
    terms = sorted(terms + _beside_smooths(terms, reader), key=len)
    if any(response in term for term in terms):
        raise reader.error(f"the response {response.label!r} is also a predictor")
    offsets = list(dict.fromkeys(offsets))
    alone = all((variable,) in terms for variable in offsets)  # R would keep `- offset(z)`
    terms = [term for term in terms if term[1:] or term[0] not in offsets]
    if not alone or any("offset(" in variable.code for term in terms for variable in term):
        raise reader.error("offset() must be added as a term of its own")
    swept = set(rest) - {v.label for v in named if v.is_column}
    return Formula(response, terms, swept, intercept or bool(absorbed), offsets, absorbed)
