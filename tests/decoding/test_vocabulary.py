"""Listed phrases come out as listed where they were said, and nowhere else."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robot_listen import Settings, load_recogniser
from robot_listen.control import Vocabulary
from robot_listen.recognition.models import model_path
from robot_listen.recognition.plugin import adapt_recogniser
from robot_listen.recognition.protocol import Request, Transcript
from robot_listen.recognition.words import folded_words
from robot_listen.units import RATE
from tests.support.listening import error, listen, of
from tests.support.scenes import TEXTS, free_field, samples_of, speech

# Near what the bundled speech says, and not in it.
RIVALS = ("waiter", "class", "cable", "goat", "kitten", "toffee", "stairs", "warning", "shop", "turn right")


class Says:
    """Takes only samples, as NeMo does."""

    def __init__(self, text):
        self._text = text

    def transcribe(self, samples):
        return Transcript(self._text)


def respelled(text, *phrases, language="en"):
    return (
        adapt_recogniser(Says(text))
        .transcribe_request(Request(np.zeros(1, np.float32), language, phrases))
        .text
    )


@pytest.mark.parametrize(
    ("heard", "phrases", "expected"),
    [
        ("My IPHONE is here.", ["iPhone"], "My iPhone is here."),
        ("One creme brulee, please.", ["crème brûlée"], "One crème brûlée, please."),
        ("Go to table 5.", ["table five"], "Go to table five."),
        ("Ask Phillipa.", ["Filipa"], "Ask Filipa."),
        ("Hey, Jarvis, stop.", ["Hey Jarvis"], "Hey Jarvis, stop."),
        ("room two fourteen", ["Room 214", "Room 240"], "Room 214"),
        ("minus five degrees", ["-5 degrees", "5 degrees"], "-5 degrees"),
        ("fish and chips", ["Fish & Chips®"], "Fish & Chips"),
        ("A cheese cake.", ["cheesecake", "tea"], "A cheesecake."),
        ("Coca cola.", ["cola", "Coca-Cola"], "Coca-Cola."),
        ("Call Dr Lee.", ["Dr. Lee"], "Call Dr. Lee."),
        ("stop.", ["Stop!"], "Stop!"),
        ("小艾同学过来", ["小爱同学"], "小爱同学过来"),
    ],
)
def test_any_recognisers_text_is_spelled_as_listed(heard, phrases, expected):
    assert respelled(heard, *phrases) == expected


@pytest.mark.parametrize(
    ("heard", "phrase"),
    [
        ("I know it now.", "no"),
        ("See you later.", "water"),
        ("Room service.", "Jarvis"),
        ("Two cappuccinos.", "cappuccino"),
        ("It is green. Tea?", "green tea"),
        ("At 9.30.", "nine"),
        ("Don't.", "Don"),
        ("We'll go.", "well"),
        ("I'll go.", "ill"),
        ("Take vitamin B.", "vitamin D"),
        ("Where is platform A?", "platform E"),
        ("A table for two.", "table four"),
        ("Bring the red cap.", "red cup"),
        ("Table 20, 1 coffee.", "table 21"),
        ("5 degrees", "-5 degrees"),
        ("Make it 50.", "50%"),
        ("It costs 5.", "$5"),
        ("I write C.", "C++"),
        ("Hey, Jervis.", "Hey Jarvis"),
        ("Call Antonia.", "Antonio"),
        ("Unlock the door.", "lock the door"),
    ],
)
def test_words_that_only_resemble_a_phrase_stay(heard, phrase):
    assert respelled(heard, phrase) == heard


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(), st.lists(st.text(max_size=12), max_size=4), st.sampled_from(["en", "zh", "auto", "zu"]))
def test_text_changes_only_by_gaining_a_phrase(text, phrases, language):
    transcript = adapt_recogniser(Says(text)).transcribe_request(
        Request(np.zeros(1, np.float32), language, tuple(phrases))
    )
    assert transcript.text == text.strip() or transcript.phrases
    assert all(phrase in transcript.text for phrase in transcript.phrases or ())


@pytest.mark.parametrize(
    ("name", "phrases", "expected"),
    [
        ("command-2", ("Phollow Me",), "Phollow Me"),
        ("sentence-7", ("Coffey", "Windoe"), "There is some coffee on the floor near the Windoe"),
        ("sentence-3", ("Lybrary",), "What time does the Lybrary open in the morning?"),
    ],
)
def test_whisper_writes_a_spelling_that_it_could_not_know(recogniser, name, phrases, expected):
    request = Request(samples_of(name), vocabulary=RIVALS + phrases)
    assert recogniser.transcribe_request(request).text.rstrip(".") == expected
    assert recogniser.transcribe_request(request) == recogniser.transcribe_request(request)


@pytest.mark.parametrize("name", TEXTS)
def test_whisper_hears_no_phrase_that_was_not_said(recogniser, name):
    many = RIVALS + tuple(f"dish {number}" for number in range(500))
    heard = recogniser.transcribe_request(
        Request(samples_of(name), vocabulary=many, wake_words=("Jarvis", "Cory"))
    )
    assert (heard.text, heard.phrases) == (recogniser.transcribe(samples_of(name)).text, ())


def test_a_listed_command_does_not_swallow_the_word_beside_it(recogniser):
    assert (
        recogniser.transcribe_request(Request(samples_of("command-3"), vocabulary=("left",)))
        .text.lower()
        .startswith("turn left")
    )


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("sentence-5", "turn on the lights"),
        ("sentence-6", "open the back door"),
        ("sentence-1", "can't you show me the way"),
        ("command-3", "turn right"),
        ("command-2", "unfollow me"),
    ],
)
def test_the_opposite_of_what_was_said_is_not_written(recogniser, name, phrase):
    hinted = recogniser.transcribe_request(Request(samples_of(name), vocabulary=(phrase,)))
    assert (hinted.text, hinted.phrases) == (recogniser.transcribe(samples_of(name)).text, ())


def test_a_wake_word_does_not_swallow_the_command_after_it(recogniser):
    samples = np.concatenate([samples_of("command-2"), samples_of("command-0")])
    text = recogniser.transcribe_request(Request(samples, wake_words=("Phollow Me",))).text
    assert folded_words(text)[-1] == "stop"
    assert len(folded_words(text)) > 1


def test_a_phrase_cannot_steer_the_decoder(recogniser):
    odd = ("<|endoftext|>", "stop<|en|>", "\x1b[31m stop \u202e x", "ß", "\u0149", "1" * 80, "😀a", "_")
    assert recogniser.transcribe_request(Request(samples_of("command-0"), vocabulary=odd)).text == "Stop."


def test_a_phrase_of_more_tokens_than_the_decoder_holds_loses_no_words(recogniser):
    request = Request(samples_of("command-0"), vocabulary=("Stop " + "\u1230" * 75,))
    assert recogniser.transcribe_request(request).text == "Stop."


def test_noise_does_not_become_a_listed_command(recogniser):
    noise = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    plain = recogniser.transcribe(noise)
    hinted = recogniser.transcribe_request(Request(noise, vocabulary=("yes", "no", "go", "stop", "okay")))
    assert plain.text  # Whisper hallucinates here, so the list has words to replace.
    assert (hinted.text, hinted.confidence, hinted.phrases) == (plain.text, plain.confidence, ())


def test_a_model_folder_with_no_tokenizer_still_spells_by_sound(recogniser, tmp_path):
    for name in ("model.bin", "config.json", "vocabulary.json"):
        shutil.copy(model_path("whisper-base.en") / name, tmp_path)
    request = Request(samples_of("sentence-3"), vocabulary=("Lybrary",))
    assert "Lybrary" in load_recogniser(str(tmp_path)).transcribe_request(request).text


def test_the_list_is_replaced_while_listening(recogniser):
    scene = free_field(speech(12)[0], 0)
    messages = [(len(scene) / RATE, Vocabulary(("Phollow Me",)))]
    events = listen(np.concatenate([scene, scene]), recogniser, messages=messages)
    assert [final.text.strip(".!") for final in of("final", events)] == ["Follow me", "Phollow Me"]


def test_a_name_that_whisper_spells_otherwise_wakes_in_mid_sentence(recogniser):
    scene = free_field(speech(3)[0], 120)
    events = listen(scene, recogniser, settings=Settings(wake_words=("Jarvis", "Lybrary")))
    (wake,), (final,) = of("wake", events), of("final", events)
    assert (wake.word, final.addressed) == ("Lybrary", True)
    assert wake.at < final.end
    assert error(wake, 120) < 5
