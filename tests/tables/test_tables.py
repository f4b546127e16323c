import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat, wavfile

from dmctrl import InputError, load_rig
from dmctrl.jobs.measured_files import load_recording
from dmctrl.tables.table import read_table

ROWS = [[0, 1.5], [0.5, -2.25], [1, 3]]


def saved(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def csv_of(heading, *columns):
    np.savetxt("data.csv", np.column_stack(columns), "%.17g", ",", header=heading, comments="")
    return "data.csv"


@pytest.mark.parametrize(
    ("text", "names", "units"),
    [
        ("0,1.5\n0.5,-2.25\n1,3", ["column 1", "column 2"], ["", ""]),
        ("Beam 3, run 2, 2031\n\nx,u\nm,mm\n0,1.5\n0.5,-2.25\n1,3\nEnd\n", ["x", "u"], ["m", "mm"]),
        ("Beam;;\nx;u;\n[m];[mm];\n0;1,5;\n;;\n0,5;-2,25;\n1;3;\n", ["x", "u"], ["m", "mm"]),
        ('"x, left (m)","u"\n"0","1,5"\n"0,5","-2,25"\n"1","3"\n', ["x, left", "u"], ["m", ""]),
        ("# x (m) u (mm)\n  0   1.5\n# moved\n  0.5 -2.25\n  1   3\n", ["x", "u"], ["m", "mm"]),
        ("left end   tip u\n0 1,5\n0,5 -2,25\n1 3\n", ["left end", "tip u"], ["", ""]),
        ("x\uff08mm\uff09,u\x1b[2J\n0,1.5\n0.5,-2.25\n1,3\n", ["x", "u\\x1b[2J"], ["mm", ""]),
        ("t,0.25\n0,1.5\n0.5,\N{MINUS SIGN}2.25\n1,3\n".encode("utf-16"), ["t", "0.25"], ["", ""]),
        ("t,0.25\n0,1.5\n0.5,\N{MINUS SIGN}2.25\n1,3\n", ["t", "0.25"], ["", ""]),
        ("id,u,u,note\nA1,0,1.5,ok\nA2,0.5,-2.25,\nA3,1,3,late\n", ["u", "u 2"], ["", ""]),
        ("at,u\n2031-01-01 23:59:59.5,1.5\n2031-01-02 00:00:00,-2.25\n2031-01-02 00:00:00.5,3", ["at", "u"], ["s", ""]),
    ],
)
def test_text_forms(text, names, units):
    table = read_table(saved(text))
    assert (table.names, table.units, table.values.tolist(), table.rate_hz) == (names, units, ROWS, None)


def test_a_header_decides_between_a_decimal_comma_and_two_columns():
    assert read_table(saved("u\n1,5\n2,25\n")).values.tolist() == [[1.5], [2.25]]
    assert read_table(saved("k,u\n1,5\n2,25\n")).values.tolist() == [[1, 5], [2, 25]]


@pytest.mark.parametrize("title", ["Sample rate: 2 kHz", "Sampling frequency (Hz),2000", "Sample Interval,0.5,ms"])
def test_a_title_may_state_the_rate(title):
    table = read_table(saved(f"{title}\n0,1.5\n0.5,-2.25\n1,3\n"))
    assert (table.rate_hz, table.names, table.values.tolist()) == (2000, ["column 1", "column 2"], ROWS)


def test_random_tables_read_back_in_every_dialect():
    random = np.random.default_rng(0)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    for _ in range(400):
        separator, width, quote = pick(",", ";", "\t", " ", "   "), random.integers(2, 6), pick("", "", '"')
        decimal = pick(".", ",") if separator != "," or quote else "."
        values = random.normal(size=(random.integers(3, 90), width)) * 10.0 ** random.integers(-5, 6, width)
        cells = np.char.mod(pick("%.17g", "%.6E", "%+.4f"), values).astype(object)
        if separator.strip(" "):
            cells[1:-1, 1:][random.random((len(cells) - 2, width - 1)) < 0.05] = ""
        names, units = [f"Größe{number}" for number in range(width)], [pick("µm", "V", "m/s²") for _ in range(width)]
        bracketed = [f"{name} ({unit})" for name, unit in zip(names, units, strict=True)]
        header = pick([], [names], [names, units], [bracketed])
        rows = header + [[cell.replace(".", decimal) for cell in row] for row in cells]
        ending = pick("", separator)
        lines = [separator.join(quote + cell + quote for cell in row) + ending for row in rows]
        lines = pick([], ["Messung"], ["Test 7 of 2031-01-02, by A. N. Other", "Gain: 2.5", ""]) * bool(header) + lines
        text = pick("\n", "\r\n", "\r").join(lines + [""] * random.integers(4))
        table = read_table(saved(text.encode(pick("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"))))
        assert_array_equal(table.values, [[float(cell or "nan") for cell in row] for row in cells], text)
        assert table.names == (names if header else [f"column {number + 1}" for number in range(width)]), text
        assert table.units == (units if header not in ([], [names]) else [""] * width), text


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_wav_of_whole_numbers(size):
    fractions = [[0.5, -1], [-0.25, 0], [0, 0.75]]
    with wave.open("a.wav", "wb") as file:
        file.setparams((2, size, 8000, 0, "NONE", ""))
        for value in np.ravel(fractions):
            file.writeframes(
                (int(value * 2 ** (8 * size - 1)) + 128 * (size == 1)).to_bytes(size, "little", signed=size > 1)
            )
    table = read_table("a.wav")
    assert (table.values.tolist(), table.rate_hz) == (fractions, 8000)


def test_wav_of_floats():
    wavfile.write("a.wav", 100, np.float32([0.5, -3]))
    assert read_table("a.wav").values.tolist() == [[0.5], [-3]]


MAT = {"run": {"Fs": 250, "y": np.array(ROWS).T, "by": "me"}, "H": [1j, 2, 3], "gains": [1, 2]}


@pytest.mark.parametrize("compressed", [False, True])
def test_mat_with_a_structure_a_wide_matrix_and_complex_numbers(compressed):
    savemat("a.mat", MAT, do_compression=compressed)
    table = read_table("a.mat")
    assert (table.names, table.rate_hz) == (["run.y.1", "run.y.2", "H.re", "H.im"], 250)
    assert table.values.tolist() == [[0, 1.5, 0, 1], [0.5, -2.25, 2, 0], [1, 3, 3, 0]]


@pytest.mark.parametrize(
    ("whole", "damaged", "message"),
    [
        (struct.pack("<IId", 9, 24, 1.5), struct.pack("<IId", 200, 24, 1.5), "cut short or damaged"),
        (struct.pack("<IId", 9, 24, 1.5), struct.pack("<IId", 9, 2**32 - 8, 1.5), "damaged"),
        (struct.pack("<4I", 5, 8, 1, 1), struct.pack("<4I", 5, 8, 20_000, 20_000), "more than there is room for"),
    ],
    ids=["a type that crashes scipy", "an enormous array", "an enormous structure"],
)
def test_a_mat_file_can_take_neither_the_process_nor_its_memory(whole, damaged, message):
    savemat("a.mat", {"run": {"y": [1.5, 2, 3]}})
    with pytest.raises(InputError, match=f"^data.csv: .*{message}"):
        read_table(saved(Path("a.mat").read_bytes().replace(whole, damaged)))


def test_a_small_mat_file_that_unpacks_to_too_many_numbers():
    savemat("a.mat", {"y": np.zeros(20_000_001, "u1")}, do_compression=True)
    with pytest.raises(InputError, match="limits are"):
        read_table("a.mat")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("unit", ["µm", "°", "m/s²"])
@pytest.mark.parametrize("rows", ["0,1.5\n0.5,-2.25\n1,3\n", "+0.125,-1.500\n" * 500], ids=["short", "signed"])
def test_one_character_outside_ascii_is_read_in_every_encoding(encoding, unit, rows):
    assert read_table(saved(f"t,u ({unit})\n{rows}".encode(encoding))).units == ["", unit]


@pytest.mark.parametrize(("separator", "decimal"), [("\t", "."), ("\t", ","), (",", ".")])
@pytest.mark.parametrize("timed", [False, True])
def test_labview_segments_are_joined(separator, decimal, timed):
    start = f"LabVIEW Measurement|\nSeparator|{'Comma' if separator == ',' else 'Tab'}\n***End_of_Header***|\n"
    header = "|\nChannels|2||\nSamples|2|2|\nY_Unit_Label|N|g|\nX_Dimension|Time|Time|\nDelta_X|0.25|0.25|\n"
    header += "***End_of_Header***|||\nX_Value|Hammer|Tip|Comment\n"
    rows = [f"{0.25 * row if timed else ''}|{a:f}|{b:f}" for row, (a, b) in enumerate(ROWS)]
    text = f"{start}{header}{rows[0]}|first hit\n{rows[1]}\n{header}{rows[2]}\n"
    table = read_table(saved(text.replace(".", decimal).replace("|", separator), "a.lvm"))
    assert (table.names, table.units) == (["time"] * timed + ["Hammer", "Tip"], ["s"] * timed + ["N", "g"])
    assert (table.values[:, -2:].tolist(), table.rate_hz) == (ROWS, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        ("t,u\n", "no rows of numbers"),
        ("t,u\n0,1.5\n1,1.O\n2,2.5\n3,1\n", "line 3, column 2: '1.O'"),
        ("t,u\n0,oops\n1,1.5\n2,2.5\n3,1\n", "line 2, column 2: 'oops'"),
        ("t;u\n0;1,5\n1;1.234\n2;2,5\n3;0,5\n", "line 3, column 2: '1.234'"),
        ("t,u\n0,1.5\n1,1,5\n2,2.5\n3,1\n4,2\n", "line 3 has 3 cells"),
        ("t,u\n0,1.5\n1,inf\n", "row 2 of 'u' is infinite"),
        ("t,u\n#DIV/0!,1\n1,1.5\n2,2.5\n3,1\n", "line 2, column 1: '#DIV/0!'"),
        ("t,u\n0,1.5 mm\n1,2.5 mm\n2,3 mm\n", "line 2, column 2: '1.5 mm'"),
        ("t,u\n0,1.5 mm/s\n1,2.5e-3 mm/s\n2,3 mm/s\n", "line 2, column 2: '1.5 mm/s'"),
        ("t u\n0 1.5D+00\n1 2.5D-01\n", "line 2, column 2: '1.5D"),
        ("1,5\n2,25\n", "decimal comma"),
        ("1," * 5000, "limits are"),
        (b"PK\3\4\0\0\0\0abc", "export it as CSV"),
        (b"t,\x81\n0,1.25\n", "not text in UTF-8"),
        (b"RIFF" + struct.pack("<I", 4) + b"WAVE", "cannot read this WAV"),
        (b"MATLAB 7.3".ljust(124) + b"\0\2IM" + bytes(400), "cut short or damaged"),
        ("LabVIEW Measurement\t\n", "X_Value"),
        ("#,1", "only rows of numbers are comments"),
    ],
    ids=range(19),
)
def test_bad_files_are_explained(content, message):
    with pytest.raises(InputError, match=f"^data.csv: .*{message}"):
        read_table(saved(content))


