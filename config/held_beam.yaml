# A steel cantilever of 400 x 20 x 1.5 mm, flicked at its tip. Energy shaping brings that tip to 2 mm and holds it there.
# One coil and one optical sensor sit at the tip, and the tip's velocity is estimated.
format: 1
model:
  type: euler_bernoulli
  parameters: {rhoA: 0.2355, EI: 1.18125}
  grid: {length: 0.4, nodes: 41}
  step: 5e-4
  scheme: midpoint
  boundary: {left: clamped, right: free}
  damping: {mass: 0.3, stiffness: 1e-5}
initial:
  velocity: 0.05*(x/0.4)**2
actuators:
  tip: {at: 0.4, limit: 0.5, full_scale: 0.5, bandwidth: 500}
sensors:
  tip: {at: 0.4, range: 5e-3, trip: 4.5e-3, noise: 1e-6, bandwidth: 1000}
control:
  type: shaping
  set_point: {tip: 2e-3}
  period: 2e-3
link:
  watchdog: 0.1
