# One corner of a car with a double wishbone, dropped 5 cm. x points forward, y outward and z up.
# The body slides on a vertical post, the tyre is a spring to the road, and an actuator works beside the damper.
format: 1
model:
  type: multibody
  parameters: {spring_rate: 6e4, damper_rate: 3000, tyre_rate: 2e5}
  step: 1e-3
  gravity: [0, 0, -9.81]
  points:
    post: [0, 0, 0.4]
    road: [0, 0.76, -10]  # far below, so that the tyre pushes straight up
    hub: [0, 0, 0.4]
    lower_pivot: [0, 0.30, 0.18]
    upper_pivot: [0, 0.40, 0.44]
    rack: [-0.14, 0.34, 0.29]
    strut_top: [0, 0.42, 0.66]
    strut_foot: [0, 0.58, 0.17]
    lower_ball: [0.01, 0.70, 0.16]
    upper_ball: [-0.01, 0.66, 0.46]
    steering_arm: [-0.14, 0.68, 0.29]
    wheel: [0, 0.76, 0.31]
  vectors: {up: [0, 0, 1], lower_axis: [1, 0, 0], upper_axis: [1, 0, 0.05]}
  ground: [post, road, up]
  bodies:
    body:
      points: [hub, lower_pivot, upper_pivot, rack, strut_top]
      vectors: [up, lower_axis, upper_axis]
      mass: 320
      centre: [0, 0, 0.4]
      inertia: [20, 20, 20]
    lower_arm:
      points: [lower_pivot, strut_foot, lower_ball]
      vectors: [lower_axis]
      mass: 4
      inertia: [0.06, 0.03, 0.08]
    upper_arm: {points: [upper_pivot, upper_ball], vectors: [upper_axis], mass: 2, inertia: [0.015, 0.01, 0.02]}
    upright:
      points: [lower_ball, upper_ball, steering_arm, wheel]
      mass: 35
      centre: [0, 0.75, 0.31]
      inertia: [0.7, 1.2, 0.7]
    tie_rod: {points: [rack, steering_arm], mass: 0.8}
  joints:
    heave: {type: prismatic, bodies: [ground, body], point: [post, hub], axis: up}
    lower: {type: revolute, bodies: [body, lower_arm], point: lower_pivot, axis: lower_axis}
    upper: {type: revolute, bodies: [body, upper_arm], point: upper_pivot, axis: upper_axis}
    lower_joint: {type: spherical, bodies: [lower_arm, upright], point: lower_ball}
    upper_joint: {type: spherical, bodies: [upper_arm, upright], point: upper_ball}
  springs:
    strut: {points: [strut_top, strut_foot], stiffness: spring_rate, rest: 0.6, damping: damper_rate, friction: 30}
    tyre: {points: [road, wheel], stiffness: tyre_rate, rest: 10.3278, damping: 150}
initial:
  position: {heave: 0.05, tyre: 10.31}
actuators:
  active: {joint: strut, limit: 2000, full_scale: 2000, bandwidth: 40}
sensors:
  travel: {joint: strut, range: 1, noise: 2e-5}
  body: {joint: heave, kind: acceleration, range: 40, noise: 0.02, bandwidth: 100}
plan:
  steps: 1001
  cost: {type: energy}
control:
  period: 0.01
  horizon: 20
  prediction: linear
  cost: {type: energy, c: 0.1}
