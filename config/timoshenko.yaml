# The bar of rayleigh.yaml with shear, as a cantilever that carries 5 kg at its tip.
# Its fields are the deflection u and the sections' rotation phi.
format: 1
model:
  type: timoshenko
  parameters: {rhoA: 39.25, rhoI: 0.0327083333, EI: 875000, kGA: 3.36538462e8}
  grid: {length: 1.0, nodes: 31}
  step: 2.5e-4
  scheme: midpoint
  boundary: {left: clamped, right: free}
  damping: {mass: 2, stiffness: 2e-6}
  masses:
    load: {at: 1.0, mass: 5}
initial:
  displacement: {u: 5e-5*x**2*(3 - x), phi: 1.5e-4*x*(2 - x)}
actuators:
  coil: {at: 1.0, limit: 40, full_scale: 40, bandwidth: 1000}
sensors:
  tip: {kind: velocity, at: 1.0, range: 0.2, noise: 1e-4, bandwidth: 1000}
plan:
  steps: 600
  cost: {type: energy}
control:
  period: 1e-3
