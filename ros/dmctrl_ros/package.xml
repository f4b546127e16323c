<?xml version="1.0"?>
<package format="3">
  <name>dmctrl_ros</name>
  <version>0.1.0</version>
  <description>The lifecycle node of dmctrl. Install dmctrl itself with pip, into the Python that builds this.</description>
  <!-- The format demands an address; this one is reserved, and reaches nobody. -->
  <maintainer email="nobody@example.invalid">The dmctrl project</maintainer>
  <license>Unspecified</license>

  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
