"""MATLAB, TDMS and universal files and workbooks, written by other code than that which reads them."""

import datetime
import struct
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import pyuff
from nptdms import ChannelObject, GroupObject, TdmsWriter
from numpy.testing import assert_allclose
from scipy.io import savemat

import dmctrl
from dmctrl import InputError
from dmctrl.identify.response import tabulated
from dmctrl.jobs.measured_files import load_recording
from dmctrl.tables import table as tables
from dmctrl.tables.table import read_table
from helpers import cli_json

RATE = 200
T = np.arange(120) / RATE
A, B = np.sin(40 * T), np.cos(70 * T)


@pytest.fixture
def in_process(monkeypatch):
    """For speed. `test_each_library_runs_in_a_process_of_its_own` covers the rest."""
    monkeypatch.setattr(tables, "read_isolated", lambda reader, content: reader.read(content))


def assert_signals(path, names, values=(A, B), **options):
    recording = load_recording(path, **options)
    signals = recording.inputs | recording.outputs
    assert (list(signals), recording.rate_hz) == (names, pytest.approx(RATE, rel=1e-5))
    assert_allclose(list(signals.values()), values, atol=2e-5)
    return recording


def structures(*items):
    array = np.empty(len(items), [(name, "O") for name in items[0]])
    array[:] = [tuple(item.values()) for item in items]
    return array


def cells(*items):
    array = np.empty(len(items), "O")
    array[:] = items
    return array


def save_hdf5(path, variables):
    """As MATLAB's -v7.3 does: transposed, with references for cells and for the fields of an array of structures."""

    def put(group, name, value):
        if isinstance(value, np.ndarray) and value.dtype.names:
            item, kind = group.create_group(name), "struct"
            for field in value.dtype.names:
                item[field] = references(value[field])
        elif isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                put(item, field, inner)
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.array([list(map(ord, value))], "u2").T), "char"
        elif np.asarray(value).dtype == "O":
            item, kind = group.create_dataset(name, data=references(value)), "cell"
        else:
            item, kind = group.create_dataset(name, data=np.atleast_2d(value).astype(float).T), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    def references(values):
        return np.array([[put(hidden, str(len(hidden)), value).ref] for value in values], h5py.ref_dtype)

    with h5py.File(path, "w", userblock_size=512) as file:
        hidden = file.create_group("#refs#")
        for name, value in variables.items():
            put(file, name, value)
    with Path(path).open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


MAT_LAYOUTS = {
    "dspace": (
        {
            "rec": {
                "X": {"Data": T, "Unit": "s"},
                "Y": structures({"Name": "force", "Data": A, "Unit": "N"}, {"Name": "tip", "Data": B, "Unit": "mm"}),
            }
        },
        ["force", "tip"],
    ),
    "simulink": (
        {"out": {"time": T, "signals": structures({"values": A, "label": "a"}, {"values": B, "label": "b"})}},
        ["a", "b"],
    ),
    "a time each": ({"ch": structures({"t": T, "y": A}, {"t": T, "y": B})}, ["ch.1.y", "ch.2.y"]),
    "a rate each": (
        {"ch": structures(*({"fs": RATE, "name": n, "v": y} for n, y in (("a", A), ("b", B))))},
        ["a", "b"],
    ),
    "a sample each": (
        {"log": structures(*({"t": t, "a": a, "b": b} for t, a, b in np.c_[T, A, B]))},
        ["log.a", "log.b"],
    ),
    "cells": ({"dt": 1 / RATE, "y": cells(A, B), "gains": [1.0, 2]}, ["y.1", "y.2"]),
    "a matrix": ({"Fs": RATE, "y": np.c_[A, B]}, ["y.1", "y.2"]),
    "a matrix and its names": ({"fs": [RATE, RATE], "y": np.c_[A, B], "names": cells("a", "b (g)")}, ["a", "b"]),
    "a matrix each": ({"a": np.c_[T, A], "b": np.c_[T, B]}, ["a.2", "b.2"]),
    "a force last": ({"shaker": {"rate": "0.2 kHz", "tip": B, "z_force": A}}, ["shaker.z_force", "shaker.tip"]),
}


