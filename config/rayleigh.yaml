# A steel bar, 1 m by 50 by 100 mm deep, on two pins. It is deep enough for rotary inertia to lower its overtones.
# An accelerometer and a strain gauge watch it.
format: 1
model:
  type: rayleigh
  parameters: {rhoA: 39.25, rhoI: 0.0327083333, EI: 875000}
  grid: {length: 1.0, nodes: 41}
  step: 1e-4
  scheme: midpoint
  boundary: {left: pinned, right: pinned}
  damping: {mass: 5, stiffness: 1e-6}
initial:
  displacement: 1e-5*sin(pi*x)
actuators:
  coil: {at: 0.42, limit: 50, full_scale: 50, bandwidth: 2000}
sensors:
  accelerometer: {kind: acceleration, at: 0.42, range: 100, noise: 0.05, bandwidth: 2000}
  gauge: {kind: strain, at: 0.3, fibre: 0.05, range: 2e-5, noise: 5e-8, bandwidth: 2000}
plan:
  steps: 500
  cost: {type: energy}
control:
  period: 5e-4
