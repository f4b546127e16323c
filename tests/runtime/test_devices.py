"""A user's Device gets a board's limits, calibration and safe endings."""

import time

import numpy as np
import pytest

import dmctrl
import extensions
from extensions import Loopback
from helpers import wait_until

pytestmark = pytest.mark.usefixtures("registered")
KEYS = {"actuators.push.full_scale": 2, "actuators.push.gain": -1, "control.period": 0.01, "link.watchdog": 5}


class Push:
    regulates = False

    def __init__(self, failing=None):
        self.failing = failing

    def update(self, measurement):
        assert measurement.index != self.failing
        return [[100.0]] * 8


def run(port, controller=None, **keys):
    rig = dmctrl.load_rig(extensions.CHAIN, KEYS | keys)
    return dmctrl.run(rig, port=port, controller=controller or Push(), duration=0.2, log="run.mcap")


def is_left_safe(device):
    return np.any(device.written) and device.written[-1] == [0] and device.is_closed


def test_a_registered_device_gets_limited_calibrated_outputs():
    assert run("loopback:card 1").stop_reason == "completed"
    device, log = Loopback.opened, dmctrl.load_log("run.mcap")
    assert (device.address, is_left_safe(device)) == ("card 1", True)
    assert np.min(device.written) == pytest.approx(-0.25, abs=1e-4)
    np.testing.assert_allclose(log.sensors["eye"][1:], -5e-3 / 2 * log.forces["push"][:-1], atol=1e-9)


def test_a_failing_controller_leaves_it_at_zero():
    with pytest.raises(dmctrl.FaultError, match="AssertionError"):
        run(device := Loopback(), Push(failing=10))
    assert is_left_safe(device)


@pytest.mark.parametrize(
    ("trouble", "reason", "message"),
    [
        (lambda: 1 / 0, "device", r"read raised ZeroDivisionError at test_devices\.py"),
        (lambda: [np.nan], "device", "Return 1 finite numbers"),
        (lambda: time.sleep(0.1) or [0.0], "late", "fallen behind the device's clock"),
    ],
)
def test_a_failing_device_is_a_fault_and_is_left_at_zero(trouble, reason, message):
    class Failing(Loopback):
        def read(self):
            return trouble() if np.count_nonzero(self.written) > 3 and self.written[-1][0] else super().read()

    with pytest.raises(dmctrl.FaultError, match=message) as fault:
        run(device := Failing(), **{"link.watchdog": 0.5 if reason == "late" else 5})
    assert (fault.value.result.stop_reason, is_left_safe(device)) == (reason, True)


def test_one_that_does_not_open_is_bad_input():
    class Absent(Loopback):
        def open(self, period, outputs, inputs):
            raise OSError("no card")

    with pytest.raises(dmctrl.InputError, match=r"cannot open the port .*Absent: .*no card"):
        run(Absent())


def test_while_read_hangs_the_outputs_go_to_zero_and_stay_there():
    class Hanging(Loopback):
        hung_at = None

        def read(self):
            if self.written[-1][0]:
                self.hung_at = len(self.written)
                wait_until(lambda: self.written[-1] == [0], 10)
            return super().read()

    with pytest.raises(dmctrl.FaultError, match="hung, so the outputs were zeroed"):
        run(device := Hanging(), **{"link.watchdog": 0.5})
    assert is_left_safe(device)
    assert not np.any(device.written[device.hung_at :])


def test_a_class_in_place_of_an_instance_is_named():
    with pytest.raises(dmctrl.InputError, match="Pass an instance"):
        run(Loopback)