@pytest.mark.parametrize("save", [savemat, save_hdf5])
@pytest.mark.parametrize("layout", MAT_LAYOUTS)
@pytest.mark.usefixtures("in_process")
def test_matlab_structures(layout, save):
    variables, names = MAT_LAYOUTS[layout]
    save("a.mat", variables)
    recording = assert_signals("a.mat", names)
    assert any("'gains'" in warning for warning in recording.warnings) == (layout == "cells")
    assert layout != "dspace" or (recording.input_units, recording.output_units) == ({"force": "N"}, {"tip": "mm"})


@pytest.mark.parametrize(
    "variables",
    [
        {"t1": T, "a1": A, "t2": 2 * T, "b2": np.cos(140 * T)},
        {"fs1": RATE, "a1": A, "fs2": RATE / 2, "b2": B[::2]},
        {
            "X": structures({"Data": 2 * T, "Unit": "s"}, {"Data": T, "Unit": "s"}),
            "Y": structures(
                {"Name": "a1", "Data": A, "XIndex": 2}, {"Name": "b2", "Data": np.cos(140 * T), "XIndex": 1}
            ),
        },
    ],
)
@pytest.mark.usefixtures("in_process")
def test_matlab_vectors_keep_their_own_clocks(variables):
    savemat("a.mat", variables)
    outputs = load_recording("a.mat", stop_s=0.5).outputs
    assert_allclose([outputs["a1"], outputs["b2"]], [A[:101], B[:101]], atol=2e-3)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.usefixtures("in_process")
def test_matlab_level_4(order):
    Path("a.mat").write_bytes(
        b"".join(
            struct.pack(f"{order}5i", 1000 * (order == ">"), len(values), 1, 0, len(name) + 1)
            + f"{name}\0".encode()
            + np.array(values, f"{order}f8").tobytes()
            for name, values in {"A": A, "B": B, "Tinterval": [1 / RATE]}.items()
        )
    )
    assert_signals("a.mat", ["A", "B"])


@pytest.mark.usefixtures("in_process")
def test_an_hdf5_link_to_another_file_is_not_followed():
    save_hdf5("other.mat", {"secret": B})
    save_hdf5("a.mat", {"fs": RATE, "a": A})
    with h5py.File("a.mat", "r+") as file:
        file["b"] = h5py.ExternalLink("other.mat", "secret")
    assert "left out 'b'" in assert_signals("a.mat", ["a"], [A]).warnings[0]


def save_tdms(*objects):
    with TdmsWriter("a.tdms") as writer:
        writer.write_segment(objects)
    return "a.tdms"


WAVEFORM = {"wf_increment": 1 / RATE, "wf_start_offset": 0.0, "unit_string": "g"}
INSTANTS = np.datetime64("2031-05-01") + (1e6 * T).round().astype("timedelta64[us]")


@pytest.mark.parametrize(
    ("extra", "properties"),
    [
        (ChannelObject("run", "remarks", ["good", "hit"]), WAVEFORM),
        (ChannelObject("run", "Time", T), {"wf_increment": 1.0}),
        (ChannelObject("run", "stamp", INSTANTS), {}),
        (GroupObject("run", {"SampleRate": RATE}), {}),
    ],
    ids=["waveforms", "a channel of seconds", "a channel of dates", "a group's rate"],
)
@pytest.mark.usefixtures("in_process")
def test_tdms(extra, properties):
    path = save_tdms(extra, ChannelObject("run", "a", A, properties), ChannelObject("run", "b", B, properties))
    recording = assert_signals(path, ["a", "b"])
    if properties is WAVEFORM:
        assert (recording.output_units["a"], "remarks" in recording.warnings[0]) == ("g", True)


@pytest.mark.usefixtures("in_process")
def test_tdms_with_two_rates_or_cut_short():
    slow = ChannelObject("slow", "a", B[::2], WAVEFORM | {"wf_increment": 2 / RATE})
    outputs = load_recording(save_tdms(ChannelObject("fast", "a", A, WAVEFORM), slow), stop_s=0.5).outputs
    assert_allclose([outputs["fast/a"], outputs["slow/a"]], [A[:101], B[:101]], atol=2e-3)
    path = Path(save_tdms(ChannelObject("run", "a", A, WAVEFORM)))
    path.write_bytes(path.read_bytes()[:-160])
    assert "cut short" in assert_signals(path, ["a"], [A[:100]]).warnings[0]


