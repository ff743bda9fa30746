"""The parts of the bridge that need no rclpy."""

import ast
import math
import sys
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest
import zmq
from scipy.spatial.transform import Rotation

from robot_listen.control import Speaking, Vocabulary
from robot_listen.settings import MAX_PHRASE_CHARACTERS, MAX_PHRASES
from robot_listen.transport.control_socket import ControlSocket
from robot_listen.transport.sockets import Server
from robot_listen_ros.controls import Controls
from robot_listen_ros.sockets import connect
from robot_listen_ros.status import ListenerStatus
from robot_listen_ros.yaw import YawSum, yaw_of
from tests.support.ros import PACKAGE
from tests.support.running import free_addresses, off_by, until
from tests.test_layers import imports


def test_it_needs_only_python_3_10_and_what_its_manifest_lists():
    used = set()
    for path in (PACKAGE / "robot_listen_ros").glob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 10))
        used |= {name.split(".")[0] for name in imports(path)}
    listed = {tag.text for tag in ElementTree.parse(PACKAGE / "package.xml").iter("exec_depend")}
    assert used - sys.stdlib_module_names - {"robot_listen_ros"} == {
        n.removeprefix("python3-") for n in listed
    }


def test_yaw_is_that_of_any_tilted_or_unnormalised_quaternion():
    for yaw, pitch, roll in np.random.default_rng(0).uniform((-3, -1, -3), (3, 1, 3), (200, 3)):
        assert yaw_of(*2 * Rotation.from_euler("ZYX", (yaw, pitch, roll)).as_quat()) == pytest.approx(yaw)
    assert math.isnan(yaw_of(0, 0, 0, 0))


def test_a_slow_base_and_a_fast_head_add_up_at_a_bounded_rate():
    total, taken = YawSum(["base", "head"]), []
    for tick in range(3000):
        now = tick / 1000
        if tick % 100 == 0:
            total.add("base", now, math.remainder(2 * now, math.tau), now)
        total.add("head", now, -0.5 * now, now)
        taken += filter(None, [total.take(now)])
    assert 140 <= len(taken) <= 151
    assert max(off_by(yaw_deg, math.degrees(1.5 * at)) for at, yaw_deg in taken if at > 0.1) < 0.01


def test_a_missing_source_gives_no_yaw_and_one_that_stops_holds():
    total = YawSum(["base", "head"])
    total.add("base", 0, 0.0, 0)
    total.add("base", 0.1, 1.0, 0.1)
    total.add("head", 0.1, math.nan, 0.1)
    assert (total.take(0.1), total.stale(0.1)) == (None, ["head"])
    total.add("head", 5, 1.0, 5)
    assert (total.take(5), total.stale(5)) == ((5, math.degrees(2)), ["base"])
    assert total.take(6) is None


def test_lost_finals_are_counted_once_and_only_since_the_bridge_began():
    status = ListenerStatus()
    for kind, run, seq in [
        ("h", "a", 7),
        ("f", "a", 8),
        ("f", "a", 10),
        ("h", "a", 12),
        ("h", "a", 12),
        ("f", "b", 2),
    ]:
        event = (
            {"type": "final", "seq": seq} if kind == "f" else {"type": "health", "last_seq": {"final": seq}}
        )
        status.observe(event | {"run": run}, 0)
    assert (status.missed_finals, status.restarts) == (4, 1)


def test_a_restarted_listener_gets_the_last_request_that_was_not_refused():
    (address,), obeyed = free_addresses(), []
    with closing(Server(None)) as server, closing(Controls(connect(zmq.DEALER, address, ""))) as controls:
        inlet = ControlSocket(server, address)

        def exchange(run, now):
            controls.update(run, now)
            inlet.serve(obeyed.append)

        controls.submit({"type": "speaking", "seconds": 550}, 0.0)
        until(lambda: exchange("first", 0.0) or obeyed)
        controls.submit({"type": "speaking", "seconds": 1000}, 1.0)
        until(lambda: exchange("first", 1.0) or controls.refused)
        assert "refused `speaking`" in controls.problems(1.0)["speaking"]
        until(lambda: exchange("second", 500.0) or len(obeyed) > 1)
    assert obeyed == [Speaking(550), Speaking(50)]


def test_the_longest_vocabulary_passes_and_one_that_would_break_the_link_does_not():
    (address,), obeyed, phrases = free_addresses(), [], ("x" * MAX_PHRASE_CHARACTERS,) * MAX_PHRASES
    with closing(Server(None)) as server, closing(Controls(connect(zmq.DEALER, address, ""))) as controls:
        inlet = ControlSocket(server, address)
        controls.submit({"type": "vocabulary", "phrases": phrases}, 0.0)
        controls.submit({"type": "vocabulary", "phrases": phrases * 3}, 1.0)
        assert controls.refused == 1
        until(lambda: controls.update("run", 1.0) or inlet.serve(obeyed.append) or obeyed)
    assert obeyed == [Vocabulary(phrases)]
