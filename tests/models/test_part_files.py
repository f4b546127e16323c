"""A finite-element part's files as people save them, and the key that each mistake is blamed on."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

from dmctrl.core.errors import InputError
from dmctrl.core.source import Source
from dmctrl.models.multibody.part_files import read_part
from meshes import frame

PART = frame(8, EI=3.0)
PLACES = {"root": np.zeros(2), "tip": np.array([1.0, 0])}


def read(**keys):
    keys = PART.saved(root=0, tip=1) | {"modes": 2, "places": PLACES} | keys
    return read_part(Source("rig.yaml"), ("flexible",), **keys)


def table(heading, row):
    Path("places.txt").write_text(heading + "".join(row(node + 1, node / 8) + "\n" for node in range(9)))
    return "places.txt"


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("", lambda node, x: f"{x} 0"),
        ("", lambda node, x: f"{x},0,0"),
        ("", lambda node, x: f"{node}, {x}, 0."),
        ("*Node\n", lambda node, x: f"{node}, {x}, 0., 0."),
        ("y;x\n", lambda node, x: f"0;{x}".replace(".", ",")),
        ("Node Number\tX Location (mm)\tY Location (mm)\n", lambda node, x: f"{node}\t{1000 * x}\t0"),
        ("NODE X Y Z THXY THYZ THZX\n", lambda node, x: f"{node} {x} -0.0 0 0 0 0"),
    ],
)
def test_a_table_of_nodes_may_be_laid_out_in_many_ways(heading, row):
    assert read(nodes=table(heading, row)).digest == read().digest


def test_nodes_may_be_the_rows_or_the_columns_of_a_matrix():
    io.savemat("part.mat", {"M": PART.mass, "K": PART.stiffness, "rows": PART.nodes, "columns": PART.nodes.T})
    digests = {
        read(mass="part.mat:M", stiffness="part.mat:K", nodes=f"part.mat:{name}").digest for name in ("rows", "columns")
    }
    assert digests == {read().digest}


def test_the_interface_uses_the_numbers_that_the_table_gives():
    nodes = table("id,x,y\n", lambda node, x: f"{100 - 10 * node},{x},0")
    assert read(nodes=nodes, interface={"root": 90, "tip": [10]}).digest == read().digest
    with pytest.raises(InputError, match=r"flexible\.interface\.tip: .* nearest to it is 10\."):
        read(nodes=nodes, interface={"root": 90, "tip": 50})


def test_the_digest_follows_the_contents():
    io.mmwrite("stiffer.mtx", 2 * PART.stiffness)
    parts = [read(), read(modes=3), read(stiffness="stiffer.mtx"), read(interface={"root": [1, 2], "tip": 9})]
    assert len({part.digest for part in parts}) == 4
    assert read().component is parts[0].component
    assert pickle.loads(pickle.dumps(parts[0])).edges.tolist() == [[node, node + 1] for node in range(8)]


def test_a_load_on_the_tip_gives_its_stress_at_the_root():
    io.mmwrite("S.mtx", -1e6 * PART.stiffness[[2]])  # the moment at the root, over a section modulus of 1e-6 m^3
    part = read(stress="S.mtx")
    root, tip = part.component.sections.values()
    bent = 5.0 * (tip.shapes[1] - root.shapes[1] - root.turns[0]) / part.component.stiffnesses
    assert part.stresses @ bent == pytest.approx([5e6])
    assert read().stresses is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mass": "absent.mtx"}, "mass: absent.mtx: no such file"),
        ({"nodes": "absent.csv"}, "nodes: absent.csv: no such file"),
        ({"nodes": "K.mtx"}, "nodes: it is 27 by 27"),
        ({"nodes": ("", lambda node, x: f"{x}")}, "nodes: it has 1 column"),
        ({"nodes": ("", lambda node, x: f"{x},0,{x}")}, "nodes: the nodes differ in z"),
        ({"nodes": ("", lambda node, x: f"1,{x},0,0")}, "nodes: its first column should number"),
        ({"nodes": ("x,y\n", lambda node, x: f"{x},{'0' * (node != 4)}")}, "nodes: row 4 .* empty cell"),
        ({"nodes": ("x,y\n", lambda node, x: f"{1000 * x},0")}, "nodes: .* millimetres"),
        ({"nodes": ("node,x,y\n", lambda node, x: f"{node},{x},")}, "nodes: it has no numbers for y"),
        ({"interface": {"root": 1}}, "interface: the body's point 'tip' has no nodes"),
        ({"interface": {"root": 1, "top": 9}}, "interface.top: .* Did you mean 'tip'"),
        ({"interface": {"root": 0, "tip": 9}}, "interface.root: there is no node 0. Their numbers run from 1 to 9"),
        ({"interface": {"root": 1, "tip": 10**30}}, "interface.tip: there is no node"),
        ({"modes": 60}, "modes: .* at most 37"),
        ({"stress": "tall.mtx"}, "stress: .* Transpose it"),
        ({"stress": "M.mtx"}, "stress: row 1 gives a stress when the part moves as a rigid body"),
    ],
)
def test_a_mistake_is_blamed_on_its_key(keys, message):
    io.mmwrite("tall.mtx", sparse.csr_array(PART.stiffness[:, :2]))
    with pytest.raises(InputError, match=rf"^rig\.yaml: flexible\.{message}"):
        read(**{name: table(*value) if isinstance(value, tuple) else value for name, value in keys.items()})
