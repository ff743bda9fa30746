"""Bridges a robot-listen service to ROS 2. It runs on ROS's own Python, so it never imports robot_listen."""
