"""Direction of arrival (DoA): GCC-PHAT, the bearing tracker and the robot's yaw."""
