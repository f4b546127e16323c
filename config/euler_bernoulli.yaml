# An aluminium cantilever, 300 by 25 by 1 mm, with a piezo patch near its root and a sensor at its tip.
# It is released from a tip deflection of 2 mm.
format: 1
model:
  type: euler_bernoulli
  parameters: {rhoA: 0.0675, EI: 0.146}
  grid: {length: 0.3, nodes: 31}
  step: 1e-3
  scheme: midpoint
  boundary: {left: clamped, right: free}
  damping: {mass: 0.3, stiffness: 2e-5}
initial:
  displacement: 1e-3*(x/0.3)**2*(3 - x/0.3)
actuators:
  patch: {kind: moment, at: 0.035, width: 0.05, limit: 3e-3, full_scale: 3e-3, bandwidth: 500}
sensors:
  tip: {at: 0.3, range: 5e-3, noise: 2e-6, bandwidth: 500}
plan:
  steps: 1000
  settle_step: 800
  cost: {type: energy}
control:
  type: mpc
  period: 2e-3
