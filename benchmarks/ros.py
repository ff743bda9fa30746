"""
Times the ROS bridge beside a plain ZeroMQ subscriber, and counts the finals that it loses.
A script stands in for the listener. The robot's node also draws markers, and sends its neck's angle at 50 Hz.

    ROS_PYTHON=PYTHON_WITH_RCLPY tests/ros/isolated python -m benchmarks.ros
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from benchmarks.bench import show
from robot_listen import subscribe
from tests.support.ros import PUBLISH, ScriptedListener, bridge_command, robot_node, ros_process, why_not
from tests.support.running import until

STEP_S, FINAL_EVERY = 0.1, 5
LETTERS = (30, 10_000)


def plain_delays():
    """Seconds from sending to receiving, by kind, until the events stop."""
    delays = {}
    with subscribe(PUBLISH, ["bearing", "final", "speech_end"]) as events:
        while event := events.receive(5 if delays else 60):
            kind = len(event.text) if event.type == "final" else "bearing"
            delays.setdefault(kind, []).append(time.time() - event.sent)
    return delays


def queued_s(process):
    """How long its threads have waited for a core, which on a busy machine is most of any delay."""
    stats = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[1]) for path in stats) / 1e9


def speak(listener, minutes):
    sent = []
    for step in range(round(60 * minutes / STEP_S)):
        if step % FINAL_EVERY:
            sent.append(listener.bearing(step % 360))
        else:
            sent.append(listener.final(str(step).ljust(LETTERS[step // FINAL_EVERY % 2], "a")))
        time.sleep(STEP_S)
    return sent


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    if reason := why_not():
        sys.exit(reason)
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as apart,
        ScriptedListener() as listener,
        robot_node("--head") as robot,
        ros_process(bridge_command(head_joint="neck", event_types="[final]")) as bridge,
    ):
        robot.wait_for_bridge("joint_states")
        direct = apart.submit(plain_delays)
        until(lambda: "speech_end" in listener.wants)  # which only the plain subscriber asks for
        process = psutil.Process(bridge.pid)
        before = np.array([sum(process.cpu_times()[:2]), queued_s(process)])
        sent = speak(listener, minutes)
        cpu, queued = ([sum(process.cpu_times()[:2]), queued_s(process)] - before) / (60 * minutes)
        plain, resident_mb = direct.result(), process.memory_info().rss / 1e6
    arrived = dict(zip((text["data"] for text in robot.heard["text"]), robot.times["text"], strict=True))
    finals = [event for event in sent if event["type"] == "final"]
    lost = sum(final["text"] not in arrived for final in finals)
    print(
        f"Finals lost: {lost} of {len(finals)}. Directions: {len(robot.times['direction'])} of {len(sent)}."
    )
    print(f"The bridge took {resident_mb:.0f} MB and {cpu:.1%} of a core, and queued for one {queued:.0%}.")
    if lost or len(robot.times["direction"]) != len(sent):
        sys.exit(1)
    pointed = zip(sent, robot.times["direction"], strict=True)
    bridged = {"bearing": [at - event["sent"] for event, at in pointed if event["type"] == "bearing"]}
    for size in LETTERS:
        bridged[size] = [arrived[f["text"]] - f["sent"] for f in finals if len(f["text"]) == size]
    rows = [
        [
            "direction" if kind == "bearing" else f"text, {kind} letters",
            *(1000 * np.percentile(side[kind], share) for side in (bridged, plain) for share in (50, 99)),
        ]
        for kind in bridged
    ]
    show("From the listener to another process, ms", ["", "ROS", "99%", "ZeroMQ", "99%"], rows)


if __name__ == "__main__":
    main()
