"""`codegen`, and `check` for a board."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import dmctrl
from board_rigs import LIMIT, two_modes
from dmctrl.control.on_board.quantising import quantised
from dmctrl.core.native import warning_flags
from dmctrl.jobs import generating
from dmctrl.jobs.board_fit import capacity_of, converters_of, fitted
from helpers import cli, cli_json
from toolchains import needs_arm, needs_avr, needs_gcc

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
NO_ADAPTING = {"control__adapt": False, "control__delay": 1}


def vector_test(folder):
    subprocess.run(["gcc", *warning_flags(), *SANITIZERS, *Path(folder).glob("*.c"), "-o", "test"], check=True)
    return subprocess.run(["./test"], capture_output=True, text=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@needs_gcc
@pytest.mark.parametrize(
    ("options", "table"), [({}, "correction"), ({"controller": "lqg"}, "correction"), ({"board": "uno"}, "rows")]
)
def test_the_test_vector_passes_and_fails_once_a_number_is_spoiled(options, table):
    dmctrl.codegen(two_modes(actuators__coil__slew=100), "out", **options)
    assert vector_test("out").stdout == "All 200 samples agree.\n"
    source = Path("out/controller.c")
    source.write_text(re.sub(rf"( {table}\[.*\n +)[^,]+", r"\g<1>1", source.read_text()))
    spoiled = vector_test("out")
    assert (spoiled.returncode, spoiled.stdout[:6]) == (1, "FAILED")


@needs_gcc
def test_the_generated_mpc_gives_the_first_move_of_the_qp_as_scipy_solves_it():
    rig = two_modes(control__horizon=12, control__cost={"type": "energy", "c": 0.5}, **NO_ADAPTING)
    dmctrl.codegen(rig, "out")
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "out/controller.c", *Path("out").glob("dm_*.c"), "-o", "c.so"], check=True
    )
    library, host = ctypes.CDLL(str(Path("c.so").resolve())), rig.feedback("mpc")
    (A, B, C), (Q, R) = (getattr(host.law.model, name) for name in "ABC"), host.law.weights
    seen, correction = host.observer.linearize()
    terminal = Q
    for _ in range(3000):
        terminal = Q + A.T @ terminal @ (A - B @ np.linalg.solve(R + B.T @ terminal @ B, B.T @ terminal @ A))

    def residuals(moves, state):
        rows = []
        for period, move in enumerate(moves, 1):
            state = A @ state + B[:, 0] * move
            values, vectors = np.linalg.eigh(terminal if period == len(moves) else Q)
            rows += [R[0] ** 0.5 * move, values.clip(0) ** 0.5 * (vectors.T @ state)]
        return np.concatenate(rows)

    by_moves = np.column_stack([residuals(unit, np.zeros(len(A))) for unit in np.eye(12)])
    library.controller_reset(40)
    state, prior, force, moves = host.law.model.projected(rig.plant.initial_state), np.zeros(len(seen.A)), 0.0, []
    for _ in range(300):
        reading, answer = ctypes.c_float((C @ state)[0]), ctypes.c_float(force)
        assert library.controller_step(*map(ctypes.byref, (reading, answer, answer))) & 1
        prior = seen.A @ (prior + correction @ (C @ state - seen.C @ prior)) + seen.B[:, 0] * force
        best = optimize.lsq_linear(by_moves, -residuals(np.zeros(12), prior[: len(A)]), (-LIMIT, LIMIT), "bvls").x
        state, force = A @ state + B[:, 0] * force, answer.value
        moves.append((force, best[0]))
    np.testing.assert_allclose(*np.transpose(moves), atol=1e-3 * LIMIT)
    assert 0.1 < np.mean(np.abs(moves) > 0.999 * LIMIT) < 0.9
    reading.value = np.nan
    assert (library.controller_step(*map(ctypes.byref, (reading, answer, answer))) & 1, answer.value) == (0, 0)


@pytest.mark.parametrize(
    ("board", "prefix", "flags"),
    [
        pytest.param("stm32f405", "arm-none-eabi-", "-mcpu=cortex-m4 -mfloat-abi=hard -ffreestanding", marks=needs_arm),
        pytest.param("uno", "avr-", "-mmcu=atmega328p", marks=needs_avr),
    ],
)
def test_it_compiles_for_its_chip_with_no_library_in_about_the_bytes_that_it_says(board, prefix, flags):
    result = dmctrl.codegen(two_modes(), "out", board=board)
    sources = ["out/controller.c", *Path("out").glob("dm_*.c")]
    options = [*warning_flags(), *flags.split(), "-O2", "-r", "-nostdlib"]
    subprocess.run([f"{prefix}gcc", *options, *sources, "-o", "all.o"], check=True)
    symbols = [line.split() for line in subprocess.check_output([f"{prefix}nm", "-S", "all.o"], text=True).splitlines()]
    assert all(name.startswith("__") for *_, kind, name in symbols if kind == "U")  # the compiler's own helpers
    sizes = {kind: sum(int(symbol[1], 16) for symbol in symbols if symbol[-2] == kind) for kind in "rdb"}
    tables, copies = sizes["r"] + sizes["d"] * (board == "uno"), sizes["d"] * (board == "uno")
    assert (result["flash_bytes"], result["ram_bytes"]) == pytest.approx((tables, sizes["b"] + copies), abs=48)


def test_no_text_of_the_rig_reaches_the_source():
    rig = two_modes().resolved()
    rig["sensors"] = {"my_own_name": rig["sensors"]["probe"]}
    dmctrl.codegen(rig, "out")
    assert not re.search(b"my_own_name|coil|probe", b"".join(contents("out").values()))


def test_it_replaces_only_its_own_unchanged_files():
    rig, floating = two_modes(), dmctrl.codegen(two_modes(), "out")["files"]
    Path("out/main.c").write_text("mine")
    fixed = dmctrl.codegen(rig, "out", board="uno")["files"]
    assert {*map(str, Path("out").iterdir())} == {*fixed, "out/main.c"} != {*floating, "out/main.c"}
    Path("out/test_controller.c").write_text("edited")
    before = contents("out")
    for output, message in (("out", "would be lost"), ("out/main.c", "not a folder"), ("a/b", "does not exist")):
        with pytest.raises(dmctrl.InputError, match=message):
            dmctrl.codegen(rig, output)
    assert contents("out") == before


@pytest.mark.parametrize("exists", [False, True])
def test_a_failure_halfway_leaves_all_as_it_was(exists, monkeypatch):
    before = dmctrl.codegen(two_modes(), "out", controller="lqg") and contents("out") if exists else None
    write_whole = generating.write_whole

    def full_disk(path, writer):
        if path.name == "controller.c":
            raise OSError(28, "No space left on device")
        return write_whole(path, writer)

    monkeypatch.setattr(generating, "write_whole", full_disk)
    with pytest.raises(dmctrl.InputError, match="out: cannot write here: the disk is full"):
        dmctrl.codegen(two_modes(), "out")
    assert [path.name for path in Path().iterdir()] == ["out"] * exists
    assert not exists or contents("out") == before


def test_a_default_horizon_shrinks_and_a_stated_one_is_refused_with_what_fits():
    fast = {"model__step": 5e-4, "control__period": 5e-4}
    checked = dmctrl.check(two_modes(**fast), on_board="stm32f405")
    design = checked["on_board"]
    assert (design["modes"], design["passes"] >= 3, design["tick_seconds"] < 5e-4) == (2, True, True)
    assert f"to fit the board, control.horizon is {design['horizon']}, not 40." in checked["warnings"]
    with pytest.raises(dmctrl.InputError) as refusal:
        dmctrl.check(two_modes(control__horizon=60, **fast), on_board="stm32f405")
    horizon, period = re.search(r"horizon: (\d+), or a control.period of ([\d.]+) s", str(refusal.value)).groups()
    for keys in (
        {"control__horizon": int(horizon), **fast},
        {"control__horizon": 60, "model__step": float(period), "control__period": float(period)},
    ):
        assert dmctrl.check(two_modes(**keys), on_board="stm32f405")["stable"]
    with pytest.raises(dmctrl.InputError, match="would fit"):
        dmctrl.check(two_modes(control__horizon=int(horizon) + 1, control__modes=2, **fast), on_board="stm32f405")


def test_default_modes_shrink_to_the_unos_memory_and_stated_ones_are_refused():
    words = "lab_string", "--set", "control.period=2e-3", "--set", "control.cost.c=64", "--controller", "lqg"
    checked = cli_json("check", *words, "--on-board", "uno")
    design = checked["on_board"]
    assert (design["arithmetic"], design["modes"], checked["adaptation"]) == ("fixed", 3, None)
    assert 0 < design["force_error"] < 0.05
    refused = cli("codegen", *words, "--board", "uno", "--set", "control.modes=4", "-o", "out")
    assert (refused.returncode, "would fit: control.modes: 3" in refused.stderr) == (2, True)
    assert "Pass --controller lqg" in cli("check", "lab_string", "--on-board", "uno").stderr


def test_check_judges_the_rounded_numbers():
    rig = two_modes(**NO_ADAPTING)
    host, single, fixed = (
        dmctrl.check(rig, controller="lqg", on_board=board)["closed_loop_damping_ratios"]
        for board in (None, "stm32f405", "uno")
    )
    assert 0 < np.abs(np.divide(single, host) - 1).max() < 1e-5 < np.abs(np.divide(fixed, host) - 1).max() < 0.02


def test_no_codes_can_overflow_a_design_in_fixed_point():
    """The worst for a state has the signs of its impulse responses, backwards."""
    rig = two_modes()
    design = fitted(rig, "lqg", capacity_of("uno"), converters_of(rig, True)).design
    rows = design.rows[: design.states, :-1] / 2.0 ** (12 + design.rows[: design.states, -1:])
    A, responses = np.eye(design.states) + rows[:, : design.states], [rows[:, design.states : -1]]
    for _ in range(1500):
        responses.append(A @ responses[-1])
    for state in range(design.states):
        kernel = design.start()
        for reading, output in 32767 * np.sign(responses)[::-1, state].astype(int):
            assert kernel.step([reading], [output]) is not None
        assert abs(kernel._states[state]) > 2**27 / 4  # and little of its range is wasted


@pytest.mark.parametrize(("pole", "gain", "message"), [(1, 1, "too slow"), (0.5, 1e6, "too large")])
def test_what_fixed_point_cannot_hold_is_refused(pole, gain, message):
    system = dmctrl.LinearSystem(np.array([[pole]]), np.ones((1, 3)), np.array([[gain]]), np.zeros((1, 3)))
    with pytest.raises(dmctrl.NoSolutionError, match=message):
        quantised(system)


@needs_avr
@pytest.mark.parametrize(("sensor_range", "is_coarse"), [(4e-3, False), (0.4, True)])
def test_coarse_fixed_point_is_warned_of_by_every_command(sensor_range, is_coarse):
    rig = two_modes(sensors__probe__range=sensor_range, sensors__probe__bits=16)
    every = (
        dmctrl.check(rig, on_board="uno")["warnings"],
        dmctrl.codegen(rig, "out", board="uno")["warnings"],
        dmctrl.run(rig, port="sim:avr", on_board=True, lockstep=True, duration=0.02).warnings,
    )
    assert [any("% of the limit" in warning for warning in warnings) for warnings in every] == [is_coarse] * 3


def test_it_names_the_stated_guards_that_its_code_lacks():
    rig = two_modes(actuators__coil__rms_limit=0.1, sensors__probe__trip=3e-3)
    (warning,) = dmctrl.codegen(rig, "out", controller="lqg")["warnings"]
    assert "actuators.coil.rms_limit, sensors.probe.trip" in warning
    assert dmctrl.codegen(two_modes(), "out", controller="lqg")["warnings"] == []


def test_it_refuses_a_set_point_at_which_the_sensor_clips():
    rig = two_modes(initial={}, plan={"steps": 50, "target": {"probe": 3e-4}}, sensors__probe__range=2e-4)
    with pytest.raises(dmctrl.DmctrlError, match="where the rig is held"):
        dmctrl.codegen(rig, "out", controller="lqg")
    assert not Path("out").exists()
