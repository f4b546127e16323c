"""The default tuning on seeded random strings and beams, each 5 % stiffer or softer than its model.

    python benchmarks/random_rigs.py [COUNT]

Each is plucked, and run through the serial simulator in lockstep for 40 periods of its fundamental. A rig is accepted
if `check` has nothing to say against its feedback.
"""

import logging
import math
import random
import statistics
import sys

import dmctrl

CYCLES = 40
BEAM_ROOTS = {("clamped", "free"): 1.8751, ("pinned", "pinned"): math.pi, ("clamped", "clamped"): 4.7300}


def random_rig(seed: int) -> dmctrl.Rig:
    generator = random.Random(seed)

    def between(low: float, high: float) -> float:
        return math.exp(generator.uniform(math.log(low), math.log(high)))

    length, density, hertz = between(0.3, 2), between(2e-3, 0.5), between(3, 30)
    omega, ratio, peak = 2 * math.pi * hertz, between(3e-4, 5e-3), length / 300
    step = float(f"{1 / (generator.choice([40, 60]) * hertz):.1e}") / 2
    if seed % 2:
        ends = generator.choice(list(BEAM_ROOTS))
        name, stiffness = "EI", density * (omega * (length / BEAM_ROOTS[ends]) ** 2) ** 2
        model = {"type": "euler_bernoulli", "parameters": {"rhoA": density, "EI": stiffness}, "scheme": "midpoint"}
        model |= {"boundary": dict(zip(("left", "right"), ends, strict=True))}
        # As it sags under an even load.
        shapes = ["s**2*(6 - 4*s + s**2)/3", "3.2*s*(1 - 2*s**2 + s**3)", "16*s**2*(1 - s)**2"]
        shape = shapes[list(BEAM_ROOTS).index(ends)]
    else:
        name, stiffness, apex = "N", density * (2 * length * hertz) ** 2, generator.uniform(0.15, 0.85)
        model = {"type": "string", "parameters": {"rho": density, "N": stiffness}}
        shape = f"min(s/{apex}, (1 - s)/{1 - apex})"
    model |= {"grid": {"length": length, "nodes": 31}, "step": step}
    model |= {"damping": {"mass": 1.6 * ratio * omega, "stiffness": 0.4 * ratio / omega}}

    def places() -> list[float]:
        return [length * generator.uniform(0.05, 0.95) for _ in range(generator.choice([1, 2]))]

    pushed = places()
    seen = pushed if generator.random() < 0.5 else places()
    lag = {"bandwidth": between(10, 30) * hertz, "bits": 12}
    limit = between(0.01, 0.1) * density * length * omega**2 * peak
    keys = {
        "format": 1,
        "model": model,
        "initial": {"displacement": f"{peak}*({shape.replace('s', f'(x/{length})')})"},
        "actuators": {f"a{n}": {"at": at, "limit": limit, **lag} for n, at in enumerate(pushed)},
        "sensors": {f"s{n}": {"at": at, "range": 2.5 * peak, "noise": 1e-3 * peak, **lag} for n, at in enumerate(seen)},
        "control": {"period": 2 * step, "horizon": 25},
        "sim": {"parameters": {name: stiffness * generator.choice([0.95, 1.05])}, "seed": seed},
    }
    return dmctrl.load_rig(keys)


def trial(seed: int) -> tuple[float, list[str]]:
    """The final energy with no control over that with it, and the warnings."""
    rig = random_rig(seed)
    duration = CYCLES * rig.plant.vibration_period_s
    plant = dmctrl.load_rig(rig.resolved(), {f"model.parameters.{k}": v for k, v in rig.file.sim.parameters.items()})
    free = dmctrl.simulate(plant, duration).energy
    result = dmctrl.run(rig, duration=duration, lockstep=True)
    return free[-1] / free[0] / result.energy_ratio, result.warnings


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    results = []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 50):
        results.append(trial(seed))
        print(f"seed {seed}: {results[-1][0]:.3g} times less energy. {' '.join(results[-1][1])}", flush=True)
    accepted = [gain for gain, warnings in results if not warnings]
    print(f"Accepted {len(accepted)} of {len(results)}, with a median of {statistics.median(accepted):.3g} times less.")
    print(f"The worst of all had {min(gain for gain, _ in results):.3g} times less.")
