"""One feature of each kind, as a user would write it."""

import time

import numpy as np

import dmctrl


class Chain(dmctrl.MatrixModel):
    """Equal masses m on springs k, with the first spring on the ground."""

    class Options(dmctrl.MatrixModel.Options):
        masses: int

    def matrices(self, parameters):
        count = self.options.masses
        stretches = np.eye(count) - np.eye(count, k=-1)
        stiffness = parameters["k"] * stretches.T @ stretches
        return parameters["m"] * np.eye(count), 2e-4 * stiffness, stiffness

    def points(self):
        return {"end": np.eye(self.options.masses)[-1]}


class Coil(dmctrl.Transducer):
    role, quantity, unit = "actuator", "force", "A"

    class Options(dmctrl.Transducer.Options):
        constant: float

    def scale(self):
        return self.options.constant


class Laser(dmctrl.Transducer):
    role, quantity, unit = "sensor", "displacement", "mm"

    def scale(self):
        return 1e3


class Skyhook(dmctrl.ControlLaw):
    """A damper on the rate of the first mode."""

    class Options(dmctrl.ControlLaw.Options):
        drag: float = 5.0

    def __init__(self, plant, **keys):
        super().__init__(plant, **keys)
        rate = self.model.states.index("mode.1_t")
        pushes = self.model.B[rate] / plant.period
        self.gain = self.options.drag * np.outer(pushes / (pushes @ pushes), np.eye(len(self.model.A))[rate])


class Loopback(dmctrl.Device):
    """Each input reads the output of its channel."""

    opened = ()

    def open(self, period, outputs, inputs):
        self.period, self.inputs, self.written, self.is_closed = period, inputs, [[0.0] * outputs], False
        Loopback.opened = self

    def read(self):
        time.sleep(self.period / 2)
        return (self.written[-1] + [0.0] * self.inputs)[: self.inputs]

    def write(self, outputs):
        self.written.append(list(outputs))

    def close(self):
        self.is_closed = True


ALL = {"chain": Chain, "coil": Coil, "laser": Laser, "skyhook": Skyhook, "loopback": Loopback}
CHAIN = {
    "format": 1,
    "model": {"type": "chain", "masses": 3, "parameters": {"m": 0.1, "k": 2000}, "step": 5e-4},
    "initial": {"displacement": {"end": 2e-3}},
    "actuators": {"push": {"point": "end", "limit": 0.5}},
    "sensors": {"eye": {"point": "end", "range": 5e-3, "noise": 1e-6}},
}
