"""A derivation set out for reading: as plain text, or as a LaTeX document."""

from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

import sympy

# A sentence, and then the equations that it announces. An equation is expressions that are all equal.
Options: TypeAlias = tuple[str, list[tuple[Any, ...]]]
_PREAMBLE = r"""\documentclass{article}
\usepackage[landscape,margin=15mm]{geometry}
\usepackage{amsmath,graphicx}
\setcounter{MaxMatrixCols}{64}
\setlength{\parindent}{0pt}
% An equation that is wider than the page is scaled to fit.
\newcommand{\fit}[1]{\[\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{$\displaystyle #1$}\]}
\begin{document}"""


def _named(name: str, *arguments: Any) -> sympy.Expr:
    return sympy.Function(name)(*arguments) if arguments else sympy.Symbol(name)


def _equations(derived: dict[str, Any]) -> Iterator[Options]:
    fields, axes, momenta = derived["fields"], derived["axes"], derived["geometric"]["state"][len(derived["fields"]) :]
    resultants = {(name, axis): _named(f"S_{name}_{axis}") for name in fields for axis in axes}
    yield (
        "The Lagrangian density, without damping, point masses, springs or actuators:",
        [(_named("L"), derived["lagrangian"])],
    )
    yield "The momenta:", list(zip(momenta, derived["momenta"].values(), strict=True))
    yield (
        "The forces and moments across a cut, by field and by the axis normal to the cut:",
        [(resultant, derived["resultants"][name][axis]) for (name, axis), resultant in resultants.items()],
    )
    yield (
        "The Euler-Lagrange equations:",
        [
            (equation.lhs, sum(_named(f"d_{axis}", resultants[name, axis]) for axis in axes) + derived["sources"][name])
            for name, equation in derived["equations"].items()
        ],
    )
    yield "Written out:", [(equation.lhs, equation.rhs) for equation in derived["equations"].values()]
    yield (
        "The natural boundary conditions. On an edge normal to each axis, with no load, for a field that is not held:",
        [
            (resultants.get((port["flow"].name.removesuffix("_t"), axis), port["effort"]), 0)
            for axis, ports in derived["geometric"]["ports"].items()
            for port in ports
        ],
    )
    held = [(_named(side), sympy.Matrix([edge["held"]])) for side, edge in derived["boundary"].items() if edge["held"]]
    yield "This rig holds these at zero:" if held else "This rig holds nothing.", held


def _geometric(derived: dict[str, Any]) -> Iterator[Options]:
    form = derived["geometric"]
    in_momenta = form["hamiltonian"].has(*form["state"][len(derived["fields"]) :])
    yield (
        "The Hamiltonian density" + ", in the velocities, which the momenta fix" * (not in_momenta) + ":",
        [(_named("H"), form["hamiltonian"])],
    )
    yield (
        "The geometric form. The state z changes by J times the variational derivatives of H:",
        [
            (_named("z"), sympy.Matrix([form["state"]])),
            (_named("J"), form["J"]),
            *(
                (_named(f"delta_{variable}", _named("H")), value)
                for variable, value in zip(form["state"], form["derivatives"], strict=True)
            ),
        ],
    )
    yield (
        "Its boundary ports, as flow times effort. The energy grows by this power at the far side of each axis, "
        "less that at the near side" + ", integrated along the edges" * (len(derived["axes"]) > 1) + ":",
        [
            (_named(f"P_{axis}"), sympy.Add(*(port["flow"] * port["effort"] for port in ports)))
            for axis, ports in form["ports"].items()
        ],
    )
    if form["explicit_power"] != 0:
        yield "The density holds t, which adds this power everywhere:", [(_named("P_t"), form["explicit_power"])]


def _stokes_dirac(derived: dict[str, Any]) -> Iterator[Options]:
    if (form := derived["stokes_dirac"]) is None:
        yield "There is no Stokes-Dirac form: it needs a density that is quadratic in velocities and in strains.", []
        return
    yield "The strains:", [(_named(name), strain) for name, strain in form["strains"].items()]
    yield (
        "The Stokes-Dirac form. The energy variables change by J times the efforts, with the same ports:",
        [
            (_named("chi"), sympy.Matrix([form["state"]])),
            (_named("H"), form["hamiltonian"]),
            (_named("J"), form["J"]),
            *((_named(f"e_{number}"), effort) for number, effort in enumerate(form["efforts"], 1)),
        ],
    )
    if form["compatibility"]:
        yield (
            "The strains must come from fields, and so be compatible:",
            [(condition, 0) for condition in form["compatibility"]],
        )


def _sections(derived: dict[str, Any]) -> list[Options]:
    return [*_equations(derived), *_geometric(derived), *_stokes_dirac(derived)]


def as_text(derived: dict[str, Any]) -> str:
    def line(left: Any, right: Any) -> str:
        if not isinstance(right, sympy.MatrixBase):
            return f"  {left} = {right}"
        rows = right.table(sympy.StrPrinter(), colsep="  ").splitlines()
        return f"  {left} = " + f"\n     {' ' * len(str(left))}".join(rows)

    return "\n\n".join(
        "\n".join([words, *(line(*equation) for equation in lines)]) for words, lines in _sections(derived)
    )


def as_latex(derived: dict[str, Any]) -> str:
    parts, spaced = [_PREAMBLE], partial(sympy.latex, mul_symbol=r"\,")
    for words, lines in _sections(derived):
        parts += [words, *(rf"\fit{{{' = '.join(map(spaced, equation))}}}" for equation in lines), ""]
    return "\n".join([*parts, r"\end{document}"])
