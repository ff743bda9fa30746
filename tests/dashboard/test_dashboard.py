"""The dashboard: its layout, and the real thing in a terminal."""

import io
import shlex
import subprocess
from contextlib import closing

import pytest
import soundfile
from rich.cells import cell_len
from rich.console import Console

from replay.bundled import FOLDER
from robot_listen import subscribe
from robot_listen.dashboard.compass import Compass, Needle
from robot_listen.dashboard.lines import Lines
from robot_listen.dashboard.screen import draw
from robot_listen.dashboard.state import DashboardState
from robot_listen.events import Attended, Bearing, Final, Health, Partial, Scope, Stamper, Wake
from robot_listen.transport.publisher import Publisher
from robot_listen.transport.sockets import Server
from tests.support.running import COMMAND, free_addresses, need, until

STAMPER = Stamper("robot")


def render(renderable, width, height):
    console = Console(width=width, height=height, file=io.StringIO())
    lines = console.render_lines(renderable, console.options.update(height=height))
    return ["".join(segment.text for segment in line) for line in lines]


def located(kind, number, azimuth_deg, **fields):
    heard = {"utterance": number, "talker": number, "azimuth_deg": azimuth_deg, "azimuth_confidence": 0.9}
    return kind(**STAMPER.envelope(kind, 1), **heard, **fields)


def final(number, azimuth_deg, text):
    ended = {"start": 0, "end": 1, "reason": "pause", "evidence": 1, "time": 5.0, "sent": 5.62}
    return located(Final, number, azimuth_deg, **ended, text=text, text_confidence=None, status="ok")


def busy_scene():
    scene, levels = DashboardState(), [-31, -40, -160, -3]
    health = {"state": "degraded", "problems": ["Channel 2 is dead."], "lag_s": 0}
    for event in (
        Health(**STAMPER.envelope(Health, 1), **health, dropped={}, last_seq={}),
        Scope(**STAMPER.envelope(Scope, 1), directions=[0.5] * 72, levels_db=levels, speech_probability=1),
        final(1, 359.8, "[red]Stop\x1b[2J"),
        located(Bearing, 2, 90),
        located(Bearing, 3, 225),
        Partial(**STAMPER.envelope(Partial, 1), utterance=2, text="come here", stable="come"),
        Partial(**STAMPER.envelope(Partial, 1), utterance=3, text="follow", stable=""),
    ):
        scene.add(event)
    return scene


@pytest.mark.parametrize(
    ("azimuth_deg", "down", "right"), [(0, -1, 0), (90, 0, -1), (180, 1, 0), (315, -1, 1)]
)
def test_the_front_is_up_and_the_left_is_on_the_left(azimuth_deg, down, right):
    lobe = [float(step * 5 == azimuth_deg) for step in range(72)]
    empty = render(Compass([], []), 60, 26)
    for compass in (Compass([], [Needle(azimuth_deg, "red", True)]), Compass(lobe, [])):
        lines = render(compass, 60, 26)
        drawn = [(y, x) for y in range(26) for x in range(60) if lines[y][x] != empty[y][x]]
        y, x = (sum(axis) / len(drawn) for axis in zip(*drawn, strict=True))
        assert (round((y - 12.5) / 6), round((x - 29.5) / 12)) == (down, right)


@pytest.mark.parametrize("size", [(80, 24), (200, 55)])
def test_the_screen_shows_each_talker_and_the_health(size):
    screen = "\n".join(render(draw(busy_scene(), "", *size), *size))
    texts = ["0°  [red]Stop [2J", "90°  come here …", "225°  follow …", "0.62 s", "-31 dB", "SPEECH"]
    for text in [*texts, "DEGRADED", "Channel 2 is dead.", "front", "back", "left", "right"]:
        assert text in screen
    assert screen.count("225°") == 2  # on the compass too
    assert "\x1b" not in screen


@pytest.mark.parametrize("size", [(1, 1), (12, 5), (40, 60), (300, 8)])
def test_any_size_can_be_drawn(size):
    assert [len(line) for line in render(draw(busy_scene(), "", *size), *size)] == [size[0]] * size[1]


def test_wide_characters_are_all_shown_and_keep_the_frame_straight():
    known, said, problem = DashboardState(), "请给我一杯水" * 8, health("degraded")
    problem.problems = ["录音" * 25 + "完"]
    for event in (final(1, 90, said), problem):
        known.add(event)
    lines = render(draw(known, "", 80, 24), 80, 24)
    assert [cell_len(line) for line in lines] == [80] * 24
    assert "".join(letter for letter in "".join(lines) if letter in said) == said
    assert "完" in lines[-1]


def test_plain_lines_stay_plain():
    assert Lines().line(final(1, 90.2, "a\nb\x1b")) == "    0.0 s  talker 1   90 deg  a b "


