# The Stanford arm: two pins, a slide and a spherical wrist. The masses are typical ones.
#   dmctrl ik stanford_arm --point hand --to 0.5,0.3,0.6 --rpy 0,0.4,0.2 --method wrist
format: 1
model:
  type: multibody
  step: 1e-3
  gravity: [0, 0, -9.81]
  points: {base: [0, 0, 0], head: [0, 0.154, 0.412], wrist: [0.5, 0.154, 0.412], hand: [0.763, 0.154, 0.412]}
  vectors: {up: [0, 0, 1], across: [0, 1, 0], out: [1, 0, 0], bend_axis: [0, 1, 0], hand_axis: [1, 0, 0]}
  ground: [base, up]
  bodies:
    column: {points: [base, head], vectors: [up, across], mass: 9, inertia: [0.28, 0.26, 0.07]}
    sleeve: {points: [head], vectors: [across, out], mass: 5, inertia: [0.02, 0.1, 0.1]}
    boom: {points: [wrist], vectors: [out], mass: 4, centre: [-0.1, 0.154, 0.412], inertia: [0.006, 0.6, 0.6]}
    yoke: {points: [wrist], vectors: [out, bend_axis], mass: 1, inertia: [0.002, 0.001, 0.001]}
    knuckle: {points: [wrist], vectors: [bend_axis, hand_axis], mass: 0.6, inertia: [0.0004, 0.003, 0.003]}
    gripper: {points: [wrist, hand], vectors: [hand_axis], mass: 0.5, inertia: [0.0003, 0.013, 0.013]}
  joints:
    waist: {type: revolute, bodies: [ground, column], point: base, axis: up}
    shoulder: {type: revolute, bodies: [column, sleeve], point: head, axis: across}
    reach: {type: prismatic, bodies: [sleeve, boom], point: [head, wrist], axis: out}
    roll: {type: revolute, bodies: [boom, yoke], point: wrist, axis: out}
    bend: {type: revolute, bodies: [yoke, knuckle], point: wrist, axis: bend_axis}
    swivel: {type: revolute, bodies: [knuckle, gripper], point: wrist, axis: hand_axis}
initial:
  position: {bend: 0.5}
limits:
  stroke: {joint: reach, min: 0.2, max: 1.1}
