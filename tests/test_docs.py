"""The manual's examples, and the pages that are made from the code."""

import importlib
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import typer
import yaml
from scipy.io import wavfile

import dmctrl
from dmctrl.cli.main import app
from dmctrl.rigfile.loader import examples
from dmctrl_bridge.frames import FrameParser
from helpers import cli, cli_json
from manual import FILE_NAME, PAGES, ROOT, block, blocks, commands, follow, is_followed

CHECKED_BELOW = ("README", "quick-start", "tutorial", "linkages", "port-hamiltonian", "pieces", "from-matlab")
CHECKED_BELOW += ("identify", "testing", "loops")
DIAGRAMS_AND_EQUATIONS = [
    ("architecture", "-- Plant --"),
    ("hardware", "amplifier input"),
    ("linkages", "∂L/∂q"),
    ("method", "force held"),
    ("pulse", "Gᵀ H G"),
    ("vehicles", "tanh"),
]


def followed(name):
    return follow(name, cli)


def test_every_code_block_is_run():
    """By following its page, or by a test or a script of CI that takes it from there."""
    call = re.compile(r'\b(?:block|commands)(?:\("([\w-]+)",| ([\w-]+)) "([^"]+)"')
    sources = [*(ROOT / "tests").rglob("*.py"), *filter(Path.is_file, (ROOT / ".ci").iterdir())]
    calls = [found for source in sources for found in call.findall(source.read_text(encoding="utf-8"))]
    taken = [(in_python or in_bash, phrase) for in_python, in_bash, phrase in calls]
    accounted_for = {(page, block(page, phrase)) for page, phrase in taken + DIAGRAMS_AND_EQUATIONS}
    for page in PAGES:
        for language, text in blocks(page):
            named = FILE_NAME.match(text)
            others = "".join(other for _, other in blocks(page) if other != text)
            is_only_saved = named and not named[1].endswith(".yaml") and Path(named[1]).stem not in others
            is_run = (page, text) in accounted_for or (is_followed(language, text) and not is_only_saved)
            assert is_run, f"{page}: nothing runs this block. See docs/contributing.md.\n{text}"


def test_the_readmes_string_comes_to_rest(capsys):
    assert followed("README")[2]["energy_ratio"] < 1e-3
    assert float(capsys.readouterr().out.split()[1]) < 1e-3


def test_the_quick_starts_three_jobs():
    free, first, second, _, _, _, checked, damped, _, user, again = followed("quick-start")
    assert [free["steps"], first["cost"], second["cost"]] == pytest.approx([200, 1949.20542, 948.16374], rel=1e-8)
    assert all(Path(f"{name}.png").stat().st_size > 10_000 for name in ("free", "sim1", "sim2", "wire"))

    assert checked["frequencies_hz"][0] == pytest.approx(np.sqrt(20 / 1.54e-3) / 1.2, rel=1e-3)
    assert checked["warnings"] == damped["warnings"] == []
    assert damped["energy_ratio"] < 1e-3
    assert dmctrl.load_log("wire.mcap").meta["port"] == "sim:avr"

    assert user["controller"] == dmctrl.load_log("damper.mcap").meta["controller"] == "damper:Damper"
    assert (again["reproduced"], again["ticks"], again["largest_difference"]) == (True, 1000, 0)


def test_the_tutorial_finds_the_rigs_secrets_and_damps_it():
    _, checked, _, modes, fitted, tuned, damped, _, _, _, free, quiet, _ = followed("tutorial")
    assert checked["margins"]["stiffness"][0] > 0.75
    np.testing.assert_allclose(modes["frequencies_hz"][:3], np.sqrt(7.5 / 6e-3) / 2 * np.arange(1, 4), rtol=3e-3)
    rig = yaml.safe_load(Path("tuned.yaml").read_text())
    assert rig["model"]["parameters"]["N"] == pytest.approx(7.5, rel=5e-3)
    assert [actuator["gain"] for actuator in rig["actuators"].values()] == pytest.approx([-1, 0.7], rel=0.05)
    for key, truth in (("model.damping.mass", 0.25), ("actuators.right.gain", 0.7), ("delay", 0)):
        assert fitted["fitted"][key]["value"] == pytest.approx(truth, abs=5 * fitted["fitted"][key]["error"])
    assert tuned["control"].items() <= rig["control"].items()
    assert damped["energy_ratio"] < 1e-3
    assert all(Path(name).stat().st_size > 10_000 for name in ("check.png", "fit.png", "damped.png", "beam.png"))
    assert 20 * np.log10(free["rms"]["sensor.tip"] / quiet["rms"]["sensor.tip"]) > 12
    assert quiet["estimates"]["EI"] == pytest.approx(0.124, rel=0.04)


