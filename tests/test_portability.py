"""The commands that need no robot run without what only Linux or Unix has."""

import subprocess
import sys

import pytest

from replay.bundled import FOLDER
from tests.support.manual import ROOT
from tests.support.running import need
from tests.support.virtual_card import VirtualCard

# The libraries have their own code for each system, so only this project's imports are restricted.
AS_ON_WINDOWS = """
import builtins, ctypes, os, signal, socket, sys, types

MODULES = {"fcntl", "termios", "tty", "pty", "resource", "pwd", "grp"}
NAMES = {
    "os": {"sysconf", "sched_getaffinity", "getuid", "geteuid", "fork", "killpg", "setsid", "nice", "uname",
           "fchmod", "chown", "mkfifo", "pipe2", "statvfs", "set_blocking", "eventfd", "fdatasync",
           "O_NONBLOCK", "O_NOFOLLOW", "O_DIRECTORY", "O_CLOEXEC"},
    "signal": {"SIGPIPE", "SIGHUP", "SIGKILL", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGWINCH", "SIGCHLD",
               "alarm", "pthread_sigmask", "setitimer"},
    "socket": {"AF_UNIX"},
    "select": {"poll", "epoll"},
    "sys": set(),
    "ctypes": set(),
}
real_import = builtins.__import__

def no_own_library(name, *rest, **options):
    if name is None:
        raise TypeError("argument of type 'NoneType' is not iterable")
    raise OSError(f"Could not find module {name}")

class Without(types.ModuleType):
    def __getattr__(self, name):
        if name in NAMES[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        changed = {"sys.platform": "win32", "ctypes.CDLL": no_own_library}
        return changed.get(f"{self.__name__}.{name}") or getattr(real_import(self.__name__), name)

def restricted(name, scope=None, *rest, **options):
    if (scope or {}).get("__name__", "").partition(".")[0] in ("robot_listen", "replay"):
        if name in MODULES:
            raise ModuleNotFoundError(f"No module named {name!r}")
        if name in NAMES:
            return Without(name)
    return real_import(name, scope, *rest, **options)

builtins.__import__ = restricted
from robot_listen.cli import main
main()
"""
SAMPLE = FOLDER / "sample"


def run(*arguments, env=None):
    command = [sys.executable, "-c", AS_ON_WINDOWS, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=200)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.mark.usefixtures("recogniser")
def test_replay_and_score(tmp_path):
    solution, clip = tmp_path / "solution.tsv", SAMPLE / "audio/test/test_000000.flac"
    outputs = "--out", solution, "--events", tmp_path / "events.jsonl", "--enhanced", tmp_path / "clean"
    assert run("replay", clip, "--asr", "whisper-base.en", "--no-partials", *outputs).returncode == 0
    assert "water" in solution.read_text()
    assert "Score" in run("score", SAMPLE / "val.tsv", solution, "--report", tmp_path / "report.html").stdout


def test_doctor():
    need("pulseaudio")
    with VirtualCard() as card:
        done = run("doctor", "--device", "pulse", "--asr", "none", env=card.env)
    assert (done.returncode, "channel 3" in done.stdout) == (0, True), done.stdout + done.stderr


def test_demo():
    done = run("demo", "--asr", "none")
    assert done.returncode == 0, done.stderr
    assert "talker 1" in done.stdout
