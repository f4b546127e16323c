# MPC against the firmware in simavr. The long watchdog suits a busy computer.
launch:
  - arg: {name: rig, default: paper_sim2, description: A rig file or a shipped example}
  - arg: {name: duration, default: "5", description: Seconds of control}
  - let: {name: port, value: "$(env DMCTRL_LAUNCH_DIR .)/port"}
  - executable:
      name: sim
      cmd: dmctrl sim $(var rig) --link $(var port) --board avr --set link.watchdog=2
      output: screen
  - executable:
      name: controller
      cmd: dmctrl run $(var rig) --port $(var port) --duration $(var duration) --controller mpc --set link.watchdog=2
      output: screen
