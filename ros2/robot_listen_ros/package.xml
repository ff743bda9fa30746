<?xml version="1.0"?>
<package format="3">
  <name>robot_listen_ros</name>
  <version>0.1.0</version>
  <description>Bridges a robot-listen service to ROS 2 topics.</description>
  <!-- The format demands a maintainer with an address. The project has none, so this one is reserved. -->
  <maintainer email="robot-listen@example.invalid">robot-listen</maintainer>
  <license>MIT</license>

  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-zmq</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
