"""From a Lagrangian density to a System: a step, its linearisation, outputs and energy."""
