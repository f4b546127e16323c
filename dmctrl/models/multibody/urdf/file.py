"""The links and joints of a URDF file, as it states them. Geometry and meshes are not read."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree
from scipy.spatial.transform import Rotation

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.files import decode, naming, open_input
from dmctrl.core.types import Array
from dmctrl.models.multibody.options import MAX_BODIES, MOST_NAMES

_MOST_BYTES, _LARGEST, _LONGEST_NAME = 8 * 2**20, 1e20, 200
_KINDS = ("revolute", "continuous", "prismatic", "fixed")
_XACRO = "this is a xacro file. Expand it first: xacro robot.urdf.xacro > robot.urdf"


class Link(NamedTuple):
    mass: float
    centre: Array
    inertia: Array  # about the centre, along the link's axes


class Joint(NamedTuple):
    kind: str
    parent: str
    child: str
    origin: Array  # 4 x 4, from the child's frame at zero to the parent's
    axis: Array
    span: tuple[float, float] | None  # m, rad
    effort: float  # these two are zero where none is stated
    speed: float
    damping: float
    friction: float
    mimic: tuple[str, float, float] | None  # a joint, a multiplier and an offset


class Urdf(NamedTuple):
    links: dict[str, Link]  # each after its parent
    joints: dict[str, Joint]  # in the file's order


def identifier(name: str) -> str:
    """A name that can stand in a dotted key."""
    name = re.sub(r"\W", "_", unicodedata.normalize("NFKC", name.strip()))
    return name if name.isidentifier() else f"_{name}"


def read(path: str) -> Urdf:
    with open_input(path, "URDF file") as stream:
        content = stream.read(_MOST_BYTES + 1)
    with naming(path):
        robot = _robot(content)
        links, joints = dict[str, Link](), dict[str, Joint]()
        for name, element in _named(robot, "link").items():
            with naming(f"the link {quoted(element.get('name'))}"):
                links[name] = _link(element)
        for name, element in _named(robot, "joint").items():
            with naming(f"the joint {quoted(element.get('name'))}"):
                joints[name] = _joint(element, links)
        if not 0 < (count := sum(joint.kind != "fixed" for joint in joints.values())) <= MAX_BODIES:
            raise InputError(f"it has {count} joints that move. Give it from 1 to {MAX_BODIES}.")
        joints = {name: joint._replace(mimic=_leader(name, joints)) for name, joint in joints.items()}
        return Urdf({name: links[name] for name in _from_the_root(links, joints)}, joints)


def _robot(content: bytes) -> Element:
    if len(content) > _MOST_BYTES:
        raise InputError(
            f"it is over {_MOST_BYTES >> 20} MB. Check the path, or keep the meshes in files of their own."
        )
    text = decode(content)
    blank = text[: len(text) - len(text.lstrip())]  # XML allows nothing before its declaration
    try:
        robot = ElementTree.fromstring(text.lstrip())
    except DefusedXmlException:
        raise InputError("it declares XML entities, which are not read. Write their values out.") from None
    except ParseError as error:
        if "unbound prefix" in str(error) and "<xacro:" in text:
            raise InputError(_XACRO) from None
        line, cause = error.position[0] + blank.count("\n"), str(error).partition(": line")[0]
        raise InputError(f"line {line} is not well-formed XML ({cause}). Correct it.") from None
    # Expanded files often keep the namespace, and formulas among a simulator's settings.
    contents = (inner for kind in ("link", "joint") for outer in robot.iterfind(kind) for inner in outer.iter())
    if any("xacro" in element.tag.partition("}")[0] and "}" in element.tag for element in (*robot, *contents)):
        raise InputError(_XACRO)
    if robot.tag != "robot":
        raise InputError(f"its outermost element is {quoted(robot.tag)}, not 'robot'. Give a URDF file.")
    return robot


def _named(robot: Element, tag: str) -> dict[str, Element]:
    if len(elements := robot.findall(tag)) > MOST_NAMES:
        raise InputError(f"it has {len(elements)} {tag}s, and the limit is {MOST_NAMES}. Remove some.")
    named = dict[str, Element]()
    for element in elements:
        if not 0 < len(stated := _text(element, "name").strip()) <= _LONGEST_NAME:
            raise InputError(f"{tag} number {len(named) + 1} needs a name, of up to {_LONGEST_NAME} characters.")
        if (name := identifier(stated)) in named:
            raise InputError(f"two {tag}s come to the name {quoted(name)}. Rename one.")
        named[name] = element
    return named


def _text(element: Element | None, attribute: str, default: str = "") -> str:
    if re.search(r"\$[{(]", text := default if element is None else element.get(attribute, default)):
        raise InputError(_XACRO)
    return text


def _numbers(element: Element | None, attribute: str, default: str) -> Array:
    """As many as the default has. An empty default is for one number that must be there."""
    text, count = _text(element, attribute, default), len(default.split()) or 1
    try:
        numbers = np.array([float(word) for word in text.replace("\N{MINUS SIGN}", "-").split()])
    except ValueError:
        numbers = np.zeros(0)
    if len(numbers) != count or not (np.abs(numbers) < _LARGEST).all():
        wanted = "a finite number" if count == 1 else f"{count} finite numbers with spaces between"
        raise InputError(f"its '{attribute}' is {quoted(text) if text else 'missing'}. Give {wanted}, such as 0.5.")
    return numbers


def _size(element: Element | None, attribute: str, default: str = "0") -> float:
    if (size := float(_numbers(element, attribute, default)[0])) < 0:
        raise InputError(f"its '{attribute}' is {size:g}. Give 0 or more.")
    return size


def _origin(holder: Element) -> Array:
    element, origin = holder.find("origin"), np.eye(4)
    origin[:3, :3] = Rotation.from_euler("xyz", _numbers(element, "rpy", "0 0 0")).as_matrix()
    origin[:3, 3] = _numbers(element, "xyz", "0 0 0")
    return origin


def _link(element: Element) -> Link:
    if (inertial := element.find("inertial")) is None:
        return Link(0.0, np.zeros(3), np.zeros((3, 3)))
    origin, tensor = _origin(inertial), inertial.find("inertia")
    inertia = np.array([[_numbers(tensor, f"i{min(a, b)}{max(a, b)}", "0")[0] for b in "xyz"] for a in "xyz"])
    return Link(_size(inertial.find("mass"), "value", ""), origin[:3, 3], origin[:3, :3] @ inertia @ origin[:3, :3].T)


def _joint(element: Element, links: Iterable[str]) -> Joint:
    if (kind := _text(element, "type").strip().lower()) not in _KINDS:
        raise InputError(
            f"its type is {quoted(kind)}. Give one of {', '.join(_KINDS)}. A base that floats takes three slides and "
            "three pins in a row, with massless links between."
        )
    parent, child = (identifier(_text(element.find(tag), "link")) for tag in ("parent", "child"))
    for tag, name in (("parent", parent), ("child", child)):
        if name not in links:
            raise InputError(f"its {tag} {quoted(name.strip('_'))} is no link. {did_you_mean(name, links)}")
    if kind == "fixed":
        return Joint(kind, parent, child, _origin(element), np.zeros(3), None, 0.0, 0.0, 0.0, 0.0, None)
    if not (length := math.hypot(*(axis := _numbers(element.find("axis"), "xyz", "1 0 0")))):
        raise InputError("its axis is zero. Give it a direction.")
    limit, dynamics, mimic = map(element.find, ("limit", "dynamics", "mimic"))
    lower, upper = (0.0 if kind == "continuous" else _bound(limit, side) for side in ("lower", "upper"))
    if lower > upper:
        raise InputError("its lower limit is above its upper one. Swap them.")
    leader = None
    if mimic is not None:
        multiplier, offset = _numbers(mimic, "multiplier", "1")[0], _numbers(mimic, "offset", "0")[0]
        leader = identifier(_text(mimic, "joint")), float(multiplier), float(offset)
    span = (lower, upper) if lower or upper else None  # exporters write two zeros where no limit was entered
    effort, speed = (max(_bound(limit, name), 0.0) for name in ("effort", "velocity"))  # and -1 or 0 for these
    losses = _size(dynamics, "damping"), _size(dynamics, "friction")
    return Joint(kind, parent, child, _origin(element), axis / length, span, effort, speed, *losses, leader)


def _bound(limit: Element | None, name: str) -> float:
    """Some files write the largest number that there is, or inf, for no limit."""
    try:
        if abs(value := float(_text(limit, name, "0"))) >= _LARGEST:
            return math.copysign(math.inf, value)
    except ValueError:
        pass
    return float(_numbers(limit, name, "0")[0])


def _leader(name: str, joints: dict[str, Joint]) -> tuple[str, float, float] | None:
    moving = [other for other, joint in joints.items() if joint.kind != "fixed" and other != name]
    if (mimic := joints[name].mimic) and mimic[0] not in moving:
        raise InputError(
            f"the joint '{name}' mimics {quoted(mimic[0])}, which is no other joint that moves. "
            + did_you_mean(mimic[0], moving)
        )
    return mimic


def _from_the_root(links: Iterable[str], joints: dict[str, Joint]) -> list[str]:
    parents = dict[str, str]()
    for name, joint in joints.items():
        if joint.child in parents:
            raise InputError(
                f"the joint '{name}' gives the link '{joint.child}' a second parent. Remove it, and close the loop in "
                "the rig file."
            )
        parents[joint.child] = joint.parent
    if len(order := [name for name in links if name not in parents]) > 1:
        raise InputError(f"no joint leads to either '{order[0]}' or '{order[1]}'. Join one of them to its parent.")
    for link in order:
        order += [child for child, parent in parents.items() if parent == link]
    for link in (link for link in links if link not in order):
        raise InputError(f"the joints above the link '{link}' run in a circle. Check their parents and children.")
    return order