@pytest.mark.parametrize("form", ["mat", "wav", "lvm", "csv"])
def test_a_damaged_file_reads_or_gives_a_message(form):
    savemat("mat", MAT, appendmat=False)
    wavfile.write("wav", 100, np.float32(ROWS))
    saved("LabVIEW Measurement\nDelta_X\t0.5\nX_Value\ta\tb\n\t0\t1.5\n\t0.5\t-2.25\n", "lvm")
    saved('Fs: 2 kHz\nt;"u (mm)"\n00:00:01;1,5\n00:00:02;-2,25\n', "csv")
    whole, chance, outcomes = Path(form).read_bytes(), np.random.default_rng(0), set()
    for _ in range(12 if form == "mat" else 250):  # each MATLAB file takes a process
        at = chance.integers(len(whole))
        damaged = whole[:at] + bytes([chance.choice(list(b'\0\x08\x0e\xc8\n\t,;"e9'))]) + whole[at + 1 :]
        try:
            outcomes.add(read_table(saved(damaged)).values.ndim)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {2, "refused"}


def with_table(key, text):
    return load_rig("lab_string", {"model.grid.nodes": 5, "plan.steps": 3, key: saved(text)})


def target_of(text):
    rig = with_table("plan.target", text)
    return rig.plant.model.target_levels(rig.file.plan.target, 3)


