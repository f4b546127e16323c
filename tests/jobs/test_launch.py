import json
import os
import random
import re
import signal
from pathlib import Path

import pytest

import dmctrl
from dmctrl.jobs.launches.launch_file import read_launch
from dmctrl.jobs.launches.launch_words import Scope
from helpers import cli, cli_json, wait_for_samples, wait_until
from manual import commands
from toolchains import needs_avr


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("name", ["sil_replay", "sil_mpc", pytest.param("hil_emulated", marks=needs_avr)])
def test_a_shipped_file_runs_and_ends_at_zero(name):
    done = cli("launch", name, "duration:=0.3", "--json")
    assert done.returncode == 0, done.stderr
    assert "for 30 ticks" in done.stderr
    assert done.stderr.count(": 0 N at the end") == 2
    assert not any(alive(process["pid"]) for process in json.loads(done.stdout)["processes"])


def test_the_hardware_file_drives_a_served_rig(served):
    dmctrl.init_rig("paper_sim2", "my rig.yaml")
    Path("my rig.yaml").write_text(Path("my rig.yaml").read_text() + "link: {watchdog: 2}\n")
    sim = served("my rig.yaml")
    ((_, *words),) = commands("launch", "launch hardware")
    cli_json(*(word.replace("my_rig", "my rig").replace("/dev/ttyACM0", sim.port) for word in words), "duration:=0.3")
    seen = sim.stop()
    assert seen["final_force"] == [0, 0]
    assert min(seen["peak_force"]) > 0


def test_no_example_drives_a_board_by_default():
    done = cli("launch", "hardware", "port:=board")
    assert (done.returncode, "Give rig:=VALUE" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("victim", "code"), [("controller", 4), ("sim", 4), ("ctrl-c", 130), ("ctrl-z", 130), ("launcher", -9)]
)
def test_no_process_is_left(start, victim, code):
    launcher = start("launch", "sil_mpc", "duration:=100")
    pids = {name: int(launcher.stdout.readline().split()[-1]) for name in ("sim", "controller")}
    wait_until(lambda: list(Path().glob("*.mcap")))
    wait_for_samples(log := next(Path().glob("*.mcap")), 5)
    os.kill(
        pids.get(victim, launcher.pid), {"ctrl-c": signal.SIGINT, "ctrl-z": signal.SIGTSTP}.get(victim, signal.SIGKILL)
    )
    output = launcher.communicate(timeout=60)[0]
    assert launcher.returncode == code
    wait_until(lambda: not any(map(alive, pids.values())))
    if victim in ("ctrl-c", "ctrl-z", "launcher"):
        assert dmctrl.load_log(log).result["disarm_confirmed"]
    if victim in ("ctrl-c", "ctrl-z", "controller"):
        assert output.count(": 0 N at the end") == 2


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("node: {pkg: a}", "'node' is not supported"),
        ("executable: {cmd: ls, shell: true}", "'shell: true' is not supported"),
        ("executable: {cmd: $(eval 1)}", "'$(eval 1)' is not supported"),
        ("executable: {cmd: no-such-program}", "is no program"),
        ("arg: {name: port}", "Give port:=VALUE"),
        ("arg: {name: a, default: c, choice: [{value: b}]}", "Choose from: b"),
        ("let: {name: a, value: " + "$(dirname)" * 1500 + "}", "16384 characters"),
    ],
    ids=range(7),
)
def test_a_mistake_is_named_before_anything_starts(action, message):
    Path("a.yaml").write_text(f"launch:\n- executable: {{cmd: touch started}}\n- {action}\n")
    with pytest.raises(dmctrl.InputError, match=f"a.yaml:3: .*{re.escape(message)}"):
        dmctrl.launch("a.yaml")
    assert not Path("started").exists()


def test_a_grandchild_that_ignores_ctrl_c_is_ended_and_options_reach_a_child(monkeypatch):
    monkeypatch.setattr("dmctrl.jobs.launches.stopping._PATIENCE_S", (0.2, 3.0, 1.0))
    folder = Path("my lab é")
    (folder / "sub").mkdir(parents=True)
    (folder / "deaf.sh").write_text('trap "" INT\nsleep 600 &\necho "$! $WORD $1" > seen\n')
    actions = [
        {"arg": {"name": "word"}},
        {"let": {"name": "skip", "value": "True"}},
        {"executable": {"cmd": "touch skipped", "unless": "$(var skip)"}},
        {"executable": {"cmd": "sh $(dirname)/deaf.sh $(var word)", "cwd": "$(dirname)/sub", "if": "$(var skip)"}},
    ]
    actions[-1]["executable"]["env"] = [{"name": "WORD", "value": "set"}]
    (folder / "a.yaml").write_text(json.dumps({"launch": actions}), encoding="utf-16")
    assert dmctrl.launch(folder / "a.yaml", {"word": "a; touch b"})["stop_reason"] == "completed"
    grandchild, words = (folder / "sub/seen").read_text().split(" ", 1)
    assert (words, alive(grandchild), Path("skipped").exists()) == ("set a; touch b\n", False, False)


TYPED = r"""launch:
- arg: {name: extra, default: ""}
- executable: {name: "a\e[2J", output: SCREEN, cmd: echo rigs\a.yaml my\ rig \$5 $(env X C:\b) -$(var extra)}
"""


def test_empty_values_backslashes_and_names_are_taken_as_typed():
    Path("a.yaml").write_text(TYPED)
    (command,) = read_launch("a.yaml", {}, {"PATH": os.defpath})
    assert (command.name, command.words[1:]) == (r"a\x1b[2J", [r"rigs\a.yaml", "my rig", "$5", r"C:\b", "-"])


def test_a_users_file_shadows_no_library():
    Path("typer.py").write_text("raise SystemExit(9)")
    Path("a.yaml").write_text("launch: [executable: {cmd: dmctrl --version}]")
    assert dmctrl.launch("a.yaml")["stop_reason"] == "completed"


def test_a_mutated_file_reads_or_gives_a_message():
    chance, outcomes = random.Random(0), set()
    pieces = [*"{}[]:,-&*'\"\\$() \n", "$(", "null", r"\0", r"\ud800", "if: ", "env: ", "cwd: "]
    for _ in range(200):
        at = chance.randrange(len(TYPED))
        Path("a.yaml").write_text(TYPED[:at] + chance.choice(pieces) + TYPED[at + chance.randrange(3) :])
        try:
            outcomes.add(len(read_launch("a.yaml", {}, {"PATH": os.defpath})))
        except dmctrl.InputError as error:
            outcomes.add(str(error)[:6])
    assert outcomes == {1, "a.yaml"}


def test_an_undeclared_argument_gets_a_hint():
    with pytest.raises(dmctrl.InputError, match="Did you mean 'duration'"):
        dmctrl.launch("sil_mpc", {"duratoin": 1})


def test_a_substituted_value_is_never_split_or_read_again():
    chance = random.Random(0)
    for _ in range(500):
        a, b = ("".join(chance.choices([*" \t\n'\"\\$();*x", "$(var a)"], k=chance.randrange(8))) for _ in "ab")
        words = Scope({"a": a, "b": b}, {}, Path()).words("go $(var a) -x=$(var b)$(var a) 'p $(var b)'")
        assert words == ["go", a, f"-x={b}{a}", f"p {b}"]
