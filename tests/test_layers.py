"""Imports run one way: the command line, then the bench side, then what runs on the robot."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# A module may import from its own layer and those after it.
LAYERS = [
    ("robot_listen.__main__", "robot_listen.__init__", "robot_listen.cli"),
    ("replay",),
    ("robot_listen.service", "robot_listen.dashboard"),
    ("robot_listen.recording", "robot_listen.transport"),
    ("robot_listen.capture",),
    ("robot_listen.config",),
    ("robot_listen.listener", "robot_listen.utterances", "robot_listen.warm_up"),
    ("robot_listen.attention",),
    ("robot_listen.recognition", "robot_listen.decoding"),  # Backends score the hints.
    ("robot_listen.calibration",),
    ("robot_listen.enhancement",),
    ("robot_listen.vad",),
    ("robot_listen.frontend",),  # the mask and the direction scan feed each other
    ("robot_listen.localisation",),
    ("robot_listen.dsp",),
    ("robot_listen",),
]
PIPELINE = 6  # the first of the listener's layers
NOT_IN_THE_PIPELINE = {"threading", "time", "socket", "zmq", "sounddevice", "soundfile"}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for package in ("robot_listen", "replay")
    for path in (ROOT / package).rglob("*.py")
}


def layer(name):
    return next(
        (n for n, homes in enumerate(LAYERS) if f"{name}.".startswith(tuple(f"{h}." for h in homes))), None
    )


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    pairs = [
        (module, name)
        for module, path in MODULES.items()
        for name in imports(path)
        if layer(name) is not None
    ]
    assert len(pairs) > 100
    assert [(module, name) for module, name in pairs if layer(name) < layer(module)] == []


@pytest.mark.parametrize("home", [*LAYERS[PIPELINE], *(home for (home,) in LAYERS[PIPELINE + 3 : -1])])
def test_the_pipeline_holds_no_thread_clock_or_socket(home):
    used = {
        name.split(".")[0]
        for module, path in MODULES.items()
        if module.startswith(home)
        for name in imports(path)
    }
    assert used
    assert not used & NOT_IN_THE_PIPELINE
