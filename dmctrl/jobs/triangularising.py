"""A linkage's kinematics as blocks that are solved in turn, and as C."""

from typing import TypedDict

from dmctrl.core.errors import InputError
from dmctrl.core.files import Writer, check_output, write_whole
from dmctrl.core.types import StrPath
from dmctrl.jobs.kinematics import Kinematics
from dmctrl.mechanics.multibody.parts import Bodies
from dmctrl.mechanics.robots.triangular import c_source, groebner
from dmctrl.mechanics.robots.triangular.equations import Geometry
from dmctrl.mechanics.robots.triangular.ordering import Block, ordered
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig

_WRITER = Writer("derive")


class BlockReport(TypedDict):
    unknowns: list[str]
    needs: list[str]
    method: str


class KinematicsResult(TypedDict):
    inputs: list[str]
    outputs: list[str]
    blocks: list[BlockReport]
    basis: list[str]
    c: str
    output: str | None


def derive_kinematics(rig: RigLike, output: StrPath | None = None) -> KinematicsResult:
    """The `blocks` that give a linkage's pose from its independent joints, in turn: `derive --kinematics --json`.

    `c` is a C99 function from the `inputs` to the `outputs`. `output` names a .c file for it.
    """
    rig = load_rig(rig)
    if output is not None:
        if not str(output).lower().endswith(".c"):
            raise InputError(f"{output}: the kinematics are written as C. Give a name that ends in .c.")
        check_output(output, rig.source.path, writer=_WRITER)
    result = triangularised(rig)
    if output is not None:
        with write_whole(output, _WRITER) as stream:
            stream.write(result["c"].encode("ascii"))
    return result | {"output": None if output is None else str(output)}


def triangularised(rig: Rig, is_whole: bool = False) -> KinematicsResult:
    kinematics = Kinematics(rig)
    model, cut, free = kinematics.model, kinematics.loops.cut, kinematics.free
    parts, mechanism, q = model.description.parts, model.mechanism, model.start.levels[0]
    assert isinstance(parts, Bodies)
    assert mechanism.placements is not None
    geometry = Geometry(
        parts, mechanism.placements(q[mechanism.kept]), dict(zip(mechanism.names, q.tolist(), strict=True))
    )
    arguments = [cut.joints[k] for k in free]
    inputs = {name: (k, 1.0, 0.0) for k, name in enumerate(arguments)}
    for name, mimic in ((name, joint.mimic) for name, joint in parts.joints.items() if joint.mimic):
        if mimic.joint not in arguments:
            raise rig.source.error(
                ("model", "joints", name), "here a mimic must follow an independent joint. Drive that one."
            )
        multiplier, offset = model.description.numbers(mimic[1:]).tolist()
        inputs[name] = arguments.index(mimic.joint), multiplier, offset
    steps, writer = ordered(geometry, list(inputs), cut.size, is_whole), c_source.Writer(geometry, inputs, cut.size)
    blocks: list[BlockReport] = [
        {
            "unknowns": step.markers,
            "needs": sorted({name for equation in step.equations for name in equation.markers} - set(step.markers)),
            "method": c_source.method_of(step),
        }
        for step in steps
        if isinstance(step, Block)
    ]
    has_basis = any(block["method"] == "groebner" for block in blocks)
    basis = [str(polynomial.as_expr()) for polynomial in groebner.basis(geometry.axes).polynomials] if has_basis else []
    return KinematicsResult(
        inputs=arguments,
        outputs=writer.outputs,
        blocks=blocks,
        basis=basis,
        c=writer.source(steps, arguments),
        output=None,
    )
