"""Formulas in R's notation, parsed into terms whose variables refer to columns by alias.

formulaic does the algebra of terms, but sees only aliases, so no name is ever read as code.
"""

import ast
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from robustreg.report.wording import suggestion

MOST_TERMS = 100_000

_WORD = r"[\w.\u0300-\u036f]+"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(
    rf"""`(?P<quoted>[^`]*)`
    |Q\(\s*(?P<mark>["'])(?P<patsy>.*?)(?P=mark)\s*\)
    |(?P<text>"[^"]*"|'[^']*')
    |(?P<number>{NUMBER})(?![\w.]|[ ]+\w)
    |(?P<name>{_WORD}(?:[ ]+{_WORD})*)
    |(?P<sign>%in%|%%|\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)
_CONSTANTS = {"TRUE": "True", "True": "True", "FALSE": "False", "False": "False"}
_CONSTANTS |= {"T": "True", "F": "False", "pi": repr(math.pi), "np.pi": repr(math.pi)}
_CONTRASTS = {"Treatment", "Sum", "Helmert", "Poly"}
_CONTRASTS |= {f"contr.{name.lower()}" for name in _CONTRASTS}
# The words bind as loosely as R's signs do, so that x > 0 & z > 0 needs no brackets.
_PYTHON_SIGNS = {"^": "**", "%%": "%", "%in%": "in", "&": "and", "|": "or", "!": "not", "~": "not"}
_LONG_SUM = re.compile(r"\+ (v\d+(?: \+ v\d+){39})(?= \+)")
_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)


@dataclass(frozen=True)
class Variable:
    """A column, or an expression in which `_0`, `_1`, ... stand for its `columns`."""

    columns: tuple[str, ...]
    code: str = "_0"
    label: str = field(default="", compare=False)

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
        parts = []
        for k, token in enumerate(tokens):
            word, kind = token[0], token.lastgroup
            following = tokens[k + 1][0] if k + 1 < len(tokens) else ""
            if kind == "text":
                parts.append(repr(word[1:-1]))
            elif kind in ("sign", "number"):
                parts.append(_PYTHON_SIGNS.get(word, word))
            elif kind == "name" and following in ("(", "="):
                parts.append(re.sub(r"^(np|numpy)\.", "", word).replace(".", "_"))
            elif word in _CONSTANTS and word not in self.known:
                parts.append(_CONSTANTS[word])
            elif word in _CONTRASTS and word not in self.known:
                parts.append(f"{word.replace('.', '_')}()")
            else:
                name = self.column(token[kind or 0])
                parts.append(columns.setdefault(name, f"_{len(columns)}"))
        label = self.formula[tokens[0].start() : tokens[-1].end()]
        try:
            code = ast.unparse(ast.parse(" ".join(parts), mode="eval"))
        except SyntaxError:
            raise self.error(f"{label!r} is not a valid expression") from None
        if not columns:
            raise self.error(f"{label!r} uses no column")
        variable = Variable(tuple(columns), code, label)
        if variable.is_smooth and (by := _argument(tokens, "by")):
            self.by[variable] = self.plain(by[0]) if len(by) == 1 else self.expression(by)
        return variable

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
            if token.lastgroup == "name" and end < len(tokens) and tokens[end][0] == "(":
                depth = 0
                while depth > 0 or end == k + 1:
                    if end == len(tokens):
                        raise self.error(f"the bracket after {word!r} is not closed")
                    depth += (tokens[end][0] == "(") - (tokens[end][0] == ")")
                    end += 1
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


def _argument(call: list[re.Match[str]], name: str) -> list[re.Match[str]]:
    """The tokens of a call's named argument."""
    depth, start = 0, 0
    for k, token in enumerate(call):
        if depth == 1 and start and token[0] in (",", ")"):
            return call[start:k]
        if depth == 1 and token[0] == "=" and call[k - 1][0] == name:
            start = k + 1
        depth += (token[0] in ("(", "[")) - (token[0] in (")", "]"))
    return []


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
    taken = {*aside, *(name for v in (response, *absorbed, *offsets) for name in v.columns)}
    rest = [name for name in names if name not in taken] if "." in pieces else []
    dot = [Variable((name,), label=name) for name in rest]
    alias = {variable: f"v{k}" for k, variable in enumerate(dict.fromkeys(named + dot))}
    words = [alias[piece] if isinstance(piece, Variable) else piece for piece in pieces]
    _check_size(words, len(dot), reader)
    # formulaic copies the terms so far at each +, so long sums go in as bracketed runs.
    text = _LONG_SUM.sub(r"+ ( \1 )", " ".join(words))
    try:
        context = {"__formulaic_variables_available__": [alias[variable] for variable in dot]}
        found = [
            [factor.expr for factor in t.factors] for t in _PARSER.get_terms(text, context=context)
        ]
    except (FormulaicError, TypeError, ValueError):
        raise reader.error("its signs and brackets do not fit together") from None
    variables = {word: variable for variable, word in alias.items()}
    terms = [tuple(variables[word] for word in term if word != "1") for term in found]
    terms = sorted((term for term in terms + _beside_smooths(terms, reader) if term), key=len)
    if any(response in term for term in terms):
        raise reader.error(f"the response {response.label!r} is also a predictor")
    offsets = [variable for variable in dict.fromkeys(offsets) if (variable,) in terms]
    terms = [term for term in terms if term[1:] or term[0] not in offsets]
    if any("offset(" in variable.code for term in terms for variable in term):
        raise reader.error("offset() must be a term of its own")
    swept = set(rest) - {v.label for v in named if v.is_column}
    return Formula(response, terms, swept, ["1"] in found or bool(absorbed), offsets, absorbed)


def _check_size(words: list[str], n_swept: int, reader: _Reader) -> None:
    """Refuse crossings that would take minutes to expand."""
    sizes = [0]  # the variables seen before each word
    opened: list[int] = []
    for k, word in enumerate(words):
        sizes.append(sizes[-1] + (n_swept if word == "." else word.startswith("v")))
        start = opened.pop() if word == ")" and opened else k
        opened += [k] * (word == "(")
        sign, operand = (words[k + 1 : k + 3] + ["", ""])[:2]
        power = int(operand) if sign in ("^", "**") and operand.isdigit() else 1
        power += sign in ("*", ":") and operand == "." and word == "."
        if power * math.log(max(sizes[-1] - sizes[start], 1)) > math.log(MOST_TERMS):
            raise reader.error(f"it crosses more than {MOST_TERMS:,} combinations of variables")
