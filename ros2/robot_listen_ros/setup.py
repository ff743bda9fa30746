from setuptools import setup

NAME = "robot_listen_ros"

setup(
    name=NAME,
    version="0.1.0",
    description="Bridges a robot-listen service to ROS 2 topics.",
    license="MIT",
    packages=[NAME],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
    ],
    install_requires=["pyzmq"],
    entry_points={"console_scripts": [f"bridge = {NAME}.__main__:main"]},
)