def save_workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize("clock", ["seconds", "dates", "durations", "another sheet"])
@pytest.mark.usefixtures("in_process")
def test_a_workbook(clock):
    steps = [datetime.timedelta(seconds=t) for t in T]
    times = {"seconds": T, "dates": [datetime.datetime(2031, 5, 1) + step for step in steps], "durations": steps}
    body = zip(times.get(clock, [None] * len(T)), A, B, strict=True)
    data = [["Beam, first try"], [], ["Time" * (clock in times), "a", 'b "tip"\n(mm)'], *map(list, body)]
    recording = assert_signals(save_workbook(Setup=[["Sample rate (Hz)", RATE]], Data=data), ["a", "b 'tip'"])
    assert ("'Setup'" in recording.warnings[0], recording.output_units["b 'tip'"]) == (True, "mm")


@pytest.mark.usefixtures("in_process")
def test_a_workbook_with_a_sheet_for_each_channel():
    sheets = {name: [["t", "acc"], *np.c_[t, y].tolist()] for name, t, y in (("X", T, A), ("Y", T, B), ("Z", 2 * T, A))}
    assert "left out 'Z'" in assert_signals(save_workbook(**sheets), ["acc", "acc Y"]).warnings[0]


@pytest.mark.usefixtures("in_process")
def test_a_tdms_spectrum_needs_no_offset_or_unit():
    table = read_table(save_tdms(ChannelObject("run", "PSD", A**2, {"wf_increment": 0.5, "wf_xname": "Frequency"})))
    assert (table.units[0], table.values[4, 0]) == ("Hz", 2)


def dataset_58(values, kind=1, node=1, direction=3, quantity=12, unit="NONE", step=1 / RATE, binary=False, x=None):
    """From the format's own description. The reference is 1Z, in newtons."""
    is_complex = np.iscomplexobj(values)
    numbers = np.column_stack(
        [*[x] * (x is not None), *([values.real, values.imag] if is_complex else [values])]
    ).ravel()
    lines = ["    -1", f"    58b{1:6}{2:6}{11:12}{4 * len(numbers):12}" if binary else "    58", *["NONE"] * 5]
    lines.append(f"{kind:5}{0:10}{0:5}{0:10} {'NONE':10}{node:10}{direction:4} {'NONE':10}{1:10}{3:4}")
    lines.append(f"{5 if is_complex else 2:10}{len(values):10}{int(x is None):10}{0:13.5E}{step:13.5E}{0:13.5E}")
    axes = (17 if kind == 1 else 18, "NONE"), (quantity, unit), (13, "N"), (0, "NONE")
    lines += [f"{code:10}{0:5}{0:5}{0:5} {'NONE':20} {label:20}" for code, label in axes]
    text = "".join("".join(f"{n:13.5E}" for n in numbers[at : at + 6]) + "\r\n" for at in range(0, len(numbers), 6))
    return (
        "\r\n".join([*lines, ""]).encode()
        + (numbers.astype("<f4").tobytes() if binary else text.encode())
        + b"    -1\r\n"
    )


def save_uff(*datasets):
    Path("a.uff").write_bytes(b"".join(datasets))
    return "a.uff"


IN_MILLIMETRES = (
    f"    -1\n   164\n{5:10}{'mm':20}{2:10}\n{1e3:25.17E}{1e3:25.17E}{1:25.17E}\n{0:25.17E}\n    -1\n".encode()
)


@pytest.mark.parametrize("options", [{}, {"binary": True}, {"x": T}], ids=["text", "binary", "uneven"])
def test_uff_signals_take_their_units_and_signs(options):
    force, response = dataset_58(1e3 * A, quantity=13, **options), dataset_58(-1e3 * B, node=7, direction=-1, **options)
    nodes = b"    -1\n    15\n    -1\n"
    recording = assert_signals(save_uff(IN_MILLIMETRES, nodes, force, response, dataset_58(A, 9)), ["force 1Z", "7X"])
    assert (recording.input_units, recording.output_units) == ({"force 1Z": "N"}, {"7X": "m/s^2"})
    assert ["'1Z power'" in recording.warnings[0], "'dataset 15'" in recording.warnings[1]] == [True, True]


