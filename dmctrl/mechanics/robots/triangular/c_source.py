"""The steps as one file of C99. Names reach it only in its opening comment."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import sympy

from dmctrl.mechanics.multibody.parts import GROUND
from dmctrl.mechanics.robots.triangular.equations import Equation, Geometry, Sum
from dmctrl.mechanics.robots.triangular.groebner import basis
from dmctrl.mechanics.robots.triangular.ordering import Block, Carried, Driven, Step

_ROUND_OFF = 1e-15


def method_of(block: Block) -> str:
    if len(block.markers) > 1:
        return "newton"
    return "groebner" if any(_is_sphere(equation, block.markers[0]) for equation in block.equations) else "linear"


def _is_sphere(equation: Equation, marker: str) -> bool:
    return marker in equation.left and marker in equation.right


def _number(value: float) -> Any:
    return sympy.Float(float(value), 17) if abs(value) > _ROUND_OFF else sympy.S.Zero


def _assigned(values: Mapping[str, Any]) -> Iterator[str]:
    shared, results = sympy.cse(list(values.values()), sympy.numbered_symbols("t"))
    yield from (f"const double {name} = {sympy.ccode(value)};" for name, value in shared)
    yield from (f"{name} = {sympy.ccode(value)};" for name, value in zip(values, results, strict=True))


def _braced(lines: Iterator[str]) -> list[str]:
    return ["{", *(f"    {line}" for line in lines), "}"]


class Writer:
    """`inputs` has each driven joint's value, as a multiplier and an offset on one of the function's arguments."""

    def __init__(self, geometry: Geometry, inputs: Mapping[str, tuple[int, float, float]], size: float) -> None:
        parts, axes, self._size = geometry.parts, "xyz"[: geometry.axes], size
        self._geometry, self._axes = geometry, geometry.axes
        self._inputs = {name: _number(m) * sympy.Symbol(f"q[{k}]") + _number(c) for name, (k, m, c) in inputs.items()}
        moving = sorted(
            (name for name in geometry.places if name not in geometry.bodies[GROUND]), key=lambda n: "." in n
        )
        self._scalars = [*(name for name, joint in parts.joints.items() if joint.has_coordinate), *parts.springs]
        self.outputs = [*self._scalars, *(f"{name}.{axis}" for name in moving for axis in axes)]
        self._first = [geometry.values[name] for name in self._scalars]
        self._first += [at for name in moving for at in geometry.places[name][: self._axes].tolist()]
        self._markers = {name: sympy.Matrix(list(map(_number, at))) for name, at in geometry.places.items()}
        for name in moving:
            components = [sympy.Symbol(f"x[{self.outputs.index(f'{name}.{axis}')}]") for axis in axes]
            self._markers[name] = sympy.Matrix([*components, 0][:3])

    def _sum(self, terms: Sum) -> Any:
        return sum((int(share) * self._markers[name] for name, share in terms.items()), sympy.zeros(3, 1))

    def _axis(self, joint: str) -> Any:
        axes = self._geometry.parts.joints[joint].axes
        return self._markers[axes[0]] if axes else sympy.Matrix([0, 0, 1])

    def _set(self, marker: str, value: Any) -> dict[str, Any]:
        return {str(self._markers[marker][axis]): value[axis] for axis in range(self._axes)}

    def _formula(self, step: Carried | Driven) -> Any:
        if isinstance(step, Carried):
            ways = [self._sum(way) for way in step.directions]
            if len(step.shares) > len(ways):
                first, second = [sympy.Matrix([0, 0, 1]), *ways][-2:]
                ways.append(first.cross(second))
            return sum((_number(k) * way for k, way in zip(step.shares, ways, strict=True)), self._sum(step.origin))
        source, axis, q = self._markers[step.source], self._axis(step.joint), self._inputs[step.joint]
        if self._geometry.parts.joints[step.joint].kind == "prismatic":
            return source + step.sign * q * axis
        return sympy.cos(q) * source + step.sign * sympy.sin(q) * axis.cross(source)

    def _system(self, block: Block) -> tuple[list[Any], Any]:
        unknowns = [self._markers[name][axis] for name in block.markers for axis in range(self._axes)]
        misses = [self._sum(left).dot(self._sum(right)) - _number(value) for left, right, value in block.equations]
        return unknowns, sympy.Matrix(misses)

    def _iterated(self, block: Block, failure: str) -> Iterator[str]:
        """A linear block takes one step, from zero."""
        (unknowns, misses), is_linear = self._system(block), method_of(block) == "linear"
        count, rows = len(unknowns), misses.jacobian(unknowns).row_join(misses)
        rows = rows.subs(dict.fromkeys(unknowns, 0)) if is_linear else rows

        def step() -> Iterator[str]:
            yield f"double rows[{len(rows)}] = {{0}};"
            yield from _assigned({f"rows[{at}]": entry for at, entry in enumerate(rows) if entry != 0})
            yield f"const double longest = solve({count}, rows);"
            yield f"if (!(longest < HUGE_VAL){'' if is_linear else ' || pass == 20'}) {failure}"
            for at, unknown in enumerate(unknowns, 1):
                yield f"{unknown} {'= -' if is_linear else '-= '}rows[{at * (count + 1) - 1}];"
            if not is_linear:  # the error is then about the square of this
                yield f"if (longest < {1e-7 * min(self._size, 1.0)!r}) break;"

        yield from step() if is_linear else ["for (int pass = 0;; pass++)", *_braced(step())]

    def _triangular(self, block: Block, failure: str) -> Iterator[str]:
        (marker,), axes, geometry = block.markers, range(self._axes), self._geometry
        sphere = next(equation for equation in block.equations if _is_sphere(equation, marker))
        (unknowns, misses), first = self._system(block), block.equations.index(sphere)
        centre = self._markers[marker] - int(sphere.left[marker]) * self._sum(sphere.left)
        at_centre, values, normals = dict(zip(unknowns, centre, strict=False)), dict[str, Any](), []
        radius = sphere.left[marker] * geometry.at(sphere.left)
        for row, at in enumerate(at for at in axes if at != first):
            equation = block.equations[at]
            plane = sympy.Matrix([misses[at] - misses[first] * int(_is_sphere(equation, marker))])
            values |= {f"a[{row}][{k}]": slope.subs(at_centre) for k, slope in enumerate(plane.jacobian(unknowns))}
            values[f"b[{row}]"] = -plane[0].subs(at_centre)
            normals.append(geometry.slopes(equation, [marker]))
        # The sign of the block's Jacobian tells the two roots apart. A plane's share of the sphere leaves it as it is.
        branch = np.sign(np.linalg.det([*normals, radius[: self._axes]]))
        yield f"double a[{self._axes - 1}][{self._axes}], b[{self._axes - 1}], u[{self._axes}];"
        yield from _assigned(values)
        yield f"if (!meet(a, b, {sphere.value!r}, {branch:.0f}, u)) {failure}"
        yield from (f"{unknowns[k]} = {sympy.ccode(centre[k])} + u[{k}];" for k in axes)

    def _measures(self) -> Iterator[str]:
        """An angle is the one nearest to its last value, and so counts whole turns."""
        parts, values = self._geometry.parts, {}
        for at, name in enumerate(self._scalars):
            ends = (parts.joints.get(name) or parts.springs[name]).points
            span, last = self._markers[ends[1]] - self._markers[ends[0]], sympy.Symbol(f"x[{at}]")
            if name in self._inputs:
                value = self._inputs[name]
            elif name in parts.springs:
                value = sympy.sqrt(span.dot(span))
            elif parts.joints[name].kind == "prismatic":
                value = span.dot(self._axis(name))
            else:
                start, end = self._markers[f"{name}.from"], self._markers[f"{name}.to"]
                angle = sympy.atan2(self._axis(name).dot(start.cross(end)), start.dot(end))
                value = last + sympy.Symbol(f"remainder({sympy.ccode(angle)} - {last}, {2 * np.pi!r})")
            values[str(last)] = value
        return _assigned(values)

    def _meeting(self) -> str:
        """The body of `meet`, from the Groebner basis."""
        unknowns, (*linear, quadratic) = basis(self._axes)
        last, axes = unknowns[-1], self._axes
        normal = "-a[0][1], a[0][0]"
        if axes == 3:
            normal = ", ".join(f"a[0][{i}] * a[1][{j}] - a[0][{j}] * a[1][{i}]" for i, j in ((1, 2), (2, 0), (0, 1)))
        taken = [f"a{row}{k} = a[{row}][(last + {k + 1}) % {axes}]" for row in range(axes - 1) for k in range(axes)]
        values = {"const double p": quadratic.coeff_monomial(last), "const double q": quadratic.coeff_monomial(1)}
        for k, polynomial in enumerate(linear):
            values[f"const double slope{k}"] = polynomial.coeff_monomial(last)
            values[f"const double offset{k}"] = polynomial.coeff_monomial(1)
        lines = [f"const double {', '.join([*taken, *(f'b{row} = b[{row}]' for row in range(axes - 1))])};"]
        lines += _assigned({name: sympy.factor(value) for name, value in values.items()})
        rest = [f"u[(last + {k + 1}) % {axes}] = -slope{k} * u[last] - offset{k};" for k in range(axes - 1)]
        fields = {"coefficients": "\n    ".join(lines), "rest": "\n    ".join(rest)}
        return _template("meet").substitute(axes=axes, normal=normal, **fields)

    def source(self, steps: Sequence[Step], arguments: Sequence[str]) -> str:
        lines, blocks = list[str](), [step for step in steps if isinstance(step, Block)]
        for step in steps:
            if isinstance(step, Block):
                solver = self._triangular if method_of(step) == "groebner" else self._iterated
                lines += _braced(solver(step, f"return {blocks.index(step) + 1};"))
            else:
                lines += _braced(_assigned(self._set(step.marker, self._formula(step))))
        methods = set(map(method_of, blocks))
        helpers = [self._meeting()] if "groebner" in methods else []
        helpers += [_template("solve").template] if methods - {"groebner"} else []
        legend = [
            f"{array}[{at}] {ascii(name)[1:-1]}"
            for array, names in (("q", arguments), ("x", self.outputs))
            for at, name in enumerate(names)
        ]
        return _template("kinematics").substitute(
            legend="\n *   ".join(legend),
            inputs=len(arguments),
            outputs=len(self.outputs),
            first=",\n    ".join(map(repr, self._first)),
            helpers="\n".join([*helpers, ""]),
            steps="\n    ".join([*lines, *_braced(self._measures())]),
        )


def _template(name: str) -> Template:
    return Template(files(__package__).joinpath(f"{name}.c.in").read_text(encoding="ascii"))
