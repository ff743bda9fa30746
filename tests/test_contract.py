"""What holds for any stream: the order and form of events, and that nothing compiles on the way."""

import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen import Array, Listener, Settings, load_array
from robot_listen.control import Attend, Ignore, Speaking, Yaw
from robot_listen.events import decode, encode
from robot_listen.recognition.protocol import Transcript
from robot_listen.settings import VadSettings
from tests.support.listening import mixed, of
from tests.support.scenes import free_field, speech


class Cleaning:
    """Stands in for a recogniser where only the audio that reaches it matters."""

    def transcribe(self, samples):
        assert len(samples)
        assert np.isfinite(samples).all()
        return Transcript("words", 1.0)


VOICES = mixed(free_field(speech(9)[0], 20, lead_s=0), free_field(speech(8)[0], 160, lead_s=3))
DAMAGE = [1, 1, 1, 1e-4, 50, 0, np.nan, np.inf, [1, 0, 1, 1], [1, 0, 0, 0]]
ACTIONS = st.one_of(
    st.tuples(st.integers(0, 100_000), st.integers(0, 60_000), st.sampled_from(DAMAGE)),
    st.tuples(st.integers(0, 100_000), st.integers(15_000, 60_000), st.just(1)),
    st.integers(0, 50_000),
    st.builds(Yaw, st.floats(-720, 720), st.none() | st.floats(-5, 30)),
    st.builds(Speaking, st.floats(0, 1)),
    st.builds(
        Attend, azimuth_deg=st.none() | st.sampled_from([20, 160]), seconds=st.none() | st.floats(0, 3)
    ),
    st.builds(Ignore, st.just(((0, 40),)), st.sampled_from(["robot", "world"]), st.floats(0, 2)),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(ACTIONS, min_size=3, max_size=10), st.booleans(), st.booleans())
@pytest.mark.filterwarnings("error")
def test_the_event_contract_holds_for_any_stream(actions, loopback, doze):
    array = Array(positions=load_array().positions, loopback=4) if loopback else load_array()
    listener = Listener(array, Cleaning(), settings=Settings(vad=VadSettings(max_length_s=2, doze=doze)))
    listener.scope, events = True, []
    for action in actions:
        if isinstance(action, tuple):
            start, length, gain = action
            with np.errstate(invalid="ignore"):
                block = VOICES[start : start + length] * gain
                block = np.c_[block, block[::-1, :1] * (start % 2)] if loopback else block
            events += listener.feed(block)
        elif isinstance(action, int):
            events += listener.skip(action)
        else:
            listener.control(action)
    events += listener.finish()
    listener.best_guess()

    assert [decode(encode(event)) for event in events] == events  # no NaN would survive this
    assert all(earlier.at <= later.at for earlier, later in pairwise(events))
    for kind, count in Counter(event.type for event in events).items():
        assert [event.seq for event in of(kind, events)] == list(range(1, count + 1))
    for number in {event.utterance for event in events if event.type != "scope"}:
        own = [event for event in events if getattr(event, "utterance", None) == number]
        assert [e.type for e in own if e.type not in ("bearing", "partial")] == [
            "speech_start",
            "speech_end",
            "final",
        ]
        assert (own[0].type, own[-1].type) == ("speech_start", "final")
        assert 0 <= own[0].start == own[-1].start <= own[-1].end <= own[-1].at <= listener.seconds + 1e-3
        assert all(
            0 <= e.azimuth_deg < 360 and 0 <= e.azimuth_confidence <= 1 for e in own if e.type != "partial"
        )


NO_LATE_COMPILE = """
import sys, numba.extending
from robot_listen import Array, Listener, load_array
from robot_listen.control import Yaw
from tests.test_contract import VOICES, Cleaning, np

def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("robot_listen")]
    kernels = [v for m in modules for v in vars(m).values() if numba.extending.is_jitted(v)]
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

listener = Listener(Array(positions=load_array().positions, loopback=4), Cleaning())
before, audio = compiled(), np.c_[VOICES, np.zeros(len(VOICES))]
events = listener.feed(audio)
listener.control(Yaw(0)), listener.control(Yaw(90, listener.seconds + 1))
events += listener.feed(audio * [1, 0, 1, 1, 1]) + listener.feed(0 * audio[:20000])
events += listener.feed(audio + audio[::-1, :1])
assert len({event.talker for event in events if event.type == "final"}) > 1
assert before and compiled() == before, compiled() - before
"""


def test_nothing_compiles_once_audio_flows():
    result = subprocess.run([sys.executable, "-c", NO_LATE_COMPILE], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