def test_uff_responses_and_spectra():
    f = np.arange(400) / 4
    response = 1 / (900 - f**2 + 0.6j * f)
    sets = [dataset_58(response, 4, 2, unit="g", step=0.25), dataset_58(f**0, 6, 2, step=0.25), dataset_58(A)]
    spectra, _, units, _ = tabulated(read_table(save_uff(*sets)), ())
    assert (spectra.names, units) == (["2Z/1Z.re"], ["(g)/N"])
    assert_allclose(spectra.outputs[:, 0], response[1:], rtol=1e-5)
    for unit, values in {
        "NONE": abs(response) ** 2,
        "dB": 20 * np.log10(abs(response)),
        "g rms": abs(response),
    }.items():
        result = dmctrl.identify_modes(save_uff(dataset_58(values, 9, step=0.25, unit=unit)))
        assert_allclose([result["frequencies_hz"], result["damping_ratios"]], [[30], [0.01]], rtol=0.01)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (dataset_58(A) + dataset_58(B)[:-200], "cut short"),
        (dataset_58(A)[:-90] + b"    -1\n", "has 114 of its 120 values"),
        (dataset_58(A).replace(b"E-01", b"X-01"), "damaged"),
        (IN_MILLIMETRES, r"datasets \[164\].*dataset 58"),
    ],
    ids=range(4),
)
def test_a_bad_uff_is_explained(content, message):
    with pytest.raises(InputError, match=f"^a.uff: .*{message}"):
        read_table(save_uff(content))


def test_a_damaged_uff_reads_or_gives_a_message():
    whole, chance, outcomes = (
        IN_MILLIMETRES + dataset_58(A[:8] + 0j, 4) + dataset_58(B[:8]),
        np.random.default_rng(0),
        set(),
    )
    for _ in range(300):
        at = chance.integers(len(whole))
        try:
            outcomes.add(
                read_table(
                    save_uff(whole[:at], bytes([chance.choice(list(b"\0\n -19x"))]), whole[at + 1 :])
                ).values.ndim
            )
        except InputError:
            outcomes.add("refused")
    assert outcomes == {2, "refused"}


def test_a_log_and_a_frequency_response_are_written_as_uff():
    rig = dmctrl.load_rig(Path(__file__).parents[1] / "fixtures/modal-1.yaml")
    dmctrl.frf(rig, "push", "eye", at=(hertz := [10, 23.1, 70]), output="h.uff")
    function, s, omegas = (
        pyuff.UFF("h.uff").read_sets(1),
        2j * np.pi * np.c_[hertz],
        2 * np.pi * np.array([23.1, 58.7, 96]),
    )
    modes = np.multiply([1.9, -2.2, 1], [2.4, 1.3, -2.6]) / (s**2 + [0.012, 0.008, 0.016] * omegas * s + omegas**2)
    assert_allclose(function["data"], modes.sum(axis=1) / (1 + 1j * function["x"] / 500) ** 2, rtol=1e-4)
    assert (function["func_type"], function["ordinate_spec_data_type"], function["orddenom_spec_data_type"]) == (
        4,
        8,
        13,
    )
    path = Path(__file__).parents[1] / "fixtures/log-1.mcap"
    cli_json("export", path, "-o", "log.uff")
    log, table = dmctrl.load_log(path), read_table("log.uff")
    assert (table.names[0], table.units[0]) == (f"sensor.{next(iter(log.sensors))}", "m")
    assert_allclose(table.rate_hz * log.meta["period"], 1)
    assert_allclose(table.values.T, np.array([*log.sensors.values(), *log.forces.values()])[:, :-1], rtol=1e-10)


def test_each_library_runs_in_a_process_of_its_own():
    save_hdf5("a.mat", {"fs": RATE, "a": A})
    book = save_workbook(Data=[["t", "a"], *np.c_[T, A].tolist()])
    for path in map(Path, ("a.mat", save_tdms(ChannelObject("run", "a", A, WAVEFORM)), book)):
        assert_signals(path, ["a"], [A])
    (path := Path(book)).write_bytes(path.read_bytes()[:-300] + b"xl/workbook")
    with pytest.raises(InputError, match="workbook is cut short or damaged"):
        read_table(path)


def test_a_workbook_with_one_far_cell_cannot_take_the_memory():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save("a.xlsx")
    with pytest.raises(InputError, match=r"damaged|limits are"):
        read_table("a.xlsx")
