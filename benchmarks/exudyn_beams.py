"""The examples spin_up and slider_crank in Exudyn.

    python benchmarks/exudyn_beams.py            prints the curves and times at its cheapest settings, as JSON
    python benchmarks/exudyn_beams.py --store    writes the converged curves that the tests compare with

It is a program of its own, since Exudyn's fast build must be chosen before anything imports Exudyn.
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

sys.exudynFast = True

import exudyn  # noqa: E402
from exudyn import itemInterface as items  # noqa: E402
from exudyn import symbolic  # noqa: E402
from exudyn.advancedUtilities import CreateSymbolicUserFunction  # noqa: E402

STORED = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "flexible_peers.json"
INTERVALS = 100  # between samples
CRANK, CRANK_RATE, SLIDER_MASS = 0.1524, 150, 0.0378


class Beam(NamedTuple):
    length: float
    rhoA: float
    EI: float
    EA: float


BLADE, ROD = Beam(10, 1.2, 1.4e4, 2.8e7), Beam(0.3048, 0.248, 16.5, 6.55e6)


class Settings(NamedTuple):
    """Of the generalised-alpha method."""

    element: str  # ANCFCable2D, or BeamGeometricallyExact2D with three nodes
    elements: int
    steps: int
    spectral_radius: float
    tolerance: float  # of Newton's update
    jacobian_each_step: bool = False


class Model:
    """A straight beam along x. Its first end starts with a `speed` along y, and its second at rest."""

    def __init__(self, beam, settings, start=0.0, speed=0.0):
        self._container, self._settings, self._functions = exudyn.SystemContainer(), settings, []
        system = self.system = self._container.AddSystem()
        self._ground = self.coordinate(system.AddNode(items.NodePointGround()), 0)
        count, rate = settings.elements, -speed / beam.length
        sizes = {"length": beam.length / count, "massPerLength": beam.rhoA}
        sizes |= {"bendingStiffness": beam.EI, "axialStiffness": beam.EA}
        if settings.element == "ANCFCable2D":
            order, element = 1, items.ObjectANCFCable2D
            node, direction, turning = items.NodePoint2DSlope1, [1, 0], [0, rate]
            sizes |= {"useReducedOrderIntegration": 1}
        else:  # with next to no shear or rotary inertia
            order, element = 2, items.ObjectBeamGeometricallyExact2D
            node, direction, turning = items.NodeRigidBody2D, [0], [rate]
            sizes |= {"shearStiffness": beam.EA, "crossSectionInertia": 1e-8 * beam.rhoA * beam.length**2}
        self.nodes = [
            system.AddNode(
                node(referenceCoordinates=[start + x, 0, *direction], initialVelocities=[0, speed + rate * x, *turning])
            )
            for x in np.linspace(0, beam.length, order * count + 1)
        ]
        for first in range(0, order * count, order):
            system.AddObject(element(nodeNumbers=self.nodes[first : first + order + 1], **sizes))

    def coordinate(self, node, index):
        return self.system.AddMarker(items.MarkerNodeCoordinate(nodeNumber=node, coordinate=index))

    def prescribe(self, node, index, motion=None):
        """It stays at its start, or moves from there by `motion(t)`, which Exudyn evaluates without Python."""
        markers = [self._ground, self.coordinate(node, index)]
        constraint = self.system.AddObject(items.ObjectConnectorCoordinate(markerNumbers=markers))
        if motion:

            def offset(mbs, t, itemNumber, lOffset):
                return motion(t)

            self._functions.append(CreateSymbolicUserFunction(self.system, offset, "offsetUserFunction", constraint))
            self.system.SetObjectParameter(constraint, "offsetUserFunction", self._functions[-1])

    def solve(self, duration, *nodes):
        """The seconds that it takes, and the samples of each node as x + i y."""
        system, settings, position = self.system, self._settings, exudyn.OutputVariableType.Position
        sensors = [
            system.AddSensor(
                items.SensorNode(nodeNumber=node, outputVariableType=position, storeInternal=True, writeToFile=False)
            )
            for node in nodes
        ]
        system.Assemble()
        simulation = exudyn.SimulationSettings()
        simulation.solution.file.write, simulation.solution.sensors.writePeriod = False, duration / INTERVALS
        if settings.elements > 4:
            simulation.linearSolver.solverType = exudyn.LinearSolverType.EigenSparse
        stepping, newton = simulation.timeIntegration, simulation.timeIntegration.newton
        stepping.endTime, stepping.numberOfSteps, stepping.adaptiveStep = duration, settings.steps, False
        stepping.generalizedAlpha.spectralRadius = settings.spectral_radius
        newton.relativeTolerance = newton.absoluteTolerance = settings.tolerance
        newton.residualMode, newton.modifiedNewtonJacUpdatePerStep = 1, settings.jacobian_each_step
        began = time.perf_counter()
        system.SolveDynamic(simulation, solverType=exudyn.DynamicSolverType.GeneralizedAlpha)
        seconds = time.perf_counter() - began
        return seconds, [system.GetSensorStoredData(sensor)[:, 1:3] @ [1, 1j] for sensor in sensors]


def spin_up(settings):
    """The tip's deflection in the hub's frame. Only the geometrically exact beam has an angle to prescribe."""

    def angle(t, cos=np.cos, where=np.where):
        return where(t < 15, 0.4 * (t * t / 2 + (7.5 / np.pi) ** 2 * (cos(np.pi / 7.5 * t) - 1)), 6 * t - 45)

    model = Model(BLADE, settings)
    for index, motion in enumerate((None, None, lambda t: angle(t, symbolic.cos, symbolic.IfThenElse))):
        model.prescribe(model.nodes[0], index, motion)
    seconds, (tip,) = model.solve(20, model.nodes[-1])
    return seconds, (tip * np.exp(-1j * angle(np.linspace(0, 20, INTERVALS + 1)))).imag


def slider_crank(settings):
    """The deflection of the rod's middle, to the left of its chord. The crank is only the circle of its pin."""
    model = Model(ROD, settings, CRANK, CRANK * CRANK_RATE)
    system, (first, *_, last) = model.system, model.nodes
    model.prescribe(first, 0, lambda t: CRANK * (symbolic.cos(CRANK_RATE * t) - 1))
    model.prescribe(first, 1, lambda t: CRANK * symbolic.sin(CRANK_RATE * t))
    model.prescribe(last, 1)
    slider = system.AddNode(items.Node1D(referenceCoordinates=[0]))
    system.AddObject(items.ObjectMass1D(nodeNumber=slider, mass=SLIDER_MASS))
    system.AddObject(
        items.ObjectConnectorCoordinate(markerNumbers=[model.coordinate(end, 0) for end in (slider, last)])
    )
    seconds, (start, middle, end) = model.solve(0.1, first, model.nodes[len(model.nodes) // 2], last)
    return seconds, ((middle - start) * np.abs(end - start) / (end - start)).imag


# The quickest within 1 % of a search over both elements, their integration rules and all these settings. Those were
# left out whose errors in space and in time only cancel, so that shorter steps take them past 1 %.
CHEAPEST = {
    spin_up: Settings("BeamGeometricallyExact2D", 2, 1300, 0.95, 3e-4, jacobian_each_step=True),
    slider_crank: Settings("ANCFCable2D", 4, 800, 0.95, 1e-5),
}
CONVERGED = {
    spin_up: (20, Settings("BeamGeometricallyExact2D", 16, 32_000, 0.8, 1e-8)),
    slider_crank: (0.1, Settings("ANCFCable2D", 32, 128_000, 0.8, 1e-8)),
}


def store():
    curves = {"credit": f"Computed with Exudyn {exudyn.__version__} (Johannes Gerstmayr) by benchmarks/exudyn_beams.py"}
    for case, (duration, settings) in CONVERGED.items():
        deflection = case(settings)[1]
        coarser = case(settings._replace(elements=settings.elements // 2, steps=settings.steps // 2))[1]
        curves[case.__name__] = {
            "settings": settings._asdict(),
            "change_at_half_the_elements_and_steps": float(
                f"{np.abs(coarser - deflection).max() / np.abs(deflection).max():.1e}"
            ),
            "duration_s": duration,
            "deflection_m": [float(f"{value:.5e}") for value in deflection],
        }
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in curves.items())
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def cheapest():
    results = {}
    for case, settings in CHEAPEST.items():
        seconds, deflections = zip(*(case(settings) for _ in range(9)), strict=True)
        results[case.__name__] = settings._asdict() | {"seconds": median(seconds), "deflection_m": list(deflections[0])}
    print(json.dumps(results))


if __name__ == "__main__":
    store() if sys.argv[1:] == ["--store"] else cheapest()
