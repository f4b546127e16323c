# An arm with a PUMA 560's lengths, whose two long links are slender rods. It is drawn hanging down.
# The plan is its quickest move to a pose. The plan's torques are then the feedforward, and MPC corrects what is left.
#   dmctrl plan puma -o move.npz
#   dmctrl run puma --plan move.npz --lockstep --duration 1
format: 1
model:
  type: multibody
  parameters: {payload: 1}
  step: 0.01
  gravity: [0, 0, -9.81]
  points:
    base: [0, 0, 0]
    shoulder_pin: [0, -0.15, 0.672]
    elbow_pin: [0, -0.15, 0.24]
    wrist: [0, -0.15, -0.193]
    tool: [0, -0.15, -0.293]
  vectors: {up: [0, 0, 1], across: [0, -1, 0], forearm_axis: [0, 0, -1], bend_axis: [0, -1, 0], tool_axis: [0, 0, -1]}
  ground: [base, up]
  bodies:
    column: {points: [base, shoulder_pin], vectors: [up, across], mass: 13, inertia: [1.1, 1.1, 1.1]}
    upper_arm: {points: [shoulder_pin, elbow_pin], vectors: [across], mass: 17.4}
    forearm: {points: [elbow_pin, wrist], vectors: [across, forearm_axis], mass: 4.8}
    yoke: {points: [wrist], vectors: [forearm_axis, bend_axis], mass: 0.82, inertia: [0.02, 0.02, 0.02]}
    knuckle: {points: [wrist], vectors: [bend_axis, tool_axis], mass: 0.34, inertia: [0.02, 0.02, 0.02]}
    hand: {points: [wrist, tool], vectors: [tool_axis], mass: payload, inertia: [0.02, 0.02, 0.02]}
  joints:
    waist: {type: revolute, bodies: [ground, column], point: base, axis: up, damping: 1}
    shoulder: {type: revolute, bodies: [column, upper_arm], point: shoulder_pin, axis: across, damping: 1}
    elbow: {type: revolute, bodies: [upper_arm, forearm], point: elbow_pin, axis: across, damping: 1}
    roll: {type: revolute, bodies: [forearm, yoke], point: wrist, axis: forearm_axis, damping: 0.1}
    bend: {type: revolute, bodies: [yoke, knuckle], point: wrist, axis: bend_axis, damping: 0.1}
    swivel: {type: revolute, bodies: [knuckle, hand], point: wrist, axis: tool_axis, damping: 0.1}
actuators:
  waist: {joint: waist, limit: 97}
  shoulder: {joint: shoulder, limit: 186}
  elbow: {joint: elbow, limit: 89}
  roll: {joint: roll, limit: 3}
  bend: {joint: bend, limit: 5}
  swivel: {joint: swivel, limit: 2}
sensors:
  waist: {joint: waist, kind: encoder, counts: 65536}
  shoulder: {joint: shoulder, kind: encoder, counts: 65536}
  elbow: {joint: elbow, kind: encoder, counts: 65536}
  roll: {joint: roll, kind: encoder, counts: 65536}
  bend: {joint: bend, kind: encoder, counts: 65536}
  swivel: {joint: swivel, kind: encoder, counts: 65536}
plan:
  steps: 50
  target: {waist: 1, shoulder: 0.6, elbow: 0.6, roll: 0.5, bend: -0.6, swivel: 1}
  minimum_time: true
  cost: {type: energy}
control: {type: mpc, horizon: 15, cost: {type: energy, c: 1e-3}}
