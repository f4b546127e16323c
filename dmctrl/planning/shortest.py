"""`plan.minimum_time`: the fewest periods in which the target is reached within the limits, by bisection."""

import math

from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Progress
from dmctrl.planning import posing, solving
from dmctrl.planning.options import PlanOptions
from dmctrl.planning.posing import Posed
from dmctrl.planning.problem import Motion
from dmctrl.planning.solving import Solved
from dmctrl.plant.plant import Plant

_BOLDEST = 0.7  # a nonlinear search needs a start nearby, so no plan is tried below this share of the last


def shortest(plant: Plant, section: PlanOptions, guess: Motion | None, progress: Progress) -> tuple[Posed, Solved]:
    """`plan.steps` is the most that it may take. On a nonlinear model the minimum is local."""
    hold, known = plant.steps_per_period, len(plant.start.levels) + 1
    if not math.isfinite(plant.limits.force.sum()):
        raise plant.source.error(
            ("plan", "minimum_time"), "with an unlimited force there is none. Give each actuator a 'limit'."
        )

    def attempt(steps: int, earlier: tuple[Posed, Solved] | None) -> tuple[Posed, Solved]:
        posed = posing.pose(plant, section.model_copy(update={"steps": steps, "settle_step": steps}))
        start = guess if earlier is None else posing.hastened(plant, posed.problem, earlier[1].result.motion)
        return posed, solving.solve(plant, section, posed.problem, "steps", start)

    best = attempt(section.steps, None)
    too_few, enough = math.ceil((known - 1) / hold) - 1, best[0].problem.periods
    first_gap = enough - too_few
    while enough - too_few > 1:
        progress(1 - math.log(enough - too_few) / math.log(first_gap))
        periods = max((too_few + enough) // 2, 0 if plant.system.is_linear else int(_BOLDEST * enough))
        try:
            best, enough = attempt(known + periods * hold, best), periods
        except NoSolutionError:
            too_few = periods
    return best
