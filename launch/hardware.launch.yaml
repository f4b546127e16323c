# MPC on a board. The rig's limits and calibration drive the actuators, so give your own with rig:=FILE.
launch:
  - arg: {name: rig, default: lab_string, description: A rig file or a shipped example}
  - arg: {name: duration, default: "5", description: Seconds of control}
  - arg: {name: port, description: The serial port of the board}
  - executable:
      name: controller
      cmd: dmctrl run $(var rig) --port $(var port) --duration $(var duration) --controller mpc
      output: screen
