# MPC on a board. The rig's limits and calibration drive the actuators, so no example stands in for it.
launch:
  - arg: {name: rig, description: The rig file of what is wired to the board}
  - arg: {name: duration, default: "5", description: Seconds of control}
  - arg: {name: port, description: The serial port of the board}
  - executable:
      name: controller
      cmd: dmctrl run $(var rig) --port $(var port) --duration $(var duration) --controller mpc
      output: screen
