"""A `model` section of `type: multibody` as the parts of a linkage."""

from collections.abc import Iterable, Mapping, Sequence

from dmctrl.core.errors import did_you_mean
from dmctrl.core.source import Key, Source
from dmctrl.mechanics.multibody import parts
from dmctrl.mechanics.multibody.parts import GROUND, Vector
from dmctrl.models.multibody import options as keys
from dmctrl.symbolic import expression

_OF_BODIES = ("gravity", "points", "vectors", "ground", "bodies", "joints", "springs")
_OF_COORDINATES = ("coordinates", "lagrangian", "constraints", "damping")


def read(section: keys.MultibodyOptions, source: Source) -> parts.Bodies | parts.Coordinates:
    reader = _Reader(section, source)
    if not section.bodies and not (section.coordinates and section.lagrangian):
        raise reader.error((), "give either 'bodies', or 'coordinates' and a 'lagrangian' in them.")
    for key in _OF_COORDINATES if section.bodies else _OF_BODIES:
        if getattr(section, key):
            raise reader.error(
                (key,), f"this does not go with '{'bodies' if section.bodies else 'coordinates'}'. Remove it."
            )
    return reader.bodies() if section.bodies else reader.coordinates()


class _Reader:
    def __init__(self, section: keys.MultibodyOptions, source: Source) -> None:
        self._section, self._source = section, source
        self._axes = len(next(iter(section.points.values()), ()))

    def error(self, key: Key, message: str) -> Exception:
        return self._source.error(("model", *key), message)

    def _checked(self, key: Key, texts: Iterable[str]) -> Vector:
        with self._source.blaming("model", *key):
            for text in (texts := tuple(texts)):
                expression.constant(text, self._section.parameters)
        return texts

    def _vector(self, key: Key, texts: Sequence[str]) -> Vector:
        if len(texts) != self._axes:
            raise self.error(key, f"the first point has {self._axes} numbers, and so must this. Two make a plane.")
        return self._checked(key, texts)

    def _known(self, key: Key, name: str, among: Iterable[str], what: str) -> str:
        if name not in (among := list(among)):
            raise self.error(key, f"'{name}' is not {what}. {did_you_mean(name, among)}")
        return name

    def coordinates(self) -> parts.Coordinates:
        section, names = self._section, self._section.coordinates
        symbols = [*names, *(f"{name}_t" for name in names), *section.parameters]
        if len(set(symbols)) < len(symbols):
            raise self.error(("coordinates",), "a name stands twice, or is a parameter or a rate too. Rename it.")
        assert section.lagrangian is not None
        with self._source.blaming("model", "lagrangian"):
            expression.parse(section.lagrangian, [*symbols, "t"])
        for name, text in section.constraints.items():
            with self._source.blaming("model", "constraints", name):
                allowed = set(map(expression.symbol, [*names, *section.parameters]))
                if expression.parse(text, [*symbols, "t"]).free_symbols - allowed:
                    raise self.error(
                        ("constraints", name), "a constraint holds neither rates nor t. Write it in the coordinates."
                    )
        for name, text in section.damping.items():
            self._checked(("damping", self._known(("damping", name), name, names, "a coordinate")), [text])
        return parts.Coordinates(tuple(names), section.lagrangian, section.constraints, section.damping)

    def bodies(self) -> parts.Bodies:
        section, seen = self._section, {GROUND: "the ground"}
        if not section.points:
            raise self.error(("points",), "give each point's place, such as {O: [0, 0], P: [1, 0]}.")
        for kind in ("points", "vectors", "joints", "springs", "bodies"):
            for name in getattr(section, kind):
                if name in seen and (kind != "bodies" or name == GROUND):
                    raise self.error((kind, name), f"{seen[name]} has this name too. Rename one.")
                seen[name] = f"one of the {kind}"
        points, vectors = (
            {name: self._vector((kind, name), texts) for name, texts in getattr(section, kind).items()}
            for kind in ("points", "vectors")
        )
        ground = [self._known(("ground",), name, points | vectors, "a point or a vector") for name in section.ground]
        owned = {GROUND: ground}
        bodies = {name: self._body(("bodies", name), body, points, vectors) for name, body in section.bodies.items()}
        owned |= {name: [*body.points, *body.vectors] for name, body in bodies.items()}
        for name in (points | vectors).keys() - {name for names in owned.values() for name in names}:
            raise self.error(
                ("points" if name in points else "vectors", name), "no body has it. Add it to one, or to 'ground'."
            )
        springs = {name: self._spring(("springs", name), spring) for name, spring in section.springs.items()}
        joints = {name: self._joint(("joints", name), joint, owned) for name, joint in section.joints.items()}
        gravity = self._vector(("gravity",), section.gravity or ["0"] * self._axes)
        return parts.Bodies(points, vectors, tuple(dict.fromkeys(section.ground)), bodies, joints, springs, gravity)

    def _body(
        self, key: Key, body: keys.Body, points: Mapping[str, Vector], vectors: Mapping[str, Vector]
    ) -> parts.Body:
        if body.vectors and type(body.vectors) is not type(body.points):
            raise self.error((*key, "vectors"), "give these as the points are given: all as names, or all with places.")
        markers = []
        for kind, drawn in (("points", points), ("vectors", vectors)):
            stated = getattr(body, kind)
            names = [self._known((*key, kind), name, drawn, f"in model.{kind}") for name in stated]
            places = stated if isinstance(stated, dict) else drawn
            markers.append({name: self._vector((*key, kind, name), places[name]) for name in names})
        if not markers[0]:
            raise self.error((*key, "points"), "a body needs at least one. Name it.")
        if body.inertia is None and len(markers[0]) > 2:
            raise self.error(key, "add its 'inertia' about its centre. Only a rod or a particle goes without.")
        if body.inertia is not None and len(body.inertia) not in ((1,) if self._axes == 2 else (3, 6)):
            wanted = "one number" if self._axes == 2 else "[xx, yy, zz], or those and [xy, xz, yz]"
            raise self.error((*key, "inertia"), f"give {wanted}, in kg m^2.")
        (mass,) = self._checked((*key, "mass"), [body.mass])
        centre = None if body.centre is None else self._vector((*key, "centre"), body.centre)
        inertia = None if body.inertia is None else self._checked((*key, "inertia"), body.inertia)
        return parts.Body(markers[0], markers[1], mass, centre, inertia)

    def _spring(self, key: Key, spring: keys.Spring) -> parts.Spring:
        first = self._known((*key, "points"), spring.points[0], points := self._section.points, "a point")
        second = self._known((*key, "points"), spring.points[1], points.keys() - {first}, "another point")
        return parts.Spring((first, second), self._element(key, spring))

    def _element(self, key: Key, section: keys.Element) -> parts.Element:
        stated = {name: text for name, text in section if name in parts.Element._fields and text is not None}
        return parts.Element(**{name: self._checked((*key, name), [text])[0] for name, text in stated.items()})

    def _joint(self, key: Key, joint: keys.Joint, owned: Mapping[str, list[str]]) -> parts.Joint:
        section, kind, axes = self._section, joint.type, joint.axis or []
        first = self._known((*key, "bodies"), joint.bodies[0], owned, "a body")
        second = self._known((*key, "bodies"), joint.bodies[1], owned.keys() - {first}, "another body")
        if self._axes == 2 and kind in ("spherical", "universal"):
            raise self.error((*key, "type"), "a joint in the plane is revolute or prismatic. Choose one of those.")
        if len(joint.point) != 1 + (kind == "prismatic"):
            wanted = "a pair: one on each body, the second sliding along the axis through the first"
            raise self.error(
                (*key, "point"), f"give {wanted if kind == 'prismatic' else 'the one point that both bodies have'}."
            )
        count = {"revolute": self._axes - 2, "prismatic": 1, "spherical": 0, "universal": 2}[kind]
        if len(axes) != count:
            wanted = ("none", "one vector that both bodies have", "a pair of vectors, one on each body")[count]
            raise self.error((*key, "axis"), f"this joint takes {wanted}. Correct it.")
        for what, names, drawn in (("point", joint.point, section.points), ("axis", axes, section.vectors)):
            for body, name in zip((first, second), (names * 2)[:2], strict=False):
                self._known((*key, what), name, drawn, f"in model.{what.replace('axis', 'vector')}s")
                if name not in owned[body]:
                    where = "model.ground" if body == GROUND else f"the body '{body}'"
                    raise self.error((*key, what), f"{where} does not have '{name}'. Add it there.")
        element = self._element(key, joint)
        if kind in ("spherical", "universal") and element != parts.Element():
            raise self.error(key, f"a {kind} joint has no one coordinate to act on. Use 'springs' between points.")
        if kind == "revolute" and element.friction_coefficient != "0":
            raise self.error((*key, "friction_coefficient"), "it is for a slide. Give a pin its 'friction' in N m.")
        return parts.Joint(kind, (first, second), (joint.point[0], joint.point[-1]), tuple(axes * 2)[:2], element)
