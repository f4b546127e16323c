"""Arithmetic text to SymPy and on to arrays, without ever running the text.

`sympify` and `parse_expr` evaluate their input and give names such as E, I and N meanings of their own, so
this walks Python's syntax tree and accepts only numbers, the caller's names, operators and listed functions.
"""

import ast
import keyword
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import sympy
from typing_extensions import Self

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.types import Array

MAX_LENGTH = 2000
MAX_DEPTH = 60
MAX_EXPONENT = 100
MAX_NESTING = 10  # of functions and powers
MAX_COMPARED = 40  # arguments of all its min and max, which SymPy compares in pairs
MAX_DERIVED_SIZE = 50_000  # operations in all its second derivatives
_LARGEST_EXACT = 10**9
_LARGEST_EXACT_CONSTANT = 12  # operations
_LARGEST_VALUE = 1e30

ELEMENTARY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log")
_FUNCTIONS = {name.lower(): getattr(sympy, name) for name in (*ELEMENTARY, "sqrt", "Abs", "sign", "Min", "Max")}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
RESERVED_NAMES = frozenset({"pi", *_FUNCTIONS})
_OF_A_REAL = ("abs", "sign", "sinh", "cosh", "tanh")
_PASTED = str.maketrans(
    {"^": "**", "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{MULTIPLICATION SIGN}": "*", "\N{MIDDLE DOT}": "*"}
)

# Python's keywords, `lambda` above all, are fair names for a parameter; they are marked while parsing.
_KEYWORD = re.compile(rf"\b({'|'.join(keyword.kwlist)})\b")
_KEYWORD_MARK = "__keyword"


class DeclaredReal(sympy.Function):  # type: ignore[misc]
    """Its argument, declared to be real.

    SymPy takes u/a, sqrt(u) and log(u) for complex. Under the functions `_OF_A_REAL` it then multiplies them out
    into real and imaginary parts, which takes unbounded time and leaves derivatives that cannot be evaluated.
    """

    is_real = True

    @classmethod
    def eval(cls, argument: sympy.Expr) -> sympy.Expr | None:
        return argument if argument.is_number or argument.is_polynomial() else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.One

    def as_real_imag(self, deep: bool = True, **hints: Any) -> tuple[Self, sympy.Expr]:
        return self, sympy.S.Zero

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(self.args[0])})"

    _latex = _numpycode = _sympystr


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def parse(text: str, names: Iterable[str]) -> sympy.Expr:
    """The expression that `text` spells, in the symbols `names`."""
    return _parsed(text, tuple(names))


@lru_cache(1024)
def _parsed(text: str, names: tuple[str, ...]) -> sympy.Expr:
    tree = _syntax_tree(text)
    if sum(len(call.args) for call in _comparisons(tree)) > MAX_COMPARED:
        raise InputError(f"min and max may have {MAX_COMPARED} arguments in all. Use fewer, or a table for a shape.")
    parsed = _convert(tree, {name: symbol(name) for name in names}, depth=0, nesting=0)
    if _derived_sizes(parsed)[2] > MAX_DERIVED_SIZE:
        raise InputError(
            f"the expression's second derivatives would have more than {MAX_DERIVED_SIZE:,} operations. Write a long "
            "product as a sum of shorter ones."
        )
    return parsed


def _derived_sizes(expression: sympy.Expr) -> tuple[int, int, int]:
    """About how many operations it has, and all its first and second derivatives, without taking them."""
    if not expression.args:
        return 1, int(expression.is_Symbol), 0
    parts = list(map(_derived_sizes, expression.args))
    size, first, second = map(sum, zip(*parts, strict=True))
    # The product and chain rules copy the whole, once for each part that varies.
    copies = 0 if expression.is_Add else sum(part[1] > 0 for part in parts)
    return size + 1, copies * size + first, copies**2 * size + 2 * copies * first + second


def _comparisons(tree: ast.expr) -> list[ast.Call]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if isinstance(call.func, ast.Name) and call.func.id in ("min", "max")]


def names_in(text: str) -> set[str]:
    names = (node.id for node in ast.walk(_syntax_tree(text)) if isinstance(node, ast.Name))
    return {name.removesuffix(_KEYWORD_MARK) for name in names}


def normalize(text: str) -> str:
    """`text` without its spacing and needless brackets."""
    return ast.unparse(_syntax_tree(text)).replace(_KEYWORD_MARK, "").replace(" ", "")


def vectorize(expressions: Sequence[sympy.Expr], names: Sequence[str]) -> Callable[..., list[Array | float]]:
    """A function of one array or number a name. A constant expression comes back as a number."""
    return _vectorized(tuple(expressions), tuple(names))


