# A steel wire, 0.8 mm by 0.6 m, slack enough for a coil to follow. Bending makes its overtones sharp.
# The plan drives it from rest into a shape, and holds the shaker on its left end within 0.5 mm.
format: 1
model:
  type: stiff_string
  parameters: {rho: 3.95e-3, N: 2.0, EI: 4.2e-3}
  grid: {length: 0.6, nodes: 41}
  step: 1e-3
  scheme: midpoint
  boundary: {left: pinned, right: pinned}
  damping: {mass: 0.2, stiffness: 2e-6}
actuators:
  shaker: {kind: displacement, at: 0, limit: 5e-4, full_scale: 5e-4, bandwidth: 300}
sensors:
  probe: {at: 0.13, range: 5e-3, noise: 2e-6}
plan:
  steps: 300
  settle_step: 300
  target: 2e-3*sin(pi*x/0.6) + 1e-3*sin(2*pi*x/0.6)
  cost: {type: energy, a: 0, b: 1e7}
control:
  type: replay
