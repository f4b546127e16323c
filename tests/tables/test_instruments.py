"""One ring-down, as loggers, serial monitors and oscilloscopes write it. Each layout must give its two modes."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dmctrl import InputError, identify_modes
from dmctrl.jobs.measured_files import load_recording
from dmctrl.tables.table import read_table

RATE, HERTZ = 400, (14.0, 63.0)
T = np.arange(700) / RATE


def motion(t, weights=(1, 0.5), hertz=HERTZ):
    noise = 2e-3 * np.random.default_rng(len(t)).normal(size=len(t))
    return np.exp(np.outer(t, 2 * np.pi * np.array(hertz) * (1j - 0.01))).imag @ weights + noise


A, B = motion(T), motion(T, (0.4, -0.8)) + 1e-3 * np.random.default_rng(1).normal(size=len(T))
MICROS = 7_000_000 + 2500 * np.arange(len(T)) + 4 * np.random.default_rng(2).integers(-2, 3, len(T))


def saved(*parts):
    Path("data.txt").write_text("".join(parts), encoding="utf-8")
    return "data.txt"


def rows(form, *columns):
    return "".join(form.format(*values) + "\n" for values in zip(*columns, strict=False))


def stamps(form="{:02d}:{:02d}:{:06.3f}", start=36_000, burst=0.033):
    arrivals = (start + burst * np.ceil(T / burst)) % 86_400
    return [form.format(int(t // 3600), int(t // 60 % 60), t % 60) for t in arrivals]


def tektronix(*channels):
    settings = [("Record Length", 700), ("Sample Interval", 2.5e-3), ("", ""), ("Source", "CH1"), ("Probe Atten", 1)]
    names, values = zip(*settings, *[("", "")] * len(T), strict=True)
    blocks = [rows("{},{},,{:.6f},{:.4f},", names, values, T - 0.1, channel).splitlines() for channel in channels]
    return "\n".join(map("".join, zip(*blocks, strict=True)))


AB, TAB = rows("{:.4f},{:.4f}", A, B), rows("{:.4f},{:.4f},{:.4f}", T, A, B)
LAYOUTS = {
    "arduino stamps": (rows("{} -> {:.3f},{:.3f}", stamps(), A, B), None),
    "stamps, a greeting and names": (
        "09:59:59.000 -> MPU6050 found at 0x68\n09:59:59.500 -> ax\tay\n"
        + rows("{} -> {:.3f}\t{:.3f}", stamps(), A, B),
        ["ax", "ay"],
    ),
    "stamps in brackets past midnight": (rows("[{}] {:.3f} {:.3f}", stamps(start=86_399), A, B), None),
    "stamps with a third colon": (
        rows("{} > {:.3f};{:.3f}", [stamp.replace(".", ":") for stamp in stamps()], A, B),
        None,
    ),
    "stamps before a space": (rows("{} {:.3f},{:.3f}", stamps(), A, B), None),
    "stamps as a column": ("time,a,b\n" + rows("{},{:.3f},{:.3f}", stamps(), A, B), ["a", "b"]),
    "stamps and the board's clock": (rows("{} -> {},{:.3f},{:.3f}", stamps(), MICROS, A, B), None),
    "stamps and labels": (rows("{} -> X: {:.3f}  Y: {:.3f} m/s^2", stamps(), A, B), ["X", "Y"]),
    "labels": (rows("t:{:.4f},ax:{:.3f},ay:{:.3f}", T, A, B), ["ax", "ay"]),
    "labels with units": (rows("t={:.1f}ms | a1 = {:.3f} g | a2 = {:.3f} g", 1e3 * T, A, B), ["a1", "a2"]),
    "a label a line": ("Sample rate: 400 Hz\n" + rows(">a:{:.3f}\n>b:{:.3f}", A, B), ["a", "b"]),
    "json lines": (rows('{{"micros": {}, "a": {:.3f}, "b": {:.3f}}}', MICROS, A, B), ["a", "b"]),
    "microseconds": (rows("{},{:.3f},{:.3f}", MICROS, A, B), None),
    "microseconds that wrap": (rows("{},{:.3f},{:.3f}", (MICROS - 8_000_000) % 2**32, A, B), None),
    "microseconds called time": ("time,a,b\n" + rows("{},{:.3f},{:.3f}", MICROS - MICROS[0], A, B), ["a", "b"]),
    "milliseconds": (rows("{:.0f},{:.3f},{:.3f}", np.floor(5000 + 1e3 * T), A, B), None),
    "unix nanoseconds": ("timestamp,a,b\n" + rows("{},{:.3f},{:.3f}", 19 * 10**17 + 1000 * MICROS, A, B), ["a", "b"]),
    "rigol": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1.0e-01,2.5e-03\n"
        + rows("{},{:.3e},{:.3e},", range(700), A, B),
        ["CH1", "CH2"],
    ),
    "rigol with settings in the heading": ("CH1(V),CH2(V),t0 = -0.1s, tInc = 2.5e-03,\n" + AB, ["CH1", "CH2"]),
    "tektronix": (tektronix(A, B), None),
    "keysight": ("x-axis,1,2\nsecond,Volt,Volt\n" + TAB, ["1", "2"]),
    "siglent": (
        "Record Length,Analog:700\nSample Interval,CH1:0.0025\nSource,CH1,CH2\nSecond,Volt,Volt\n" + TAB,
        ["CH1", "CH2"],
    ),
    "yokogawa": (
        '"TraceName","CH1","CH2"\n"VUnit","V","V"\n"SampleRate",400,400\n"HOffset",-0.1,-0.1\n"HUnit","s","s"\n'
        + rows(",{:.3e},{:.3e}", A, B),
        ["CH1", "CH2"],
    ),
    "a margin": (",Beam\n,,t,a,b\n" + rows(",,{},{:.3f},{:.3f}", T, A, B), ["a", "b"]),
    "a rate beside the names": ("a,b,,Sample rate,400\n" + AB, ["a", "b"]),
    **{
        form: (rows(form, stamps(start=43_199), A, B), None)
        for form in ("{} - {:.3f},{:.3f}", "({}) {:.3f},{:.3f}", "[Thu Mar  5 {} 2031] {:.3f},{:.3f}")
    },
    "stamps and a level": (rows("2031-03-05 {} INFO {:.3f},{:.3f}", stamps(), A, B), None),
    "local dates past midnight": (
        "Time,a,b\n" + rows("25.03.2031 {},{:.3f},{:.3f}", stamps(start=86_399), A, B),
        ["a", "b"],
    ),
    "twelve hours": (
        "Time,a,b\n" + rows("3/5/2031 {} PM,{:.3f},{:.3f}", stamps(start=46_799), A, B).replace(" 13:", " 1:"),
        ["a", "b"],
    ),
    "a spreadsheet's days": ("Time,a,b\n" + rows("{},{:.3f},{:.3f}", 47_000.4 + T / 86_400, A, B), ["a", "b"]),
    "seconds in brackets": (rows("[{:10.4f}] {:.3f},{:.3f}", T + 3, A, B), None),
    "microseconds before a colon": (rows("{}: {:.3f}, {:.3f}", MICROS, A, B), None),
    "microseconds last": (rows("{:.3f},{:.3f},{}", A, B, MICROS), None),
    "a last line cut short": (rows("{},{:.3f},{:.3f}", MICROS, A, B) + "87", None),
    "labels and decimal commas": (rows("t={:.4f}; a={:.3f}; b={:.3f}", T, A, B).replace(".", ","), ["a", "b"]),
    "sensors in turn": ("t,sensor,x\n" + rows("{0},tip,{1:.3f}\n{0},root,{2:.3f}", T, A, B), ["tip x", "root x"]),
    "numbered sensors in turn": ("fs=400\nid,x\n" + rows("1,{:.3f}\n2,{:.3f}", A, B), ["1 x", "2 x"]),
    "a state, a trigger and a sweep": (
        "t,way,gate,Frequency (Hz),seq,a,b\n"
        + rows("{},{},{:d},{},{},{:.3f},{:.3f}", T, A > 0, B > 0, 5 + T, np.arange(700) % 8, A, B),
        ["a", "b"],
    ),
    "names that begin with time": ("Time (s),Time Signal 1,Time - tip (g)\n" + TAB, ["Time Signal 1", "Time - tip"]),
    "only such names": ("Fs: 400\nTime block 1,Time block 2\n" + AB, ["Time block 1", "Time block 2"]),
    **{
        title: (f"{title}\na,b\n{AB}", ["a", "b"])
        for title in (
            "Range: 2g, Sample rate: 400 Hz, Filter: off",
            "# fs=400,gain=2",
            "baud rate=115200 range=2g rate=400 bits=12",
            '{"sample_rate_hz": 400, "bits": 12}',
            "Gain,Scan Rate,Bits\n2,400,12",
            "ODR 0.4 kHz; bandwidth 100 Hz",
            "Sampled at 400 Hz, 16 bits",
            "Sample-rate per channel: 400 samples per second",
            "SampleRate 400 400 400",
            "Time interval:,2.50000ms,2.50000ms",
        )
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_every_channel_and_the_rate(layout):
    text, names = LAYOUTS[layout]
    recording = load_recording(saved(text))
    assert recording.rate_hz == pytest.approx(RATE, rel=2e-3)
    assert_allclose(list(recording.outputs.values()), [A, B], atol=0.01)
    assert names in (None, list(recording.outputs))


def modes_of(text, hertz=HERTZ, **options):
    result = identify_modes(saved(text), **options)
    assert_allclose(result["frequencies_hz"], hertz, rtol=2e-3)
    return result


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (AB, "states no sample rate"),
        (rows("ax:{:.3f},ay:{:.3f}", A, B), "states no sample rate"),
        ("baud rate: 9600\na,b\n" + AB, "states no sample rate"),
        ("Accel sample rate: 400\nGyro sample rate: 200\na,b\n" + AB, "both 400 and 200 Hz"),
        (rows("{},{:.3f}", 2 * np.arange(700), A), "500 Hz in milliseconds, or 500000 Hz in microseconds"),
        (rows("{} -> {:.3f}", stamps("{:02d}:{:02d}:{:02.0f}", burst=1), A), "too coarse"),
        ("FS: 16, ODR: 400\na,b\n" + AB, "both 16 and 400 Hz"),
        ("Sample rate: 3200 Hz\nDecimation: 8\na,b\n" + AB, "before or after"),
        ("Sample rate: 1 600\na,b\n" + AB, "ambiguous"),
    ],
    ids=range(9),
)
def test_a_file_that_lacks_the_rate_says_so(text, message):
    with pytest.raises(InputError, match=f"{message}.*--rate|--rate.*{message}"):
        load_recording(saved(text))
    assert_allclose(next(iter(load_recording("data.txt", rate_hz=RATE).outputs.values())), A, atol=1e-3)


@pytest.mark.parametrize("rate", ["25 600 Hz", "25'600", "25,600.0 Hz"])
def test_a_rate_with_its_thousands_grouped(rate):
    assert read_table(saved(f"Sample rate: {rate}\na,b\n", AB)).rate_hz == 25_600


def test_a_unit_that_follows_time_with_no_gap():
    text = "TimeUS,a\n" + rows("{},{:.3f}", 9000 + 40 * np.arange(700), A)
    assert load_recording(saved(text)).rate_hz == pytest.approx(25_000)


def test_a_refusal_names_what_could_not_be_read():
    with pytest.raises(InputError, match=r"no sample rate.*Left out 'when'"):
        load_recording(saved("when,a\n", rows("day 3 at {},{:.3f}", T, A)))
    with pytest.raises(InputError, match="in another way than the rest"):
        load_recording(saved(rows("{} -> x{:.3f} y{:.3f}", stamps(), A, B)))


def test_a_garbled_line_keeps_its_place_in_time():
    lines = rows("a:{:.3f},b:{:.3f}", A, B).splitlines(keepends=True)
    lines[300] = "a:0.1,\n"
    recording = load_recording(saved(*lines), rate_hz=RATE)
    assert_allclose(recording.outputs["b"][301:], B[301:], atol=1e-3)
    assert "left out 'a:0.1,'" in recording.warnings[0]


def test_what_is_left_out_is_named():
    text = "t,note,spare,packet,a\n" + rows("{},ok,,{},{:.3f}", T, np.arange(700) % 256, A) + "End of test\n"
    warnings = " ".join(load_recording(saved(text)).warnings)
    assert re.findall("left out '(.*?)'", warnings) == ["note", "spare", "End of test", "packet"]


@pytest.mark.parametrize(
    ("name", "gravity", "derive"),
    [
        ("Absolute acceleration", 0, np.hypot),
        ("c", 0, np.hypot),
        ("c", 9.81, lambda a, b: np.hypot(a, b) / 9.80665),
        ("c", 0, lambda a, b: a**2 + b**2),
        ("c", 0, lambda a, b: abs(a)),
        ("c", 0, lambda a, b: 1e3 * np.hypot(a, b) - 50),
        ("c", 0, lambda a, b: abs(a) + abs(b)),
        ("c", 0, lambda a, b: a * b),
        ("c", 0, lambda a, b: 3 * a**2 + 0.2 * b**2),
        ("c", 3, lambda a, b: 20 * np.log10(np.hypot(a, b))),
        ("RMS", 0, lambda a, b: np.sqrt(np.convolve(a**2, np.ones(3), "same"))),
    ],
)
def test_a_column_that_is_computed_from_others_is_no_response(name, gravity, derive):
    recording = load_recording(
        saved(f"t,{name},a,b\n", rows("{},{:.4f},{:.3f},{:.3f}", T, derive(A, B + gravity), A, B + gravity))
    )
    assert (list(recording.outputs), f"left out '{name}'" in recording.warnings[0]) == (["a", "b"], True)
    assert list(load_recording("data.txt", responses=[name]).outputs) == [name]


def test_sensors_that_never_read_below_zero_are_all_kept():
    text = rows("{},{:.0f},{:.0f},{:.0f}", T, 512 + 200 * A, 512 + 200 * A, 724 + 100 * B)
    assert len(load_recording(saved("t,a,b,c\n", text)).outputs) == 3


def lvm(x_columns, steps, headings, body):
    start = f"LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\t{x_columns}\n***End_of_Header***\t\n"
    return f"{start}Delta_X\t{steps}\n***End_of_Header***\nX_Value\t{headings}\tComment\n{body}"


SLOW_T = np.arange(700) / 160
FAST, SLOW = motion(T, (1, 0.5), (14, 150)), motion(SLOW_T, (0.5, 1), (14, 63))
EVERY_OTHER = [f"{value:.4f}" if row % 2 else "" for row, value in enumerate(B)]
HELD = SLOW[(T * 160 + 1e-9).astype(int)]


@pytest.mark.parametrize(
    "text",
    [
        lvm("Multi", "0.002500\t\t0.006250", "a\tX_Value\tb", rows("{}\t{:f}\t{}\t{:f}", T, FAST, SLOW_T, SLOW)),
        lvm("No", "0.002500\t0.006250", "a\tb", rows("\t{:f}\t{:f}", FAST, SLOW)),
        lvm("One", "0.002500\t0.006250", "a\tb", rows("{}\t{:f}\t{:f}", T, FAST, SLOW)),
        "Time b (ms),b,Time a (s),a\n" + rows("{},{:f},{},{:f}", 1e3 * SLOW_T, SLOW, T, FAST),
        "a,t_a,b,t_b\n" + rows("{:f},{},{:f},{}", FAST, T, SLOW, SLOW_T),
        "t,a,b\n" + rows("{},{:f},{}", T, FAST, EVERY_OTHER),
        "t,a,b\n" + rows("{},{:f},{:f}", T, FAST, HELD),
    ],
    ids=["lvm", "lvm with no times", "lvm with one time", "times before", "times after", "empty cells", "held"],
)
def test_channels_with_rates_of_their_own(text):
    result = modes_of(text, (14, 63, 150))
    assert "'b' has a clock of its own" in result["warnings"][0]


def test_a_slow_channels_alias_is_no_mode():
    text = "t1,a,t2,b\n" + rows("{},{:f},{},{:f}", T, A, 4 * T, motion(4 * T))
    assert "37 Hz is not listed" in modes_of(text)["warnings"][-1]


@pytest.mark.parametrize("rate_hz", [600, 1024, 2560, 3000, 12_800, 25_600, 44_100, 1000, 20_000])
def test_a_step_with_six_decimals_gives_the_converters_rate(rate_hz):
    table = read_table(saved(lvm("No", f"{1 / rate_hz:.6f}", "a", rows("\t{:f}", A))))
    assert (table.rate_hz, bool(table.notes)) == (rate_hz, rate_hz not in (1000, 20_000))


def test_random_labelled_lines_read_back():
    random = np.random.default_rng(0)
    for _ in range(150):
        width, count = random.integers(1, 5), random.integers(5, 40)
        values = (random.normal(size=(count, width)) * 10.0 ** random.integers(-2, 4, width)).round(3)
        names = [f"{random.choice(['ax', 'Gyro Z', 'ch', 'in_'])}{place}" for place in range(width)]
        joint, gap = random.choice([":", ": ", "=", " = "]), random.choice([",", ", ", "\t", " ", " | ", "\n"])
        lines = [gap.join(f"{name}{joint}{value}" for name, value in zip(names, row, strict=True)) for row in values]
        table = read_table(saved(text := "Ready\n" + "\r\n".join(lines)))
        assert (table.names, table.values.tolist()) == (names, values.tolist()), text