@lru_cache(256)
def _vectorized(expressions: tuple[sympy.Expr, ...], names: tuple[str, ...]) -> Callable[..., list[Array | float]]:
    # Names of our own, since a user's may be a keyword or hide one of numpy's.
    safe = {symbol(name): symbol(f"a{place}") for place, name in enumerate(names)}
    # SymPy's own code for a step fails where it compares an array and a number at once.
    renamed = [formula.xreplace(safe).replace(sympy.Heaviside, sympy.Function("heaviside")) for formula in expressions]
    return sympy.lambdify(list(safe.values()), renamed, "numpy", cse=True, docstring_limit=0)


def of_time(expression: sympy.Expr, parameters: Mapping[str, float]) -> Callable[[Array | float], Array]:
    """An expression in t and the parameters as a function. Its values have the shape of t, and need not be finite."""
    function, values = vectorize([expression], ["t", *parameters]), list(map(np.float64, parameters.values()))

    def at(t: Array | float) -> Array:
        with np.errstate(all="ignore"):
            return function(np.asarray(t, float), *values)[0] + np.zeros(np.shape(t))

    return at


def derivative(expression: sympy.Expr, by: sympy.Symbol) -> sympy.Expr:
    """A kink (abs, min, max) has no curvature on either side."""
    return expression.diff(by).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)


def evaluate(text: str, points: Array, parameters: Mapping[str, float], t: Array | None = None) -> Array:
    """An expression's value at each x, or each row of x and y (m). Given times `t` (s) it may hold t, one a row."""
    points = points[:, None] if points.ndim == 1 else points
    variables = dict(zip("xy", points.T, strict=False)) | ({} if t is None else {"t": t[:, None]})
    names = [*variables, *parameters]
    with np.errstate(all="ignore"):
        (value,) = vectorize([parse(text, names)], names)(*variables.values(), *map(np.float64, parameters.values()))
    values = np.broadcast_to(value, len(points) if t is None else (len(t), len(points))).astype(float)
    if not (finite := np.abs(values) <= _LARGEST_VALUE).all():
        where = place_text(points[np.nonzero(~finite)[-1][0]])
        raise InputError(
            f"{quoted(text)} is not finite (NaN, or beyond {_LARGEST_VALUE:g}) at {where}. "
            "Look for a division by zero, or a root or logarithm of a negative number."
        )
    return values


def constant(text: str, parameters: Mapping[str, float]) -> float:
    """The value of an expression in the parameters alone."""
    used, function = _of_parameters(text, tuple(parameters))
    with np.errstate(all="ignore"):
        (value,) = function(*(np.float64(parameters[name]) for name in used))
    if not np.abs(value) <= _LARGEST_VALUE:
        raise InputError(f"{quoted(text)} is not finite (NaN, or beyond {_LARGEST_VALUE:g}). Correct it.")
    return float(value)


@lru_cache(4096)
def _of_parameters(text: str, names: tuple[str, ...]) -> tuple[list[str], Callable[..., list[Array | float]]]:
    parsed = parse(text, names)
    used = [name for name in names if parsed.has(symbol(name))]
    values: list[Array | float] = [] if used else [float(parsed)]
    return used, vectorize([parsed], used) if used else lambda: values


def place_text(point: Iterable[float]) -> str:
    return ", ".join(f"{axis} = {at:.6g}" for axis, at in zip("xy", point, strict=False))


def _syntax_tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression has {len(text)} characters; the limit is {MAX_LENGTH}. Shorten it.")
    source = " ".join(text.split()).translate(_PASTED)
    if "#" in source:
        raise InputError(f"{quoted(text)} holds a '#'. Put a comment outside the expression.")
    source = _KEYWORD.sub(rf"\1{_KEYWORD_MARK}", source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the expression {quoted(text)}. Check its brackets, and write products as 2*x."
        ) from None
    for call in _comparisons(tree):
        _check_commas(call, source.encode())
    return tree


def _check_commas(call: ast.Call, source: bytes) -> None:
    """min(x, 0,3) is valid, but hardly meant."""
    gaps = [source[(one.end_col_offset or 1) - 1 : other.col_offset + 1] for one, other in pairwise(call.args)]
    if any(b", " in gap for gap in gaps) and (tight := [gap for gap in gaps if re.fullmatch(rb"\d,\d", gap)]):
        raise InputError(
            f"'{tight[0].decode()}' in {_show(call)} may hold a decimal comma. Write decimals with a point, and put "
            "a space after a comma between arguments."
        )


