"""A `model` section of `type: multibody` as the parts of a linkage."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dmctrl.channels.recorded import read_series
from dmctrl.core.errors import did_you_mean
from dmctrl.core.source import Key, Source
from dmctrl.core.values import is_table
from dmctrl.mechanics.multibody import parts
from dmctrl.mechanics.multibody.drives import Spline
from dmctrl.mechanics.multibody.parts import GROUND, Vector
from dmctrl.models.multibody import options as keys
from dmctrl.symbolic import expression

_OF_BODIES = ("gravity", "points", "vectors", "ground", "bodies", "joints", "springs", "contacts", "tyres", "platform")
_BEAM_KEYS, _PART_KEYS = ("EI", "EA", "GJ", "E", "fibre"), ("mass", "stiffness", "nodes", "interface", "stress")
_SAME_MASS = 0.01
_OF_COORDINATES = ("coordinates", "lagrangian", "constraints", "rolling", "damping")


def read(
    section: keys.MultibodyOptions, turns: Mapping[str, Vector], source: Source
) -> parts.Bodies | parts.Coordinates:
    reader = _Reader(section, source)
    if not section.bodies and not (section.coordinates and section.lagrangian):
        raise reader.error((), "give either 'bodies', a 'urdf' file, or 'coordinates' and a 'lagrangian' in them.")
    for key in _OF_COORDINATES if section.bodies else _OF_BODIES:
        if getattr(section, key):
            raise reader.error(
                (key,), f"this does not go with '{'bodies' if section.bodies else 'coordinates'}'. Remove it."
            )
    return reader.bodies()._replace(turns=turns) if section.bodies else reader.coordinates()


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
                        ("constraints", name),
                        "a constraint holds neither rates nor t. Write it in the coordinates, or move it to 'rolling'.",
                    )
        for name, text in section.rolling.items():
            self._check_rolling(name, text, symbols)
        for name, text in section.damping.items():
            self._checked(("damping", self._known(("damping", name), name, names, "a coordinate")), [text])
        return parts.Coordinates(
            tuple(names), section.lagrangian, section.constraints, section.damping, section.rolling
        )

    def _check_rolling(self, name: str, text: str, symbols: Sequence[str]) -> None:
        rates = {expression.symbol(f"{coordinate}_t"): 0 for coordinate in self._section.coordinates}
        with self._source.blaming("model", "rolling", name):
            whole = expression.parse(text, [*symbols, "t"])
        if name in self._section.constraints:
            raise self.error(("rolling", name), "one of the constraints has this name too. Rename one.")
        is_linear = not any(expression.derivative(whole, rate).has(*rates) for rate in rates)
        if not (whole.has(*rates) and is_linear and whole.xreplace(rates) == 0) or whole.has(expression.symbol("t")):
            raise self.error(
                ("rolling", name),
                "each term must be one rate times a factor in the coordinates, such as x_t*sin(a) - y_t*cos(a). "
                "Write it so, without t.",
            )

    def bodies(self) -> parts.Bodies:
        section, seen = self._section, {GROUND: "the ground"}
        if not section.points:
            raise self.error(("points",), "give each point's place, such as {O: [0, 0], P: [1, 0]}.")
        for kind in ("points", "vectors", "joints", "springs", "tyres", "bodies"):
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
        if section.platform is not None:
            self._known(("platform",), section.platform, points.keys() - set(ground), "a point that moves")
        gravity = self._vector(("gravity",), section.gravity or ["0"] * self._axes)
        contacts = {name: self._contact(("contacts", name), contact) for name, contact in section.contacts.items()}
        fixed, tyres = tuple(dict.fromkeys(ground)), {name: self._tyre(name, joints) for name in section.tyres}
        return parts.Bodies(points, vectors, fixed, bodies, joints, springs, gravity, contacts, tyres=tyres)

    def _tyre(self, name: str, joints: Mapping[str, parts.Joint]) -> parts.Tyre:
        key, tyre = ("tyres", name), self._section.tyres[name]
        if self._axes == 2 or not self._section.gravity:
            raise self.error(key, "a tyre needs a linkage in space, and 'gravity'. Give each three numbers.")
        pins = [label for label, joint in joints.items() if joint.kind == "revolute" and joint.bodies[1] != GROUND]
        joint = self._known((*key, "joint"), tyre.joint, pins, "a revolute joint whose second body moves")
        stiffness, radius, damping, *sliding = (
            self._checked((*key, what), [getattr(tyre, what)])[0]
            for what in ("stiffness", "radius", "damping", "slip_stiffness", "friction")
        )
        return parts.Tyre(joint, parts.Element(stiffness, radius, damping), *sliding)

    def _contact(self, key: Key, contact: keys.Contact) -> parts.Contact:
        moving = [name for name in self._section.points if name not in self._section.ground]
        if key[-1] in (*self._section.joints, *self._section.springs, *self._section.tyres):
            raise self.error(key, "a joint, a spring or a tyre has this name too. Rename one.")
        values = (self._checked((*key, name), [getattr(contact, name)])[0] for name in parts.Contact._fields[2:])
        point = self._known((*key, "point"), contact.point, moving, "a point that moves")
        return parts.Contact(point, self._vector((*key, "normal"), contact.normal), *values)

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
        if body.flexible:
            return self._flexible_body(key, body, body.flexible, markers[0], markers[1])
        if body.inertia is None and len(markers[0]) > 2:
            raise self.error(key, "add its 'inertia' about its centre. Only a rod or a particle goes without.")
        if body.inertia is not None and len(body.inertia) not in ((1,) if self._axes == 2 else (3, 6)):
            wanted = "one number" if self._axes == 2 else "[xx, yy, zz], or those and [xy, xz, yz]"
            raise self.error((*key, "inertia"), f"give {wanted}, in kg m^2.")
        centre = None if body.centre is None else self._vector((*key, "centre"), body.centre)
        inertia = None if body.inertia is None else self._checked((*key, "inertia"), body.inertia)
        return parts.Body(markers[0], markers[1], self._mass(key, body), centre, inertia)

    def _mass(self, key: Key, body: keys.Body) -> str:
        if body.mass is None:
            raise self.error(key, "add its 'mass' (kg).")
        return self._checked((*key, "mass"), [body.mass])[0]

    def _flexible_body(
        self, key: Key, body: keys.Body, section: keys.Flexible, points: dict[str, Vector], vectors: dict[str, Vector]
    ) -> parts.Body:
        flexible_key, is_part = (*key, "flexible"), any(getattr(section, name) is not None for name in _PART_KEYS)
        for name in (name for name in ("centre", "inertia") if getattr(body, name) is not None):
            raise self.error(
                (*key, name), "a flexible body has its own. Remove this, or give it to a rigid body joined to it."
            )
        for name in (name for name in _BEAM_KEYS if is_part and getattr(section, name) is not None):
            raise self.error(
                (*flexible_key, name), "this is for a beam, and does not go with a finite-element part. Remove it."
            )
        for name in _PART_KEYS[:4] if is_part else _BEAM_KEYS[:2]:
            if getattr(section, name) is None:
                raise self.error(
                    flexible_key, f"add its '{name}'. A beam has EI and EA, and a part {', '.join(_PART_KEYS[:4])}."
                )
        fixed = dict.fromkeys(vectors, tuple(points)[:1])
        for name, ends in section.sections.items():
            at = (*flexible_key, "sections", name)
            self._known(at, name, vectors, "a vector of this body")
            fixed[name] = tuple(self._known(at, point, points, "a point of this body") for point in ends) or fixed[name]
        model = self._part(key, body, section, points) if is_part else self._beam(key, section, points)
        flexible = parts.Flexible(model, fixed, self._checked((*flexible_key, "damping"), [section.damping])[0])
        return parts.Body(points, vectors, "0" if is_part else self._mass(key, body), None, None, flexible)

    def _beam(self, key: Key, section: keys.Flexible, points: Mapping[str, Vector]) -> parts.Beam:
        flexible_key, bending = (*key, "flexible"), section.EI or []
        if len(points) != 2:
            raise self.error((*key, "points"), "a beam has two, at its ends. Split it into a beam between each two.")
        if self._axes == 2 and (len(bending) > 1 or section.GJ is not None):
            raise self.error(flexible_key, "in the plane a beam has one EI and no GJ. Remove the rest.")
        stated = {name: text for name in _BEAM_KEYS[1:] if (text := getattr(section, name)) is not None}
        values = {name: self._checked((*flexible_key, name), [text])[0] for name, text in stated.items()}
        return parts.Beam(EI=self._checked((*flexible_key, "EI"), bending), modes=section.modes, **values)

    def _part(self, key: Key, body: keys.Body, section: keys.Flexible, points: Mapping[str, Vector]) -> parts.Part:
        from dmctrl.models.multibody.part_files import read_part  # its readers are slow to load

        flexible_key, interface, parameters = (*key, "flexible"), section.interface or {}, self._section.parameters
        if isinstance(interface, list):
            if len(interface) != len(points):
                raise self.error(
                    (*flexible_key, "interface"), f"give nodes for each of the body's points: {', '.join(points)}."
                )
            interface = dict(zip(points, interface, strict=True))
        places = {name: np.array([expression.constant(text, parameters) for text in at]) for name, at in points.items()}
        files = {name: getattr(section, name) for name in _PART_KEYS[:3]}
        part = read_part(
            self._source,
            ("model", *flexible_key),
            **files,
            interface=interface,
            modes=section.modes,
            places=places,
            stress=section.stress,
        )
        mass = part.component.mass
        if (
            body.mass is not None
            and abs(expression.constant(self._mass(key, body), parameters) / mass - 1) > _SAME_MASS
        ):
            raise self.error(
                (*key, "mass"), f"its mass matrix gives {mass:.6g} kg. Remove this, or check the matrix's unit."
            )
        return part

    def _motion(self, key: Key, joint: keys.Joint) -> str | Spline | None:
        if joint.motion is None:
            return None
        with self._source.blaming("model", *key, "motion"):
            if not is_table(joint.motion):
                expression.parse(joint.motion, ["t", *self._section.parameters])
                return joint.motion
            t, values = read_series(joint.motion, str(key[-1]), "rad" if joint.type == "revolute" else "m")
        if t[0] > t[1] - t[0]:
            raise self.error((*key, "motion"), f"its table starts at {t[0]:.6g} s. Add rows from t = 0.")
        return Spline(t, values)

    def _spring(self, key: Key, spring: keys.Spring) -> parts.Spring:
        first = self._known((*key, "points"), spring.points[0], points := self._section.points, "a point")
        second = self._known((*key, "points"), spring.points[1], points.keys() - {first}, "another point")
        return parts.Spring((first, second), self._element(key, spring))

    def _element(self, key: Key, section: keys.Element) -> parts.Element:
        stated = {name: text for name, text in section if name in parts.Element._fields and text is not None}
        return parts.Element(**{name: self._checked((*key, name), [text])[0] for name, text in stated.items()})

    def _joint(self, key: Key, joint: keys.Joint, owned: Mapping[str, list[str]]) -> parts.Joint:
        section, kind, axes = self._section, joint.type, joint.axis or []
        if kind is None or joint.bodies is None or joint.point is None:
            missing = next(name for name in ("type", "bodies", "point") if getattr(joint, name) is None)
            raise self.error((*key, missing), "this key is required. Add it.")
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
        if kind in ("spherical", "universal") and (element != parts.Element() or joint.motion or joint.mimic):
            raise self.error(key, f"a {kind} joint has no one coordinate to act on. Use 'springs' between points.")
        if kind == "revolute" and element.friction_coefficient != "0":
            raise self.error((*key, "friction_coefficient"), "it is for a slide. Give a pin its 'friction' in N m.")
        if joint.sticks:
            if (element.friction, element.friction_coefficient, element.coulomb) == ("0", "0", "0"):
                raise self.error(
                    (*key, "sticks"), "the joint has no friction. Add a 'friction_coefficient' or 'coulomb'."
                )
            force = " + ".join(text for text in (element.coulomb, element.friction) if text != "0") or "0"
            dry = {"coulomb": force, "coulomb_coefficient": element.friction_coefficient}
            element = element._replace(friction="0", friction_coefficient="0", **dry)
        points = joint.point[0], joint.point[-1]
        ties = self._motion(key, joint), self._mimic(key, joint.mimic) if joint.mimic else None
        return parts.Joint(kind, (first, second), points, tuple(axes * 2)[:2], element, *ties)

    def _mimic(self, key: Key, mimic: keys.Mimic) -> parts.Mimic:
        joints, key = self._section.joints, (*key, "mimic")
        others = [name for name, joint in joints.items() if joint.type in ("revolute", "prismatic")]
        leader, followed = self._known((*key, "joint"), mimic.joint, others, "a revolute or prismatic joint"), [key[1]]
        while leader in joints and (further := joints[leader].mimic):
            if leader in followed:
                raise self.error(key, f"'{leader}' comes to follow itself. Leave one joint of the circle free.")
            leader, followed = further.joint, [*followed, leader]
        values = (self._checked((*key, name), [getattr(mimic, name)])[0] for name in parts.Mimic._fields[1:])
        return parts.Mimic(mimic.joint, *values)
