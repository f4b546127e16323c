"""A derivation set out for reading: as plain text, or as a LaTeX document."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Any, TypeAlias

import sympy

from dmctrl.mechanics.derivation import Derived

# A sentence, and then the equations that it announces. An equation is its two sides.
Section: TypeAlias = tuple[str, Sequence[tuple[Any, Any]]]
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


def _equations(derived: Derived) -> Iterator[Section]:
    fields, axes, equations = derived["fields"], derived["axes"], derived["equations"]
    resultants = {(name, axis): _named(f"S_{name}_{axis}") for name in fields for axis in axes}
    density = _named("L"), derived["lagrangian"]
    yield "The Lagrangian density, without damping, point masses, springs or actuators:", [density]
    momenta = zip(derived["geometric"]["state"][len(fields) :], derived["momenta"].values(), strict=True)
    yield "The momenta:", list(momenta)
    forces = [(symbol, derived["resultants"][name][axis]) for (name, axis), symbol in resultants.items()]
    yield "The forces and moments across a cut, by field and by the axis normal to the cut:", forces
    divergence = {name: sum(_named(f"d_{axis}", resultants[name, axis]) for axis in axes) for name in fields}
    balances = [(equation.lhs, divergence[name] + derived["sources"][name]) for name, equation in equations.items()]
    yield "The Euler-Lagrange equations:", balances
    yield "Written out:", [(equation.lhs, equation.rhs) for equation in equations.values()]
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


def _geometric(derived: Derived) -> Iterator[Section]:
    form, H = derived["geometric"], _named("H")
    state, hamiltonian = form["state"], form["hamiltonian"]
    remark = "" if hamiltonian.has(*state[len(derived["fields"]) :]) else ", in the velocities, which the momenta fix"
    yield f"The Hamiltonian density{remark}:", [(H, hamiltonian)]
    derivatives = zip((_named(f"delta_{variable}", H) for variable in state), form["derivatives"], strict=True)
    parts = [(_named("z"), sympy.Matrix([state])), (_named("J"), form["J"]), *derivatives]
    yield "The geometric form. The state z changes by J times the variational derivatives of H:", parts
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


def _stokes_dirac(derived: Derived) -> Iterator[Section]:
    if (form := derived["stokes_dirac"]) is None:
        yield "There is no Stokes-Dirac form: it needs a density that is quadratic in velocities and in strains.", []
        return
    yield "The strains:", [(_named(name), strain) for name, strain in form["strains"].items()]
    parts = [(_named("chi"), sympy.Matrix([form["state"]])), (_named("H"), form["hamiltonian"])]
    parts += [(_named("J"), form["J"]), *((_named(f"e_{n}"), effort) for n, effort in enumerate(form["efforts"], 1))]
    yield "The Stokes-Dirac form. The energy variables change by J times the efforts, with the same ports:", parts
    if conditions := [(condition, 0) for condition in form["compatibility"]]:
        yield "The strains must come from fields, and so be compatible:", conditions


def _sections(derived: Derived) -> list[Section]:
    return [*_equations(derived), *_geometric(derived), *_stokes_dirac(derived)]


def as_text(derived: Derived) -> str:
    def line(left: Any, right: Any) -> str:
        if not isinstance(right, sympy.MatrixBase):
            return f"  {left} = {right}"
        rows = right.table(sympy.StrPrinter(), colsep="  ").splitlines()
        return f"  {left} = " + f"\n     {' ' * len(str(left))}".join(rows)

    return "\n\n".join("\n".join([words, *starmap(line, lines)]) for words, lines in _sections(derived))


def as_latex(derived: Derived) -> str:
    parts, spaced = [_PREAMBLE], partial(sympy.latex, mul_symbol=r"\,")
    for words, lines in _sections(derived):
        parts += [words, *(rf"\fit{{{' = '.join(map(spaced, equation))}}}" for equation in lines), ""]
    return "\n".join([*parts, r"\end{document}"])
