"""The dashboard's rejections, times and scrolling."""

import shlex
import subprocess
from contextlib import closing

from robot_listen.dashboard.lines import Lines
from robot_listen.dashboard.screen import draw
from robot_listen.dashboard.state import HISTORY, DashboardState
from robot_listen.events import Rejection
from robot_listen.transport.publisher import Publisher
from robot_listen.transport.sockets import Server
from tests.dashboard.test_dashboard import final, health, render
from tests.support.running import COMMAND, free_addresses, need, until


def test_rejection_is_shown_with_times_and_confidence():
    state, accepted, rejected = DashboardState(), final(1, 10, "hello"), final(2, 90, "")
    accepted.text_confidence = 0.91
    rejected.status, rejected.rejection = "no_speech", Rejection("low_confidence", "[red]stop\x1b", 0.31)
    rejected.start, rejected.end = 12.34, 12.9
    state.add(accepted)
    state.add(rejected)
    screen = "\n".join(render(draw(state, "", 200, 24), 200, 24))
    assert "hello  0.0-1.0s 91%" in screen
    assert '(no speech) low confidence: "[red]stop "  12.3-12.9s 31%' in screen
    assert Lines().line(rejected).endswith('(no speech) low confidence: "[red]stop "')


def test_scroll_position_survives_new_and_evicted_utterances():
    state = DashboardState()
    state.scroll(-1)
    for number in range(1, HISTORY + 20):
        state.add(final(number, 0, "text"))
        if number == 10:
            state.scroll(-3)
        expected = number if number < 10 else max(7, number - HISTORY + 1)
        assert state.list_visible()[-1].heard.utterance == expected
    state.scroll(HISTORY)
    assert len(state.list_visible()) == HISTORY


def test_keys_scroll_in_a_real_terminal_which_is_then_restored(tmp_path):
    need("tmux")
    (address,) = free_addresses()

    def run_tmux(*arguments):
        command = ["tmux", "-u", "-S", "tmux", "-f", "/dev/null", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stdout

    def is_shown(text):
        return text in run_tmux("capture-pane", "-p")

    watch = f"LC_ALL=C.UTF-8 {shlex.join([*COMMAND, 'watch', address])} </dev/null"
    script = f"trap : INT; stty -g >before; {watch}; stty -g >after; echo finished; sleep 300"
    with closing(Server(None)) as server:
        publisher = Publisher(server, address)
        try:
            run_tmux("new-session", "-d", "-x", "100", "-y", "24", script)
            until(lambda: publisher.show(health()) or is_shown("LISTENING"))
            for number in range(1, 41):
                publisher.show(final(number, 90, f"line{number:02}"))
            until(lambda: is_shown("line40"))
            for key, text in (
                ("Up", "(1 newer"),
                ("PPage", "(6 newer"),
                ("Home", "line01"),
                ("End", "line40"),
            ):
                assert not is_shown(text)
                run_tmux("send-keys", key)
                until(lambda text=text: is_shown(text))
            run_tmux("send-keys", "C-c")
            until(lambda: is_shown("finished"))
        finally:
            run_tmux("kill-server")
    assert (tmp_path / "after").read_text() == (tmp_path / "before").read_text() != ""