def test_demo_and_watch_in_a_real_terminal(tmp_path):
    need("tmux")
    (address,) = free_addresses()

    def tmux(*arguments):
        command = ["tmux", "-u", "-S", "tmux", "-f", "/dev/null", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stdout

    def start(name, *arguments):
        command = f'LC_ALL=C.UTF-8 {shlex.join([*COMMAND, *arguments])}; echo "status $?"; sleep 300'
        tmux("new-session", "-d", "-s", name, "-x", "80", "-y", "24", f"trap : INT; {command}")

    def shows(name, *texts):
        screen = tmux("capture-pane", "-p", "-t", name)
        return all(text in screen for text in texts)

    def quits(name, *texts):
        tmux("send-keys", "-t", name, "C-c")
        until(lambda: shows(name, "library", "status 0", *texts))
        assert not shows(name, "front")

    try:
        start("watch", "watch", address)
        until(lambda: shows("watch", "WAITING", address))
        start("demo", "demo", "--publish", address, "--asr", "whisper-base.en")
        for name in ("demo", "watch"):
            until(lambda name=name: shows(name, "front", "mic 3", "library", "speech to text"))
        quits("demo")
        start("again", "demo", "--publish", address, "--asr", "none")
        until(lambda: shows("watch", "transcribed)"))
        assert not shows("watch", "restarted")
        quits("watch", "has restarted")  # what was logged behind the dashboard
    finally:
        tmux("kill-server")


def health(state="listening", **fields):
    usual = {"problems": [], "lag_s": 0, "dropped": {}, "last_seq": {}}
    return Health(**STAMPER.envelope(Health, 1), state=state, **usual, **fields)


@pytest.mark.parametrize(
    ("event", "on_screen", "line"),
    [
        (health(muted_s=2.2), "MUTED 3 s", "listening (muted while the robot speaks)"),
        (
            health(ignored_sectors_deg=((350, 10),)),
            "Ignoring 350 to 10°",
            "listening (ignoring 350 to 10 deg)",
        ),
        (health("starting", preparing="Preparing x", fetched_mb=12), "x: 12 MB", "starting (Preparing x)"),
        (health("asleep"), "ASLEEP", "asleep"),
    ],
)
def test_what_limits_hearing_is_shown(event, on_screen, line):
    known = DashboardState()
    known.add(event)
    assert on_screen in "".join(render(draw(known, "", 80, 24), 80, 24))
    assert Lines().line(event) == line


def test_an_ignored_sector_is_marked_on_the_rim():
    empty, marked = (render(Compass([], [], sectors), 60, 26) for sectors in ((), ((70, 110),)))
    drawn = [(y, x) for y in range(26) for x in range(60) if marked[y][x] != empty[y][x]]
    assert len(drawn) > 10
    assert all(7 < y < 18 and x < 12 for y, x in drawn)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_watch_ends_quietly_when_its_reader_leaves(options):
    (address,), pipe = free_addresses(), subprocess.PIPE
    with (
        closing(Server(None)) as server,
        subprocess.Popen([*COMMAND, "watch", address, *options], stdout=pipe, stderr=pipe) as process,
    ):
        sender = Publisher(server, address)
        process.stdout.close()
        try:
            until(lambda: sender.show(final(1, 0, "Stop")) or process.poll() is not None, 60)
        finally:
            process.kill()
        assert b"Error" not in process.stderr.read()


def test_the_screen_shows_the_call_the_names_and_who_is_attended_to():
    known, call, aside = DashboardState(), final(1, 90, "Jarvis"), final(2, 200, "Nice day")
    call.person, call.addressed, aside.voice, aside.addressed = "Ada\x1b", True, 4, False
    wake = located(Wake, 1, 90, word="Jarvis")
    for event in (located(Bearing, 1, 90), wake, call, aside, health(attended=Attended(1, "Ada\x1b", 90))):
        known.add(event)
    screen = "\n".join(render(draw(known, "", 100, 24), 100, 24))
    assert all(text in screen for text in ("WITH Ada", "CALL  Ada : Jarvis", "voice 4: Nice day"))
    assert "\x1b" not in screen
    assert Lines().line(wake).endswith("called from 90 deg: Jarvis")
    assert Lines().line(aside).endswith("voice 4:  Nice day  (not to the robot)")


def test_the_demo_can_go_on_until_it_is_stopped():
    (address,), length_s = free_addresses(), soundfile.info(FOLDER / "demo.flac").duration
    command = [*COMMAND, "demo", "--loop", "--asr", "none", "--publish", address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as demo, subscribe(address, "final") as finals:
        try:
            until(lambda: (heard := finals.receive(1)) and heard.start > length_s, 180)
        finally:
            demo.terminate()
    assert demo.returncode == 0
