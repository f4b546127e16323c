import csv
import random
import resource
import signal
import socket
import struct
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import dmctrl
from dmctrl.core.signals import StopSignals
from dmctrl.core.worker import Channel
from dmctrl.log.writer import LogWriter
from dmctrl.runtime.recorder import Recorder
from dmctrl.runtime.timing import ComputeTimes
from helpers import applied

STORED = Path(__file__).parents[1] / "fixtures" / "log-1.mcap"  # small, and of many chunks
NAMES = ['=cmd(), "é"', "_$x^$"]


@pytest.fixture(scope="module")
def log_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "run.mcap"
    keys = dmctrl.load_log(STORED).meta["rig"]
    keys["actuators"] = dict(zip(NAMES, keys["actuators"].values(), strict=True))
    keys["model"]["damping"]["stiffness"] = 2e-3  # or the modes that the controller lacks would grow
    dmctrl.run(dmctrl.load_rig(keys), lockstep=True, duration=4, log=path)
    return path


def test_every_message_is_a_standard_ros_2_message(log_file):
    """The recorder does not load rosbags' standard types, which must agree on each definition and on every byte."""
    store, decoded = get_typestore(Stores.ROS2_JAZZY), {}
    with log_file.open("rb") as stream:
        reader = make_reader(stream, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        for schema in reader.get_summary().schemas.values():
            for name, definition in get_types_from_msg(schema.data.decode(), schema.name).items():
                assert definition == store.fielddefs[name]
        for schema, channel, message in reader.iter_messages():
            value = store.deserialize_cdr(message.data, schema.name)
            assert bytes(store.serialize_cdr(value, schema.name)) == message.data
            decoded.setdefault(channel.topic, []).append(value)
        in_file_order = [
            (channel.topic, message.log_time) for _, channel, message in reader.iter_messages(log_time_order=False)
        ]
    for topic in decoded:
        times = [time for name, time in in_file_order if name == topic]
        assert times == sorted(times)

    log = dmctrl.load_log(log_file)
    assert [sample.data for sample in decoded["/state"]] == ["inactive", "active", "inactive", "finalized"]
    assert decoded["/forces"][0].name == NAMES
    np.testing.assert_array_equal([sample.effort for sample in decoded["/forces"]], applied(log))
    np.testing.assert_array_equal([sample.position[1] for sample in decoded["/sensors"]], log.sensors["probe"])
    np.testing.assert_array_equal([sample.data for sample in decoded["/sim/shape"]], log.U)
    assert (len(decoded["/command"]), len(decoded["/timing"])) == (201, 200)
    assert (log.result["stop_reason"], log.meta["rig"]["control"]["horizon"]) == ("completed", 10)


def test_the_stored_log_is_written_again_to_the_byte():
    def messages(path):
        with Path(path).open("rb") as stream:
            return {
                (channel.topic, message.sequence): (schema.name, schema.data, message.data)
                for schema, channel, message in make_reader(stream).iter_messages()
            }

    log, stored = dmctrl.load_log(STORED), messages(STORED)
    seconds, nanoseconds = struct.unpack_from("<II", stored["/sensors", 0][2], 4)
    with Path("again.mcap").open("wb") as stream:
        writer = LogWriter(stream, log.meta)
        writer.state(0, "finalized")
        writer.start(seconds * 10**9 + nanoseconds, log.opening)
        for index, command in log.commands.items():
            one, (first, forces) = np.array([index]), command
            sample = np.array([index, 0, *(values[index] for values in log.sensors.values()), *log.applied[index]])
            solved = struct.unpack("<d", stored["/timing", index][2][-8:])
            tick = np.array(
                [index, log.arrival[index], log.compute[index], *solved, first, len(forces), *forces.ravel()]
            )
            writer.rows(sample.tobytes(), [tick.tobytes()])
            writer.truths(one, log.energy[one], log.U[one], log.energy_flows[one])
        writer.finish()
    again = messages("again.mcap")
    assert {topic for topic, _ in again} == {topic for topic, _ in stored}
    assert again.items() <= stored.items()


def test_export_has_one_row_a_sample_and_names_stay_text(log_file):
    log = dmctrl.load_log(log_file)
    log.save_csv("run.csv")
    with Path("run.csv").open(newline="", encoding="utf-8") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["t", "sensor.eye", "sensor.probe", *(f"force.{name}" for name in NAMES)]
    table = np.array(rows, dtype=float)
    np.testing.assert_allclose(table[:, 0], np.arange(200) / 50)
    np.testing.assert_array_equal(table[:, 3:], applied(log))


def test_a_plot_shows_every_panel_and_names_stay_text(log_file):
    dmctrl.plot(log_file, "run.svg")
    picture = Path("run.svg").read_text(encoding="utf-8")
    for text in ("Displacement", "over the nodes", "Forces", "Sensors", "Energy", "Tick timing", NAMES[1]):
        assert text in picture


def read_or_refused(data):
    """What is read of a spoiled copy of the stored log, or None. It is never taken for whole."""
    Path("spoiled.mcap").write_bytes(data)
    try:
        log = dmctrl.load_log("spoiled.mcap")
    except dmctrl.InputError:
        return None
    assert not log.complete
    return log


def test_a_log_cut_anywhere_reads_up_to_the_cut_with_a_warning(caplog):
    data, whole, lengths = STORED.read_bytes(), dmctrl.load_log(STORED), []
    first_chunk, result = data.index(b"zstd"), data.index(b"dmctrl.result")
    for cut in sorted([*range(0, len(data), 499), *range(result, result + 500, 50), len(data) - 1]):
        caplog.clear()
        log = read_or_refused(data[:cut] + bytes(4096 * (cut % 2)) * (cut < len(data) - 1))  # a power cut leaves zeros
        if cut > first_chunk:
            np.testing.assert_array_equal(log.sensors["eye"], whole.sensors["eye"][: len(log.t)])
            assert caplog.messages == ["spoiled.mcap is cut short or damaged, and was read up to that point."]
            lengths.append(len(log.t))
    assert (lengths == sorted(lengths), len(set(lengths)) > 5, lengths[-1]) == (True, True, 36)


def test_damage_is_always_noticed_and_never_gives_wrong_values_or_takes_much_memory():
    data, whole, generator = STORED.read_bytes(), dmctrl.load_log(STORED), random.Random(0)
    chunk = data.index(b"zstd") - 41  # the first: its opcode, lengths and CRC, and then the compressed frame's header
    places = [
        *range(chunk, chunk + 64),
        data.index(b'"period": 0.02, "act') + 13,
        *generator.sample(range(len(data)), 80),
    ]
    tracemalloc.start()
    try:
        for at in places:
            if log := read_or_refused(
                data[:at] + bytes([data[at] ^ generator.choice([1, 0x40, 0xC0])]) + data[at + 1 :]
            ):
                assert log.meta == whole.meta
                np.testing.assert_array_equal(log.sensors["eye"], whole.sensors["eye"][np.isin(whole.t, log.t)])
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_recover_does_not_pass_a_damaged_log_off_as_complete():
    data = STORED.read_bytes()
    last_chunk = data.rindex(b"zstd", 0, data.index(b"dmctrl.result")) - 41
    third_chunk = data.index(b"zstd", len(data) // 3) - 41
    spoiled = {
        "a chunk that passes for an unknown record": data[:third_chunk] + b"\x86" + data[third_chunk + 1 :],
        "cut in a chunk": data[: last_chunk + 60],
        "cut in the result": data[: data.index(b'"disarm_confirmed"')],
    }
    for name, content in spoiled.items():
        Path(f"{name}.mcap").write_bytes(content)
        recovery = dmctrl.recover_log(f"{name}.mcap")
        log = dmctrl.load_log(recovery["output"])
        assert (recovery["was_whole"], log.complete, log.result["stop_reason"]) == (False, False, "cut short"), name
        assert len(log.t) == recovery["samples"] > 25


@pytest.mark.parametrize("use", ["load_log", "recover_log", "rerun", "identify_modes", "plot"])
@pytest.mark.parametrize(("metadata", "message"), [(None, "not a dmctrl log"), ({"format": "2"}, "Upgrade dmctrl")])
def test_a_foreign_or_newer_log_is_refused(use, metadata, message):
    with Path("other.mcap").open("wb") as stream:
        writer = Writer(stream)
        writer.start()
        if metadata:
            writer.add_metadata("dmctrl", metadata)
        writer.add_message(writer.register_channel("/sensors", "json", 0), 0, b"{}", 0)
        writer.finish()
    with pytest.raises(dmctrl.InputError, match=rf"other\.mcap: .*{message}"):
        getattr(dmctrl, use)("other.mcap", *["other.png"] * (use == "plot"))
    assert len(list(Path().iterdir())) == 1


@contextmanager
def small_disk(size):
    """For this process, and those that it starts meanwhile. Python would cache cut-off bytecode under the limit."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
            patch.setattr("sys.dont_write_bytecode", True)
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_disk_that_fills_is_reported_and_spares_the_run_and_the_earlier_logs():
    Path("run.mcap").write_text("second")
    Path("run.1.mcap").write_text("first")
    rig = dmctrl.load_rig(dmctrl.load_log(STORED).meta["rig"])
    with small_disk(60_000):
        result = dmctrl.run(rig, controller="none", lockstep=True, duration=40, log="run.mcap")
    assert (result.stop_reason, result.ticks, result.missed, result.underruns) == ("completed", 2000, 0, 0)
    assert (Path("run.1.mcap").read_text(), Path("run.2.mcap").read_text()) == ("first", "second")
    kept, incomplete = result.warnings
    assert ("kept as run.2.mcap" in kept, "run.mcap is incomplete: File too large" in incomplete) == (True, True)
    assert not dmctrl.load_log("run.mcap").complete


def test_a_disk_that_is_full_from_the_start_leaves_the_earlier_log_where_it_was():
    Path("run.mcap").write_text("earlier")
    recorder = Recorder(Path("run.mcap").resolve(), dmctrl.load_log(STORED).meta)
    with small_disk(1000), pytest.raises(dmctrl.InputError, match="cannot write the log: File too large"):
        recorder.open()
    recorder.close({})
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("run.mcap", "earlier")]


def test_ctrl_c_while_the_recorder_starts_keeps_the_earlier_log_and_says_where():
    class SignalledWhileSent(dict):
        def __reduce__(self):
            signal.raise_signal(signal.SIGINT)
            return dict, (dict(self),)

    Path("run.mcap").write_text("earlier")
    recorder = Recorder(Path("run.mcap").resolve(), SignalledWhileSent(dmctrl.load_log(STORED).meta))
    with StopSignals(), pytest.raises(KeyboardInterrupt):
        recorder.open()
    recorder.close({"stop_reason": "interrupted"})
    (warning,) = recorder.warnings
    assert ("kept as run.1.mcap" in warning, Path("run.1.mcap").read_text()) == (True, "earlier")
    assert dmctrl.load_log("run.mcap").result["stop_reason"] == "interrupted"


def test_a_stalled_reader_costs_counted_drops_and_never_a_wait():
    sender, receiver = map(Channel, socket.socketpair())
    for number in range(300):
        sender.send((number, bytes(100_000)))
    assert 100 < sender.dropped < 200
    received = []
    while len(received) < 300 - sender.dropped:
        sender.flush(0)
        received += [number for number, _ in receiver.receive(0)]
    assert received == list(range(300 - sender.dropped))
    sender.close()
    receiver.close()


def test_a_stop_signal_never_tears_the_stream_of_records():
    class SignalledWhileSending(socket.socket):
        def send(self, data):
            sent = super().send(data)
            signal.raise_signal(signal.SIGINT)
            return sent

    ours, theirs = socket.socketpair()
    sender, receiver = Channel(SignalledWhileSending(fileno=ours.detach())), Channel(theirs)
    with StopSignals():
        with pytest.raises(KeyboardInterrupt):
            sender.send("first")
        sender.send("second")
    assert receiver.receive(1) == ["first", "second"]
    sender.close()
    receiver.close()


def test_compute_time_statistics():
    values, times = np.random.default_rng(0).lognormal(12, 1, 5000).astype(int), ComputeTimes()
    for value in values.tolist():
        times.add(value)
    exact = {"mean": values.mean(), "p50": np.median(values), "p99": np.percentile(values, 99), "max": values.max()}
    assert times.summary_us() == pytest.approx({name: value / 1000 for name, value in exact.items()}, rel=0.01)