def test_the_linkage_page_lifts_its_arm():
    followed("linkages")
    assert abs(dmctrl.load_log("lift.mcap").sensors["encoder"][-1] - 1.5708) < 1e-2
    assert dmctrl.simulate("bead.yaml", 0.1).q[0].round(9).tolist() == [1, 1]


def test_the_hammer_test_leads_to_feedback_that_damps():
    *_, modes, compared = followed("identify")
    assert modes["frequencies_hz"] + modes["damping_ratios"] == pytest.approx([31.4, 0.01], rel=1e-4)
    free, damped = compared["rows"]
    assert damped["mean_energy"] < free["mean_energy"] / 100


def test_the_own_controller_and_lqg_both_damp_their_mode():
    (compared,) = followed("testing")
    assert [row["energy_ratio"] < 1e-3 for row in compared["rows"]] == [True, True]


def test_the_port_hamiltonian_page_damps_its_plate(capsys):
    followed("port-hamiltonian")
    assert 0 < float(capsys.readouterr().out) < 0.1


def test_a_design_from_python_control_damps_the_beam(capsys):
    followed("from-matlab")
    stable, energy_ratio = capsys.readouterr().out.split()
    assert (stable, float(energy_ratio) < 0.01, Path("beam.mat").exists()) == ("True", True, True)


@pytest.mark.usefixtures("registered")  # which also forgets what the page registers
def test_the_pieces_page_damps_its_rigs(capsys):
    followed("pieces")
    *_, tuned, margins, registered = capsys.readouterr().out.splitlines()
    assert (float(tuned) < 1e-3, margins.startswith("{'stiffness'"), float(registered) < 1e-4) == (True, True, True)


def test_each_kind_of_file_on_the_identification_page_gives_the_frequency():
    rig = {
        "format": 1,
        "model": {
            "type": "string",
            "parameters": {"rho": 6e-3, "N": 10},
            "grid": {"length": 1, "nodes": 11},
            "step": 1e-3,
            "damping": {"mass": 2},
        },
        "actuators": {"coil": {"at": 0.5, "limit": 0.02}},
        "sensors": {"eye": {"at": 0.5, "range": 4e-3}},
        "sim": {"refine": 1},
    }
    Path("rig.yaml").write_text(yaml.safe_dump(rig))
    dmctrl.run("rig.yaml", controller="excite", duration=1, lockstep=True, log="run.mcap")
    Path("shaken.mcap").write_bytes(Path("run.mcap").read_bytes())
    hertz, t = np.sqrt(10 / 6e-3) / 2, np.arange(4000) / 2000
    blow, ringing = 1.0 * (t == 0.1), (t > 0.1) * np.exp(-t) * np.sin(2 * np.pi * hertz * (t - 0.1))
    header = "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\nX_Value\tHammer\tTip"
    np.savetxt("hammer.lvm", np.c_[t, blow, ringing], delimiter="\t", header=header, comments="")
    np.savetxt("scope.csv", np.c_[blow, ringing], delimiter=",", header="CH1,CH2", comments="")
    wavfile.write("pluck.wav", 2000, ringing[t > 0.1].astype(np.float32))
    for _, *words in commands("identify", "hammer.lvm") + commands("identify", "pluck.wav"):
        assert cli_json(*words)["frequencies_hz"][0] == pytest.approx(hertz, rel=0.01), words


