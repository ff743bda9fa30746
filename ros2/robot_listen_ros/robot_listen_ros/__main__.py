"""`ros2 run robot_listen_ros bridge`, or `python -m robot_listen_ros`."""

import sys
from contextlib import closing

import rclpy
from rclpy.exceptions import InvalidParameterTypeException

from robot_listen_ros.bridge import Bridge
from robot_listen_ros.sockets import SetupError


def main() -> None:
    rclpy.init()
    try:
        node = rclpy.create_node("robot_listen")
        with closing(Bridge(node)):
            rclpy.spin(node)
    except (SetupError, InvalidParameterTypeException) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        pass
    except Exception:
        if rclpy.ok():  # else a signal has shut ROS down, and whichever call came next has failed
            raise
    finally:
        rclpy.try_shutdown()


if __name__ == "__main__":
    main()
