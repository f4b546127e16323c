"""Recovered logs, read by the independent rosbags package; and overlays, animations and the HTML report."""

import base64
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rosbags.highlevel import AnyReader, AnyReaderError

import dmctrl
from dmctrl.core.csv_output import write_csv
from dmctrl.core.files import Writer
from dmctrl.viz.frames import frame_times
from dmctrl.viz.plots import draw, draw_overlay
from dmctrl.viz.report import report_of
from dmctrl.viz.series import series_of
from helpers import cli, cli_json

NAME = "<script>$x^$</script>"


@pytest.fixture(scope="module")
def log_file(tmp_path_factory, sim2_plan):
    rig, path = dmctrl.load_rig("paper_sim2").resolved(), tmp_path_factory.mktemp("logs") / "run.mcap"
    rig["sensors"][NAME] = rig["sensors"].pop("middle")
    dmctrl.run(dmctrl.load_rig(rig, {"link.watchdog": 5}), plan=sim2_plan, duration=1.5, log=path)  # flushed as it goes
    return path


def readings_by_rosbags(path):
    with AnyReader([Path(path)]) as reader:
        messages = [
            (connection.topic, reader.deserialize(data, connection.msgtype))
            for connection, _, data in reader.messages()
        ]
        assert len(messages) == reader.message_count
    return np.array([message.position[0] for topic, message in messages if topic == "/sensors"])


def test_rosbags_decodes_every_message_of_a_log_and_of_one_recovered_from_any_cut(log_file):
    data, whole = log_file.read_bytes(), dmctrl.load_log(log_file).sensors["left"]
    np.testing.assert_array_equal(readings_by_rosbags(log_file), whole)
    counts = set()
    for number, cut in enumerate(np.random.default_rng(0).integers(8000, 0.8 * len(data), 8)):
        Path("cut.mcap").write_bytes(data[:cut] + bytes(4096 * (number % 2)))  # a power cut can leave zeros
        with pytest.raises(AnyReaderError):
            readings_by_rosbags("cut.mcap")
        recovery = dmctrl.recover_log("cut.mcap", f"{number}.mcap")
        np.testing.assert_array_equal(readings_by_rosbags(recovery["output"]), whole[: recovery["samples"]])
        recovered = dmctrl.load_log(recovery["output"])
        assert (recovery["was_whole"], recovered.complete) == (False, False)
        assert recovery["samples"] == len(recovered.t) == len(dmctrl.load_log("cut.mcap").t)
        counts.add(recovery["samples"])
    assert len(counts) > 1


def test_recover_replaces_nothing_and_refuses_what_is_no_log(log_file):
    Path("run.mcap").write_bytes(log_file.read_bytes())
    assert cli_json("recover", "run.mcap")["was_whole"]
    assert dmctrl.load_log("run.recovered.mcap").complete
    Path("other.mcap").write_text("no log")
    for arguments, message in (
        (["run.mcap"], "already exists"),
        (["run.mcap"] * 2, "overwrite"),
        (["other.mcap"], "not a"),
    ):
        with pytest.raises(dmctrl.InputError, match=message):
            dmctrl.recover_log(*arguments)
    assert len(list(Path().iterdir())) == 3


def test_a_replay_lies_on_its_plan_in_an_overlay(log_file, sim2_plan):
    run, plan = series_of(dmctrl.load_log(log_file), "run"), series_of(sim2_plan, "plan")
    np.testing.assert_allclose(run.U[:, 8], np.interp(run.t, plan.t, plan.U[:, 8]), atol=2e-3)
    np.testing.assert_allclose(
        run.forces["left"][:-1], np.interp(run.held_from, plan.held_from, plan.forces["left"])[:-1], atol=2e-3
    )


def test_the_report_of_several_runs_needs_no_other_file_and_names_stay_text(page, log_file, sim2_plan_file):
    Path("<b>$y^$.mcap").write_bytes(log_file.read_bytes()[:-9000])
    done = cli("plot", "<b>$y^$.mcap", sim2_plan_file, "-o", "report.html")
    assert (done.returncode, "cut short" in done.stderr) == (0, True)
    page.open("report.html")
    assert all(text in page.text("body") for text in (NAME, "<b>$y^$.mcap", "948.164", "Cut short"))
    assert page.run("return performance.getEntriesByType('resource').length") == 0
    assert len(page.all(".shape canvas")) == 2
    page.look("report")
    page.tab_to(".row button")
    page.keys("\n")
    page.moves(".shape canvas")
    page.look("report-playing")


def test_ten_minutes_at_a_kilohertz_keep_their_peaks_and_each_tick_label_is_its_own(page, log_file):
    log, count = dmctrl.load_log(log_file), 600_001
    readings = -0.5 + 1e-4 * np.sin(np.arange(count) / 7)
    readings[[123_457, 456_789]] = -0.502, -0.497
    sensors, forces = dict.fromkeys(log.sensors, readings), dict.fromkeys(log.forces, np.zeros(count))
    timing = dict.fromkeys(("compute", "arrival"), np.zeros(count))
    long = replace(log, t=np.arange(count) / 1000, sensors=sensors, forces=forces, U=None, energy=None, **timing)
    dmctrl.plot(long, "long.html")
    page.open("long.html", "dark")
    first = "const { plot } = report.board.charts[0]; return "
    page.run("report.board.charts[0].element.scrollIntoView()")
    page.until(lambda: page.run(first + "plot.data[0].length"))
    times, drawn = page.run(first + "plot.data.slice(0, 2)")
    assert (len(drawn) < 2000, min(drawn), max(drawn)) == (True, pytest.approx(-0.502), pytest.approx(-0.497))
    assert times[np.argmax(drawn)] == pytest.approx(456.8, abs=3)
    page.look("report-long")
    for span in ([0, 600], [300, 300.05]):
        page.run("report.board.zoom(arguments[0])", span)
        for ticks, labels in page.run(first + "plot.axes.map((axis) => [axis._splits, axis._values])"):
            read = [float(label.replace("\N{MINUS SIGN}", "-").removesuffix(" s")) for label in labels]
            np.testing.assert_allclose(read, ticks, rtol=1e-9)


