# Three identical limbs that leave a platform only its three translations.
# Each has a slide, three parallel pins, and a fourth pin across those. A motor is on each slide.
#   dmctrl check three_limbs --plot workspace.png
# To drive each limb's first pin instead, add
#   --set actuators.x.joint=swing_x --set actuators.y.joint=swing_y --set actuators.z.joint=swing_z
format: 1
model:
  type: multibody
  step: 2e-3
  platform: centre
  points:
    O: [0, 0, 0]
    centre: [0.3, 0.3, 0.3]
    S_x: [0.3, 0, 0]
    E_x: [0.3, 0.3, 0]
    B_x: [0.3, 0.25, 0.3]
    S_y: [0, 0.3, 0]
    E_y: [0, 0.3, 0.3]
    B_y: [0.3, 0.3, 0.25]
    S_z: [0, 0, 0.3]
    E_z: [0.3, 0, 0.3]
    B_z: [0.25, 0.3, 0.3]
  vectors: {ex: [1, 0, 0], ey: [0, 1, 0], ez: [0, 0, 1], px: [1, 0, 0], py: [0, 1, 0], pz: [0, 0, 1]}
  ground: [O, ex, ey, ez]
  bodies:
    slider_x: {points: [S_x], vectors: [ex], mass: 0.5}
    upper_x: {points: [S_x, E_x], vectors: [ex], mass: 0.2}
    lower_x: {points: [E_x, B_x], vectors: [ex], mass: 0.2}
    knuckle_x: {points: [B_x], vectors: [ex, py], mass: 0.05}
    slider_y: {points: [S_y], vectors: [ey], mass: 0.5}
    upper_y: {points: [S_y, E_y], vectors: [ey], mass: 0.2}
    lower_y: {points: [E_y, B_y], vectors: [ey], mass: 0.2}
    knuckle_y: {points: [B_y], vectors: [ey, pz], mass: 0.05}
    slider_z: {points: [S_z], vectors: [ez], mass: 0.5}
    upper_z: {points: [S_z, E_z], vectors: [ez], mass: 0.2}
    lower_z: {points: [E_z, B_z], vectors: [ez], mass: 0.2}
    knuckle_z: {points: [B_z], vectors: [ez, px], mass: 0.05}
    plate: {points: [centre, B_x, B_y, B_z], vectors: [px, py, pz], mass: 1, inertia: [2e-3, 2e-3, 2e-3]}
  joints:
    slide_x: {type: prismatic, bodies: [ground, slider_x], point: [O, S_x], axis: ex, damping: 2}
    swing_x: {type: revolute, bodies: [slider_x, upper_x], point: S_x, axis: ex}
    slide_y: {type: prismatic, bodies: [ground, slider_y], point: [O, S_y], axis: ey, damping: 2}
    swing_y: {type: revolute, bodies: [slider_y, upper_y], point: S_y, axis: ey}
    slide_z: {type: prismatic, bodies: [ground, slider_z], point: [O, S_z], axis: ez, damping: 2}
    swing_z: {type: revolute, bodies: [slider_z, upper_z], point: S_z, axis: ez}
actuators:
  x: {joint: slide_x, limit: 50}
  y: {joint: slide_y, limit: 50}
  z: {joint: slide_z, limit: 50}
sensors:
  x: {joint: slide_x, kind: encoder, counts: 100000}
  y: {joint: slide_y, kind: encoder, counts: 100000}
  z: {joint: slide_z, kind: encoder, counts: 100000}
limits:
  rail_x: {joint: slide_x, min: 0.1, max: 0.4}
  rail_y: {joint: slide_y, min: 0.1, max: 0.4}
  rail_z: {joint: slide_z, min: 0.1, max: 0.4}
control: {type: pid, kp: 2000, kd: 100}
