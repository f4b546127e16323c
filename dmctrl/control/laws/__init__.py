"""From an estimate and a reference to the coming forces."""