def _convert(node: ast.expr, symbols: Mapping[str, sympy.Symbol], depth: int, nesting: int) -> sympy.Expr:
    if depth > MAX_DEPTH:
        raise InputError(f"the expression is more than {MAX_DEPTH} operations deep. Bracket parts of a long sum.")
    nesting += isinstance(node, ast.Call) or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow))
    if nesting > MAX_NESTING:
        raise InputError(f"functions and powers are nested more than {MAX_NESTING} deep. Simplify the expression.")

    def operand(child: ast.expr) -> sympy.Expr:
        return _convert(child, symbols, depth + 1, nesting)

    match node:
        case ast.Constant(value=int() | float() as number):
            exact = isinstance(number, int)
            return _bounded(sympy.Integer(number) if exact else sympy.Float(number, 17), node)
        case ast.Name(id=name):
            return _lookup(name.removesuffix(_KEYWORD_MARK), symbols)
        case ast.UnaryOp(op=ast.USub()):
            return -operand(node.operand)
        case ast.UnaryOp(op=ast.UAdd()):
            return operand(node.operand)
        case ast.BinOp(op=operation) if type(operation) in _OPERATORS:
            left, right = operand(node.left), operand(node.right)
            if isinstance(operation, ast.Pow):
                _check_exponent(right, node)
                if right.is_Rational and right.q > MAX_EXPONENT:  # an exact root takes powers that high
                    right = sympy.Float(right, 17)
            return _apply(_OPERATORS[type(operation)], [left, right], node)
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            function, operands = _function(name, len(node.args)), [operand(arg) for arg in node.args]
            return _apply(function, list(map(DeclaredReal, operands)) if name in _OF_A_REAL else operands, node)
    raise InputError(
        f"{_show(node)} is not arithmetic. Use numbers with a decimal point, names, + - * / ^ and functions."
    )


def _lookup(name: str, symbols: Mapping[str, sympy.Symbol]) -> sympy.Expr:
    if name == "pi":
        return sympy.pi
    if name in symbols:
        return symbols[name]
    if name.lower() in ("nan", "inf"):
        raise InputError(f"{name} is not a finite number. Give a finite one.")
    is_grid = "x" in symbols and "x_t" not in symbols
    if is_grid and "y" not in symbols and re.fullmatch(r"y|.+_[tx]*y[txy]*", name):
        raise InputError(f"unknown name {quoted(name)}: the grid is a line. Write x, or give model.grid pairs.")
    if is_grid and "y" in symbols and re.fullmatch(r".+_(tt|[xy]{2})", name):
        raise InputError(
            f"{quoted(name)} is a second derivative, and a density on a rectangle holds first ones only. For a plate, "
            "give the angles fields of their own, as mindlin_plate does."
        )
    if re.fullmatch(r".+_[txy]{3,}", name):
        raise InputError(f"{quoted(name)} is a derivative past the second. Make a lower one a field of its own.")
    if name.endswith(("_xt", "_yt")):
        raise InputError(f"unknown name {quoted(name)}. Did you mean '{name[:-2]}t{name[-2]}'?")
    raise InputError(f"unknown name {quoted(name)}. {did_you_mean(name, [*symbols, 'pi'])}")


def _function(name: str, argument_count: int) -> Callable[..., sympy.Expr]:
    if name not in _FUNCTIONS:
        raise InputError(f"unknown function {quoted(name)}. {did_you_mean(name, _FUNCTIONS)}")
    fewest, most = (2, 8) if name in ("min", "max") else (1, 1)
    if not fewest <= argument_count <= most:
        wanted = "one argument" if most == 1 else f"{fewest} to {most} arguments"
        raise InputError(f"{name}() takes {wanted}, not {argument_count}. Write decimals with a point.")
    return _FUNCTIONS[name]


def _apply(function: Callable[..., sympy.Expr], operands: list[sympy.Expr], node: ast.expr) -> sympy.Expr:
    try:
        result = function(*operands)
    except (ArithmeticError, ValueError):
        result = sympy.nan
    return _bounded(result, node)


def _bounded(result: sympy.Expr, node: ast.expr) -> sympy.Expr:
    """Refuse what is not a finite real, and keep numbers small so that SymPy's exact arithmetic stays quick."""
    numbers = {atom for atom in (result, *result.atoms(sympy.Number, sympy.Pow)) if atom.is_number}
    if result.has(sympy.zoo, sympy.nan, sympy.I) or not all(map(_is_finite_real, numbers)):
        raise InputError(f"{_show(node)} is not a finite real number. Correct it.")
    if result.is_number and len(list(sympy.preorder_traversal(result))) > _LARGEST_EXACT_CONSTANT:
        return sympy.Float(float(result), 17)
    for power in result.atoms(sympy.Pow):
        _check_exponent(power.exp, node)
    long = (ratio for ratio in result.atoms(sympy.Rational) if max(abs(ratio.p), ratio.q) > _LARGEST_EXACT)
    return result.xreplace({ratio: sympy.Float(ratio, 17) for ratio in long})


def _is_finite_real(number: sympy.Expr) -> bool:
    try:
        return math.isfinite(float(number))
    except (TypeError, OverflowError):
        return False


def _check_exponent(exponent: sympy.Expr, node: ast.expr) -> None:
    if exponent.is_number and abs(float(exponent)) > MAX_EXPONENT:
        raise InputError(f"{_show(node)} has an exponent beyond {MAX_EXPONENT}. Use a smaller one.")


def _show(node: ast.expr) -> str:
    try:
        return quoted(ast.unparse(node).replace(_KEYWORD_MARK, ""))
    except (RecursionError, ValueError):
        return "part of the expression"
