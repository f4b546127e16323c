import re
import shlex
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

import dmctrl
from dmctrl.rig.field_schema import FieldFile
from dmctrl.rig.linkage_schema import LinkageFile
from dmctrl_bridge.frames import FrameParser
from helpers import cli

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_readmes_commands_run():
    commands = re.findall(r"(?m)^dmctrl (?!demo)(\w+ .*)$", README)
    assert len(commands) >= 5
    for command in commands:
        done = cli(*shlex.split(command, comments=True))
        assert done.returncode == 0, done.stderr


def test_the_readmes_python_example_brings_its_string_to_rest(capsys):
    (example,) = re.findall(r"(?s)```python\n(.*?)```", README)
    exec(example, {})
    assert float(capsys.readouterr().out.split()[1]) < 1e-3


def test_every_rig_key_is_documented():
    def keys(annotation):
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            for name, field in annotation.model_fields.items():
                yield name
                yield from keys(field.annotation)
        for inner in get_args(annotation):
            yield from keys(inner)

    pages = "".join((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in ("rig-file", "linkages"))
    page = re.sub(r"(?s)```.*?```", "", pages)
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)`[^`]+`|^## .*", page))))
    assert "second_step" in set(keys(FieldFile))
    assert not {*keys(FieldFile), *keys(LinkageFile)} - documented


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_protocols_test_vectors():
    vectors = re.findall(
        r"\| `(\w+\(.*\))` \| `([0-9a-f ]+)` \|", (ROOT / "docs/protocol.md").read_text(encoding="utf-8")
    )
    assert len(vectors) == 2
    for message, digits in vectors:
        assert [repr(each) for each in FrameParser().feed(bytes.fromhex(digits))] == [message]


def test_the_port_hamiltonian_example_and_the_rectangles_keys_work(capsys):
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/port-hamiltonian.md").read_text(encoding="utf-8"))
    exec(example, {})
    assert 0 < float(capsys.readouterr().out) < 0.1
    keys = re.search(r"(?s)### Rectangles\s+```yaml\n(.*?)```", (ROOT / "docs/rig-file.md").read_text(encoding="utf-8"))
    Path("plate.yaml").write_text(f"format: 1\n{keys[1]}")
    assert list(dmctrl.load_rig("plate.yaml").actuators) == ["coil", "piezo", "flap"]


def test_the_linkage_pages_rigs_and_commands_work():
    page = (ROOT / "docs/linkages.md").read_text(encoding="utf-8")
    for name, keys in zip(("arm", "bead"), re.findall(r"(?s)```yaml\n(.*?)```", page), strict=True):
        Path(f"{name}.yaml").write_text(keys)
    for command in re.findall(r"(?m)^dmctrl (.*)$", page):
        done = cli(*command.split())
        assert done.returncode == 0, done.stderr
    assert abs(dmctrl.load_log("lift.mcap").sensors["encoder"][-1] - 1.5708) < 1e-2
    assert dmctrl.simulate(dmctrl.load_rig("bead.yaml"), 0.1).q[0].round(9).tolist() == [1, 1]
