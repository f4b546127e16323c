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

import numpy as np
import sympy

from dmctrl.errors import InputError, did_you_mean, quoted
from dmctrl.types import Array

MAX_LENGTH = 2000
MAX_DEPTH = 60
MAX_EXPONENT = 100
_LARGEST_EXACT = 10**9
_LARGEST_VALUE = 1e30

_FUNCTIONS = {
    **{
        name: getattr(sympy, name)
        for name in ["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log", "sqrt"]
    },
    "abs": sympy.Abs,
    "sign": sympy.sign,
    "min": sympy.Min,
    "max": sympy.Max,
}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
RESERVED_NAMES = frozenset({"pi", *_FUNCTIONS})

# Python's keywords, `lambda` above all, are fair names for a parameter; they are marked while parsing.
_KEYWORD = re.compile(rf"\b({'|'.join(keyword.kwlist)})\b")
_KEYWORD_MARK = "__keyword"


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def parse(text: str, names: Iterable[str]) -> sympy.Expr:
    """The expression that `text` spells, in the symbols `names`."""
    return _convert(_syntax_tree(text), {name: symbol(name) for name in names}, depth=0)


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
    renamed = [each.xreplace(safe) for each in expressions]
    return sympy.lambdify(list(safe.values()), renamed, "numpy", cse=True, docstring_limit=0)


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
    source = " ".join(text.split()).replace("^", "**").replace("\N{MINUS SIGN}", "-")
    if "#" in source:
        raise InputError(f"{quoted(text)} holds a '#'. Put a comment outside the expression.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(_KEYWORD.sub(rf"\1{_KEYWORD_MARK}", source), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the expression {quoted(text)}. Check its brackets, and write products as 2*x."
        ) from None


def _convert(node: ast.expr, symbols: Mapping[str, sympy.Symbol], depth: int) -> sympy.Expr:
    if depth > MAX_DEPTH:
        raise InputError(f"the expression is more than {MAX_DEPTH} operations deep. Simplify it.")

    def operand(child: ast.expr) -> sympy.Expr:
        return _convert(child, symbols, depth + 1)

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
            return _apply(_OPERATORS[type(operation)], [left, right], node)
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            return _apply(_function(name, len(node.args)), [operand(each) for each in node.args], node)
    raise InputError(
        f"{_show(node)} is not arithmetic. Use numbers with a decimal point, names, + - * / ^ and functions."
    )


def _lookup(name: str, symbols: Mapping[str, sympy.Symbol]) -> sympy.Expr:
    if name == "pi":
        return sympy.pi
    if name.lower() in ("nan", "inf") and name not in symbols:
        raise InputError(f"{name} is not a finite number. Give a finite one.")
    is_grid = "x" in symbols and "x_t" not in symbols
    if name not in symbols and is_grid and "y" not in symbols and re.fullmatch(r"y|.+_[tx]*y[txy]*", name):
        raise InputError(f"unknown name {quoted(name)}: the grid is a line. Write x, or give model.grid pairs.")
    if name not in symbols and is_grid and "y" in symbols and re.fullmatch(r".+_(tt|[xy]{2})", name):
        raise InputError(
            f"{quoted(name)} is a second derivative, and a density on a rectangle holds first ones only. For a plate, "
            "give the angles fields of their own, as mindlin_plate does."
        )
    if name not in symbols and re.fullmatch(r".+_[txy]{3,}", name):
        raise InputError(f"{quoted(name)} is a derivative past the second. Make a lower one a field of its own.")
    if name not in symbols and name.endswith(("_xt", "_yt")):
        raise InputError(f"unknown name {quoted(name)}. Did you mean '{name[:-2]}t{name[-2]}'?")
    if name not in symbols:
        raise InputError(f"unknown name {quoted(name)}. {did_you_mean(name, [*symbols, 'pi'])}")
    return symbols[name]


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
    numbers = {result} if result.is_number else result.atoms(sympy.Number)
    if result.has(sympy.zoo, sympy.nan, sympy.I) or not all(map(_is_finite_real, numbers)):
        raise InputError(f"{_show(node)} is not a finite real number. Correct it.")
    for power in result.atoms(sympy.Pow):
        _check_exponent(power.exp, node)
    long = (each for each in result.atoms(sympy.Rational) if max(abs(each.p), each.q) > _LARGEST_EXACT)
    return result.xreplace({each: sympy.Float(each, 17) for each in long})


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
