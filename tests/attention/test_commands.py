"""Intents, `expect` and stop words through a listener."""

import threading
from contextlib import closing

import msgspec
import numpy as np
import pytest

from robot_listen import Listener, ListenError, Settings, load_array
from robot_listen.capture.pieces import give
from robot_listen.config import Config
from robot_listen.control import Expect
from robot_listen.dashboard.lines import Lines
from robot_listen.grammar_file import GrammarFile
from robot_listen.recognition.plugin import adapt_recogniser
from robot_listen.recognition.protocol import Transcript
from robot_listen.recording.format import Recording, runs
from robot_listen.recording.recorder import Recorder
from robot_listen.service.lanes import Lanes
from robot_listen.service.worker import Worker
from robot_listen.units import RATE
from tests.support.listening import listen, of
from tests.support.running import until
from tests.support.scenes import free_field, speech

GRAMMAR = msgspec.convert(
    {
        "intents": {
            "turn": {"data": [{"sentences": ["turn {side}"]}]},
            "come": {"data": [{"sentences": ["come here"]}]},
            "fetch": {"data": [{"sentences": ["bring a glass of {drink} to the table"]}]},
        },
        "lists": {"side": {"values": ["left", "right"]}, "drink": {"values": ["wine", "juice"]}},
    },
    GrammarFile,
)
STOP, COME_HERE, TURN_LEFT, BRING_WATER = (speech(number)[0] for number in (10, 11, 13, 0))


class ScriptedRecogniser:
    def __init__(self, *texts):
        self._texts = iter(texts)

    def transcribe(self, samples):
        return Transcript(next(self._texts), 0.9)


def build_scene(*utterances, pause_s=2.0):
    return free_field(np.concatenate([np.pad(part, (0, round(pause_s * RATE))) for part in utterances]), 60)


def test_only_a_sentence_of_the_grammar_gets_an_intent(recogniser):
    events = listen(build_scene(TURN_LEFT, BRING_WATER), recogniser, settings=Settings(grammar=GRAMMAR))
    command, other = of("final", events)
    assert (command.intent, command.slots) == ("turn", {"side": "left"})
    assert 0.8 < command.intent_confidence <= 1
    assert "-> turn(side=left)" in Lines().line(command)
    assert (other.intent, other.slots, other.intent_confidence) == (None, None, None)
    assert "water" in other.text


def test_expect_fills_a_list(recogniser):
    messages = [(0, Expect(lists={"drink": ("water", "milk")}))]
    events = listen(
        build_scene(BRING_WATER), recogniser, settings=Settings(grammar=GRAMMAR), messages=messages
    )
    assert [final.slots for final in of("final", events)] == [{"drink": "water"}]


@pytest.mark.parametrize(
    ("messages", "texts", "expected"),
    [
        ([Expect(intents=("come",))], ["turn left"] * 3, [None, "turn", "turn"]),
        ([Expect(intents=("come",))], ["", "turn left", "turn left"], [None, None, "turn"]),
        ([Expect(intents=("come",), seconds=0.2)], ["turn left"] * 3, ["turn"] * 3),
        ([Expect(intents=("come",)), Expect()], ["turn left"] * 3, ["turn"] * 3),
    ],
)
def test_expect_holds_for_one_answer(messages, texts, expected):
    options = {"settings": Settings(grammar=GRAMMAR), "messages": [(0, message) for message in messages]}
    events = listen(build_scene(*[TURN_LEFT] * 3), ScriptedRecogniser(*texts), **options)
    assert [final.intent for final in of("final", events)] == expected


def test_expect_lengthens_the_pause():
    scene = build_scene(COME_HERE, TURN_LEFT, pause_s=1.4)
    assert len(of("final", listen(scene))) == 2
    assert len(of("final", listen(scene, messages=[(0, Expect(hangover_s=2.0))]))) == 1


@pytest.mark.parametrize(
    ("grammar", "message", "error_message"),
    [
        (None, Expect(intents=("come",)), "--grammar"),
        (GRAMMAR, Expect(intents=("go",)), "no intent 'go'"),
        (GRAMMAR, Expect(lists={"food": ("rice",)}), "no list 'food'"),
        (GRAMMAR, Expect(hangover_s=9), "hangover_s"),
    ],
)
def test_an_impossible_expect_is_refused(grammar, message, error_message):
    with pytest.raises(ListenError, match=error_message):
        Listener(settings=Settings(grammar=grammar)).control(message)


def test_a_stop_word_comes_within_the_sentence_and_takes_no_attention(recogniser):
    scene = build_scene(np.concatenate([COME_HERE, STOP, speech(1)[0]]))
    events = listen(scene, recogniser, settings=Settings(wake_words=("Jarvis",), stop_words=("stop",)))
    (stop_word,), final = of("stop_word", events), of("final", events)[-1]
    assert stop_word.word == "stop"
    assert stop_word.at < 1.0 + (len(COME_HERE) + len(STOP)) / RATE + 1.0 < final.end
    assert (of("wake", events), final.addressed) == ([], False)
    assert "STOP from" in Lines().line(stop_word)


def test_a_stop_word_does_not_wait_for_a_busy_recogniser(recogniser):
    released = threading.Event()

    class BlockedRecogniser:
        def transcribe(self, samples):
            released.wait(120)
            return Transcript("")

    main_worker = Worker(lambda: adapt_recogniser(BlockedRecogniser()), lambda: None, 180)
    with closing(main_worker), closing(Worker(lambda: recogniser, lambda: None, 180)) as spotting_worker:
        listener = Listener(
            settings=Settings(stop_words=("stop",)), runner=Lanes(main_worker, spotting_worker)
        )
        events = listener.feed(build_scene(COME_HERE, STOP))
        try:
            until(lambda: events.extend(listener.poll()) or of("stop_word", events))
            assert (listener.pending, of("final", events)) == (2, [])
        finally:
            released.set()


def test_a_recording_replays_with_its_grammar_and_its_expect(tmp_path):
    config = Config(array=load_array("ring16"), grammar=GRAMMAR)
    recorder = Recorder(tmp_path, config, "0123456789ab", 10**8)
    recorder.add(Expect(lists={"side": ("round",)}))
    recorder.add(build_scene(TURN_LEFT))
    recorder.close()
    recording = Recording(*runs(tmp_path))
    listener = Listener("ring16", ScriptedRecogniser("Turn round."), settings=recording.config)
    listener.partials = False
    events = [event for piece in recording.pieces() for event in give(listener, piece)]
    assert [final.slots for final in of("final", events)] == [{"side": "round"}]