def test_the_loops_pages_declarations_are_those_of_the_generated_code():
    derived, _, _ = followed("loops")
    Path("main.c").write_text(
        f"""#include <string.h>
        {block("loops", "int kinematics")}
        int main(void) {{
            double q[{len(derived["inputs"])}], x[{len(derived["outputs"])}];
            memcpy(x, kinematics_first, sizeof x);
            {"".join(f"q[{at}] = x[{derived['outputs'].index(name)}];" for at, name in enumerate(derived["inputs"]))}
            return kinematics(q, x);
        }}"""
    )
    compiler = ["cc", "-std=c99"]
    subprocess.run([*compiler, "-fsyntax-only", "-include", "wishbone.c", "main.c"], check=True)  # the types agree
    subprocess.run([*compiler, "main.c", "wishbone.c", "-lm", "-o", "main"], check=True)
    subprocess.run(["./main"], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks are for Linux")
def test_the_benchmarks_line_times_dmctrls_side_of_its_parts(monkeypatch):
    """The whole takes minutes, and peers that the tests do not install."""
    _, (_, script, *parts) = commands("performance", "benchmarks/speed.py")
    for peer in ("casadi", "piqp"):
        monkeypatch.setitem(sys.modules, peer, mock.MagicMock())
    with mock.patch.dict(os.environ):
        speed = importlib.import_module(Path(script).stem)
    assert Path(speed.__file__) == ROOT / script
    seconds = []
    our_side = {
        speed.speed_mpc.compare: lambda _: seconds.append(speed.speed_mpc.ours().seconds.mean()),
        speed.speed_plan.compare: lambda _: seconds.append(speed.speed_plan.ours("paper_sim2", {})[1]),
    }
    monkeypatch.setattr(speed, "PARTS", {name: our_side.get(part) for name, part in speed.PARTS.items()})
    monkeypatch.setattr(speed, "version", str)
    monkeypatch.setattr(sys, "argv", [script, *parts])
    assert (speed.main(), len(seconds), min(seconds) > 0) == (0, len(parts), True)


@pytest.mark.parametrize(
    "name", [page for page in PAGES if page not in CHECKED_BELOW and any(is_followed(*each) for each in blocks(page))]
)
def test_any_other_pages_examples_run(name):
    followed(name)
    rigs = [dmctrl.load_rig(path) for path in Path().glob("*.yaml")]
    assert rigs or list(Path().iterdir()) or name == "launch"


def test_the_gallerys_commands_have_their_options():
    lines = re.findall(r"`dmctrl (.*)`", PAGES["gallery"].read_text(encoding="utf-8").partition("## ")[2])
    assert lines
    for words in map(shlex.split, lines):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("dmctrl", words)


def test_the_generated_files_are_current():
    for path, make in runpy.run_path(str(ROOT / "docs/generate.py"))["GENERATED"].items():
        text = (ROOT / path).read_text(encoding="utf-8")
        assert text == make(), f"{path} is stale: run 'make docs'"
        assert not re.search(r"(?m)(: |\| |^)None( \||$)", text), f"something in {path} has no description"


def test_links_lead_somewhere():
    for page in PAGES.values():
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"
    index = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    assert [page for page in PAGES if not re.search(rf"[(/]{page}\.md\)", index)] == ["README", "index"]


def test_the_gallery_has_every_example():
    text = (ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"gallery/(\w+)\.png", text)) == sorted(examples())


def test_the_protocols_test_vectors():
    vectors = re.findall(
        r"\| `(\w+\(.*\))` \| `([0-9a-f ]+)` \|", (ROOT / "docs/protocol.md").read_text(encoding="utf-8")
    )
    assert len(vectors) == 2
    for message, digits in vectors:
        assert [repr(frame) for frame in FrameParser().feed(bytes.fromhex(digits))] == [message]


def test_every_test_that_a_page_cites_exists():
    for page in PAGES.values():
        for path, name in re.findall(r"`(?:tests/)?([\w/]*test_\w+\.py)(?:::(\w+))?", page.read_text(encoding="utf-8")):
            files = list((ROOT / "tests").rglob(path))
            assert files, f"{page.name}: {path}"
            assert f"def {name}" in files[0].read_text(encoding="utf-8"), f"{page.name}: {name}"