def test_a_run_that_a_fault_stopped_is_animated_and_no_panel_is_empty():
    rig = dmctrl.load_rig("paper_sim2", {"sim.faults.emergency_stop": 0.6})
    with pytest.raises(dmctrl.FaultError):
        dmctrl.run(rig, controller="none", lockstep=True, duration=2, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    log.U[-1] = np.nan
    frames = report_of({"run": log})["runs"][0]["animation"]["frames"]
    heights = np.frombuffer(base64.b64decode(frames["values"]), np.float32)
    assert np.abs(heights).max() == pytest.approx(np.nanmax(np.abs(log.U)), rel=0.05)
    dmctrl.plot(log, "run.gif")
    with Image.open("run.gif") as animation:
        first = np.asarray(animation.convert("L"), dtype=int)[40:240]
        animation.seek(animation.n_frames // 4)
        assert np.count_nonzero(np.asarray(animation.convert("L"))[40:240] - first) > 1000
    for source in (log, replace(log, U=None, energy=None), dmctrl.simulate(rig, duration=0.1)):
        figure = draw(source)
        cells = [axes.get_subplotspec().get_topmost_subplotspec() for axes in figure.axes if axes.has_data()]
        covered = {(row, column) for cell in cells for row in cell.rowspan for column in cell.colspan}
        assert len(covered) == np.prod(cells[0].get_geometry()[:2])


def test_long_and_unprintable_names_stay_text_and_legends_hide_no_curve():
    names = ["=cmd|$x^$", "_" + "W" * 63]
    keys = {"model.grid.nodes": 5, "plan.steps": 6, "actuators": {name: {"node": 2} for name in names}}
    plan = dmctrl.plan(dmctrl.load_rig("lab_string", keys))
    (figure := draw(plan)).draw_without_rendering()  # a layout that fails warns
    legends = [axes.get_legend() for axes in figure.axes if axes.get_title("left").startswith(("Forces", "Energy a"))]
    assert [text.get_text()[:9] for text in legends[0].get_texts()] == [name[:9] for name in names]
    assert not any(legend.get_window_extent().overlaps(axes.bbox) for legend in legends for axes in figure.axes)

    plan.save(latin := "caf\udce9\x1b.npz")  # as Python holds a name that is not UTF-8
    dmctrl.plot([latin, plan], "both.svg")
    assert r"caf\udce9\x1b.npz" in Path("both.svg").read_text(encoding="utf-8")
    write_csv("names.csv", dict.fromkeys(["=cmd", "@a", "u\n+1"], plan.t), Writer("test"))
    assert Path("names.csv").read_text().startswith("'=cmd,'@a,u +1\n")


def test_a_real_rigs_log_is_animated_by_its_sensors(log_file):
    dmctrl.plot(replace(dmctrl.load_log(log_file), U=None, energy=None), "run.gif")
    with Image.open("run.gif") as animation:
        heights = []
        for frame in (0, 40):  # the middle sensor's dot goes from below the axis to above it
            animation.seek(frame)
            red, _, blue = np.moveaxis(np.asarray(animation.convert("RGB"), dtype=int)[:240, 250:400], 2, 0)
            heights.append(np.nonzero(blue - red > 100)[0].mean())
    assert heights[0] - heights[1] > 10


@pytest.mark.parametrize("cycles", [3, 19, 25, 160, 1000])
def test_frames_never_alias_the_vibration(cycles):
    t = np.arange(50 * cycles) / 1000
    times, _ = frame_times(t, np.sin(2 * np.pi * 20 * t)[:, None], 0, t[-1], 160)
    assert 30 < len(times) <= 170
    assert 0.01 < np.diff(20 * times)[0] % 1 < 0.15


def test_spectra_hold_a_tones_frequency_and_power_and_estimates_are_drawn(log_file):
    log = dmctrl.load_log(log_file)
    tone = np.sin(2 * np.pi * 20 * log.t)
    off, on = (replace(log, sensors=log.sensors | {"left": size * tone}) for size in (1.0, 0.1))
    on = replace(on, estimates={NAME: 1 + log.t})

    def lines(figure, title):
        return next(axes.lines for axes in figure.axes if axes.get_title("left").startswith(title))

    overlay = draw_overlay([series_of(off, "off"), series_of(on, "on")])
    curves = [lines(draw(off), "Spectra")[0], *lines(overlay, "Spectrum of left")]
    for curve, size in zip(curves, (1, 1, 0.1), strict=True):
        hertz, density = curve.get_data()
        assert hertz[density.argmax()] == pytest.approx(20, abs=hertz[0])
        assert (density**2).sum() * hertz[0] == pytest.approx(size**2 / 2, rel=0.02)
    for figure in (draw(on), overlay):
        np.testing.assert_array_equal(lines(figure, "Estimate")[0].get_ydata(), 1 + log.t)
