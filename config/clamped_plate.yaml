# An aluminium panel of 800 x 600 x 1 mm, clamped all round, with its first mode at 20 Hz. A soft mallet strikes it
# off centre. Four voice coils push on it, each beside a velocity sensor.
# Its fields are the deflection w, and the angles psi and phi that go with its slopes along x and y.
format: 1
model:
  type: mindlin_plate
  parameters: {E: 70e9, nu: 0.33, rho: 2700, thickness: 1e-3}
  grid: {length: [0.8, 0.6], nodes: [21, 16]}
  step: 1e-3
  scheme: midpoint
  boundary: {left: clamped, right: clamped, bottom: clamped, top: clamped}
  damping: {mass: 0.6, stiffness: 8e-6}
initial:
  velocity: 0.05*exp(-((x - 0.28)**2 + (y - 0.36)**2)/0.1**2)
actuators:
  a: {at: [0.20, 0.16], limit: 0.1, full_scale: 0.1, bandwidth: 500}
  b: {at: [0.64, 0.20], limit: 0.1, full_scale: 0.1, bandwidth: 500}
  c: {at: [0.48, 0.44], limit: 0.1, full_scale: 0.1, bandwidth: 500}
  d: {at: [0.16, 0.36], limit: 0.1, full_scale: 0.1, bandwidth: 500}
sensors:
  a: {kind: velocity, at: [0.20, 0.16], range: 0.1, trip: 0.09, noise: 2e-5, bandwidth: 500}
  b: {kind: velocity, at: [0.64, 0.20], range: 0.1, trip: 0.09, noise: 2e-5, bandwidth: 500}
  c: {kind: velocity, at: [0.48, 0.44], range: 0.1, trip: 0.09, noise: 2e-5, bandwidth: 500}
  d: {kind: velocity, at: [0.16, 0.36], range: 0.1, trip: 0.09, noise: 2e-5, bandwidth: 500}
plan:
  steps: 400
  cost: {type: energy}
control:
  type: mpc
  period: 2e-3
  horizon: 20
link:
  watchdog: 0.1
