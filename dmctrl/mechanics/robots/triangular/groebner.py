"""The Groebner basis of a block of one marker u, with its coefficients as symbols.

Two spheres differ by a plane, so such a block is one sphere, u . u = r, and planes a_i . u = b_i.
"""

from functools import cache
from typing import Any, NamedTuple

import sympy


class Basis(NamedTuple):
    """In the lexicographic order. It divides by the planes' minor in all but the last unknown."""

    unknowns: tuple[Any, ...]
    polynomials: list[Any]  # monic. The last is a quadratic in the last unknown, and each other gives one of the rest


@cache
def basis(axes: int) -> Basis:
    unknowns = sympy.symbols(f"u:{axes}")
    planes = [
        sum(sympy.Symbol(f"a{row}{axis}") * u for axis, u in enumerate(unknowns)) - sympy.Symbol(f"b{row}")
        for row in range(axes - 1)
    ]
    equations = [sum(u**2 for u in unknowns) - sympy.Symbol("r"), *planes]
    polynomials = sympy.groebner(equations, *unknowns, order="lex").polys
    return Basis(unknowns, [polynomial.to_field().monic() for polynomial in polynomials])