@pytest.mark.parametrize(
    "text",
    [
        "x (cm),u (mm)\n25,2\n50,4\n",
        "x_cm,u_mm\n25,2\n50,4\n",
        "x_along_cm,tip_disp_mm\n25,2\n50,4\n",
        "u in mm;x / cm\n2;25\n4;50\n",
        "x,position [mm]\n0.25,2\n0.5,4\n",
    ],
)
def test_a_shape_takes_its_units_and_its_order_from_the_heading(text):
    assert_allclose(with_table("initial.displacement", text).plant.start.levels[0], [2e-3, 4e-3, 2e-3])


def test_a_velocity_takes_a_unit_of_velocity_only():
    rigs = (with_table("initial.velocity", text) for text in ("x,v_mm/s\n0.5,4\n", "x,v\n0.5,0.004\n"))
    assert_allclose(*(rig.plant.start.motion for rig in rigs))
    with pytest.raises(InputError, match="is in 'mm'"):
        with_table("initial.velocity", "x,v (mm)\n0.5,4\n")


@pytest.mark.parametrize("heading", ["t_ms,a,b,c", "t (ms),0,0.5,1", "t (ms),1,2,3"])
def test_a_motion_is_interpolated_in_time_and_space(heading):
    assert_allclose(target_of(f"{heading}\n0,0,0,0\n0.5,0,0.4,0\n"), [[0, 0, 0], [0.1, 0.2, 0.1], [0.2, 0.4, 0.2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,u\n0,0\n1,0.5\n", "'t' is a time"),
        ("node,x,u\n1,0,0\n2,0.5,1\n3,1,0\n", "must be the time"),
        ("t,0,0.1,1\n0,0,0,0\n1,0,4,0\n", "even positions"),
        ("x,u_mm/s\n0.25,2\n0.5,4\n", "'u' is in 'mm/s'"),
    ],
)
def test_a_table_that_is_no_motion_is_not_taken_for_one(text, message):
    with pytest.raises(InputError, match=message):
        target_of(text)


T = np.arange(500) / 1000


def wave_at(t):
    return np.sin(2 * np.pi * 20 * t)


@pytest.mark.parametrize(
    ("heading", "scale"), [("t", 1), ("Time (ms)", 1e3), ("t_us", 1e6), ("time in ms", 1e3), ("time_stamp_ms", 1e3)]
)
def test_time_units_and_roles(heading, scale):
    recording = load_recording(csv_of(f"index,{heading},sensor.a,force.a", range(500), 7 + scale * T, wave_at(T), -T))
    assert (recording.rate_hz, recording.warnings) == (pytest.approx(1000), ())
    assert (list(recording.inputs), list(recording.outputs)) == (["a"], ["a"])
    assert_array_equal([recording.outputs["a"], recording.inputs["a"]], [wave_at(T), -T])


def test_uneven_steps_are_resampled():
    t = T + np.random.default_rng(0).uniform(-3e-4, 3e-4, 500) * (T > 0)
    recording = load_recording(csv_of("t,y", t, wave_at(t)))
    assert_allclose(recording.outputs["y"], wave_at(np.arange(500) / recording.rate_hz), atol=1e-4)
    assert ["uneven" in warning for warning in recording.warnings] == [True]


@pytest.mark.parametrize("rate_hz", [300, 1024, 2500])
def test_times_printed_with_few_digits_are_not_uneven(rate_hz):
    t = np.arange(2000) / rate_hz
    recording = load_recording(csv_of("t,y", t.round(3), wave_at(t)))
    assert (recording.rate_hz, recording.warnings) == (pytest.approx(rate_hz, rel=1e-4), ())
    assert_array_equal(recording.outputs["y"], wave_at(t))


@pytest.mark.parametrize("figures", [5, 7])
def test_times_printed_to_significant_figures_are_not_uneven(figures):
    t = np.arange(4000) / 2048
    recording = load_recording(csv_of("t,y", np.array([float(f"{time:.{figures}g}") for time in t]), wave_at(t)))
    assert (recording.rate_hz, recording.warnings) == (pytest.approx(2048, rel=1e-5), ())
    assert_array_equal(recording.outputs["y"], wave_at(t))


def test_short_gaps_are_bridged_and_a_long_one_ends_the_recording():
    t = np.delete(T, [100, 101, 250, *range(400, 430)])
    recording = load_recording(csv_of("t,y", t, wave_at(t)))
    assert_allclose(recording.outputs["y"], wave_at(T[:400]), atol=1e-3)
    assert "0 to 0.399 s" in recording.warnings[0]
    assert "3 of 400" in recording.warnings[1]


def test_options_choose_the_clock_the_columns_and_the_stretch():
    path = csv_of("a,b,c", wave_at(T), 2 * wave_at(T), 3 * wave_at(T))
    recording = load_recording(path, rate_hz=1000, inputs=["C"], responses=[1], start_s=0.1, stop_s=0.2)
    assert (list(recording.inputs), recording.start_s) == (["c"], pytest.approx(0.1))
    assert_array_equal(list(recording.outputs.values()), [wave_at(T)[100:201]])


@pytest.mark.parametrize(
    ("heading", "first", "options", "message"),
    [
        ("a,y", wave_at(T), {}, "no sample rate.*--rate.*--time"),
        ("Time (ticks),y", T, {}, "not a unit of time.*--rate"),
        ("t,y", T % 0.25, {}, "does not rise at row 251"),
        ("t,tip", T, {"responses": ["tap"]}, "Did you mean 'tip'"),
        ("t,force", T, {}, "--response"),
        ("t,y", T, {"start_s": 9}, "--start and --stop leave 0"),
        ("t,y", T, {"rate_hz": np.nan}, "--rate"),
        ("f (Hz),y", T, {}, "frequency response"),
    ],
)
def test_doubts_name_the_flag(heading, first, options, message):
    with pytest.raises(InputError, match=message):
        load_recording(csv_of(heading, first, wave_at(T)), **options)
