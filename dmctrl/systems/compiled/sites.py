"""A SiteDensity as a dm_nonlinearity."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.symbolic import c_source
from dmctrl.symbolic.site_density import SiteDensity
from dmctrl.systems.compiled.binding import CompiledMap, Struct, checked, kernels

_OPERATIONS = 100  # for each argument at each site


def compiled_density(density: SiteDensity) -> CompiledMap | None:
    by_site = {name: np.broadcast_to(value, density.sites) for name, value in density.constants.items() if value.ndim}
    parameters = {name: float(value) for name, value in density.constants.items() if name not in by_site}
    variables, pairs = [*density.argument_names, "t", *by_site], len(density.pairs)
    if not ((library := kernels()) and (functions := c_source.compiled(density.derivatives, variables, parameters))):
        return None
    data = Struct(
        library,
        "dm_site_density",
        sites=density.sites,
        arguments=len(density.argument_names),
        pairs=pairs,
        constants=len(by_site),
        weights=np.asarray(density.weights, float),
        site_constants=np.array(list(by_site.values()), float),
        gradient=functions[0],
        second=functions[1],
    )
    nonlinearity = Struct(
        library,
        "dm_nonlinearity",
        size=density.size,
        second_count=pairs * density.sites,
        work_bytes=8 * (2 * len(variables) + pairs),
        data=data,
        evaluate=library.c.dm_at_sites,
    )
    return CompiledMap(nonlinearity, _OPERATIONS * density.size, library)


def evaluate_rows(density: CompiledMap, arguments: Array, times: Array) -> tuple[Array, Array]:
    """Its `gradient` and its `second`, for each row."""
    struct, count, library = density.nonlinearity, len(arguments), density.kernels
    values, seconds = np.empty((count, struct.pointer.size)), np.empty((count, struct.pointer.second_count))
    inputs = struct.reads(arguments.reshape(values.shape)), struct.reads(times.reshape(count))
    checked(library.c.dm_evaluate_rows(struct.pointer, count, *inputs, struct.writes(values), struct.writes(seconds)))
    return values, seconds
