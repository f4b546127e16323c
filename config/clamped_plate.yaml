# An aluminium panel of 600 x 450 x 1 mm, clamped all round, with its first mode at 35 Hz. A soft mallet strikes it
# off centre. Four voice coils push on it, each beside a velocity sensor.
# Its fields are the deflection w, and the angles psi and phi that go with its slopes along x and y.
format: 1
model:
  type: mindlin_plate
  parameters: {E: 70e9, nu: 0.33, rho: 2700, thickness: 1e-3}
  grid: {length: [0.6, 0.45], nodes: [21, 16]}
  step: 5e-4
  scheme: midpoint
  boundary: {left: clamped, right: clamped, bottom: clamped, top: clamped}
  damping: {mass: 1.0, stiffness: 4e-6}
initial:
  velocity: 0.08*exp(-((x - 0.21)**2 + (y - 0.27)**2)/0.08**2)
actuators:
  a: {at: [0.15, 0.12], limit: 0.5, full_scale: 0.5, bandwidth: 1000}
  b: {at: [0.48, 0.15], limit: 0.5, full_scale: 0.5, bandwidth: 1000}
  c: {at: [0.36, 0.33], limit: 0.5, full_scale: 0.5, bandwidth: 1000}
  d: {at: [0.12, 0.27], limit: 0.5, full_scale: 0.5, bandwidth: 1000}
sensors:
  a: {kind: velocity, at: [0.15, 0.12], range: 0.2, noise: 2e-5, bandwidth: 1000}
  b: {kind: velocity, at: [0.48, 0.15], range: 0.2, noise: 2e-5, bandwidth: 1000}
  c: {kind: velocity, at: [0.36, 0.33], range: 0.2, noise: 2e-5, bandwidth: 1000}
  d: {kind: velocity, at: [0.12, 0.27], range: 0.2, noise: 2e-5, bandwidth: 1000}
plan:
  steps: 400
  cost: {type: energy}
control:
  type: mpc
  period: 1e-3
  delay: 3
  horizon: 20
link:
  watchdog: 0.1
