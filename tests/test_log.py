import csv
import json
import resource
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import dmctrl
from dmctrl.runtime.signals import StopSignals
from dmctrl.runtime.timing import ComputeTimes
from dmctrl.runtime.worker import Channel
from helpers import applied, cli

NAMES = ['=cmd(), "é"', "_$x^$"]


@pytest.fixture(scope="module")
def log_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "run.mcap"
    keys = dmctrl.load_rig("lab_string").resolved()
    keys["actuators"] = dict(zip(NAMES, keys["actuators"].values(), strict=True))
    dmctrl.run(dmctrl.load_rig(keys), lockstep=True, duration=1, log=path)
    return path


def test_every_message_is_a_standard_ros_2_message(log_file):
    """rosbags knows the standard types on its own: it must agree on each definition and on every byte."""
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

    log = dmctrl.load_log(log_file)
    assert [each.data for each in decoded["/state"]] == ["inactive", "active", "inactive", "finalized"]
    assert decoded["/forces"][0].name == NAMES
    np.testing.assert_array_equal([each.effort for each in decoded["/forces"]], applied(log))
    np.testing.assert_array_equal([each.position[1] for each in decoded["/sensors"]], log.sensors["right"])
    np.testing.assert_array_equal([each.data for each in decoded["/sim/shape"]], log.U)
    assert (len(decoded["/command"]), len(decoded["/timing"])) == (1001, 1000)
    assert (log.result["stop_reason"], log.meta["rig"]["control"]["horizon"]) == ("completed", 25)


def test_export_has_one_row_a_sample_and_names_stay_text(log_file):
    log = dmctrl.load_log(log_file)
    log.save_csv("run.csv")
    with Path("run.csv").open(newline="", encoding="utf-8") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["t", "sensor.left", "sensor.right", *(f"force.{name}" for name in NAMES)]
    table = np.array(rows, dtype=float)
    np.testing.assert_allclose(table[:, 0], np.arange(1000) / 1000)
    np.testing.assert_array_equal(table[:, 3:], applied(log))


def test_a_plot_shows_every_panel_and_names_stay_text(log_file):
    dmctrl.plot(log_file, "run.svg")
    picture = Path("run.svg").read_text(encoding="utf-8")
    for text in ("Displacement", "eq. (22)", "Forces", "Sensors", "Energy", "Tick timing", NAMES[1]):
        assert text in picture


def test_a_log_cut_anywhere_reads_up_to_the_cut(log_file):
    data, whole = log_file.read_bytes(), dmctrl.load_log(log_file)
    lengths = []
    for cut in sorted(np.random.default_rng(0).integers(5000, len(data), 25)):
        Path("cut.mcap").write_bytes(data[:cut])
        log = dmctrl.load_log("cut.mcap")
        lengths.append(len(log.t))
        assert not log.complete
        np.testing.assert_array_equal(log.sensors["left"], whole.sensors["left"][: len(log.t)])
    assert lengths == sorted(lengths)
    assert len(set(lengths)) > 1


def test_a_damaged_log_never_gives_wrong_values(log_file):
    data, whole = log_file.read_bytes(), dmctrl.load_log(log_file)
    for place in np.random.default_rng(1).integers(5000, len(data), 25):
        Path("damaged.mcap").write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        log = dmctrl.load_log("damaged.mcap")
        np.testing.assert_array_equal(log.sensors["left"], whole.sensors["left"][: len(log.t)])


@pytest.mark.parametrize(("metadata", "message"), [(None, "not a dmctrl log"), ({"format": "2"}, "Upgrade dmctrl")])
def test_a_foreign_or_newer_log_is_refused(metadata, message):
    with Path("other.mcap").open("wb") as stream:
        writer = Writer(stream)
        writer.start()
        if metadata:
            writer.add_metadata("dmctrl", metadata)
        writer.finish()
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.load_log("other.mcap")


def test_an_earlier_log_is_kept():
    Path("run.mcap").write_text("second")
    Path("run.1.mcap").write_text("first")
    result = dmctrl.run(dmctrl.load_rig("lab_string"), controller="none", lockstep=True, duration=0.01, log="run.mcap")
    assert (Path("run.1.mcap").read_text(), Path("run.2.mcap").read_text()) == ("first", "second")
    assert "run.2.mcap" in result.warnings[0]


def test_a_full_disk_is_reported_and_does_not_stop_the_run():
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    done = cli("run", "lab_string", "--lockstep", "--duration", 2, "--log", "run.mcap", "--json", preexec_fn=small_disk)
    assert (done.returncode, json.loads(done.stdout)["ticks"]) == (0, 2000)
    assert "run.mcap is incomplete: File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert not dmctrl.load_log("run.mcap").complete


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
