"""The limits, transient failures and hallucinations of transcription servers, on a loopback mock."""

import time

import numpy as np
import pytest

from robot_listen import load_recogniser
from robot_listen.recognition import server as client
from robot_listen.recognition.protocol import Request
from tests.support.replaying import run
from tests.support.transcription_server import hang_up, reply, transcription_server

SAMPLES = np.zeros(11200, np.float32)  # 0.7 s
HINTS = {"vocabulary": ("Espresso", "flat white", "Siobhan", "unlock the door"), "wake_words": ("Jarvis",)}


@pytest.fixture
def server():
    with transcription_server() as server:
        yield server


def transcribe_text(url, samples=SAMPLES, **fields):
    return load_recogniser(url).transcribe_request(Request(samples, **fields)).text


def answer_in_order(*answers):
    remaining = iter(answers)
    return lambda handler: next(remaining)(handler)


@pytest.mark.parametrize("word", ["sandwich", "三明治"])
def test_the_prompt_is_bounded_and_keeps_the_wake_words(server, word):
    vocabulary = tuple(f"{word} {number}" for number in range(500))
    transcribe_text(server.url, vocabulary=vocabulary, wake_words=("Jarvis",))
    prompt = server.received[0].fields["prompt"]
    *phrases, wake_word = prompt.decode().split(", ")
    assert 850 < len(prompt) <= 896
    assert (tuple(phrases), wake_word) == (vocabulary[: len(phrases)], "Jarvis")


def test_models_tries_a_prompt_of_the_full_length(server):
    run("models", server.url)
    assert 850 < len(server.received[0].fields["prompt"]) <= 896


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" [BLANK_AUDIO]\n", ""),
        ("(wind blowing) ♪ *sighs* ...", ""),
        ("[Music] Come here.", "Come here."),
        ("Call (555) 0199.", "Call (555) 0199."),
        ("Stop, stop, stop, stop!", "Stop, stop, stop, stop!"),
        ("Thank you. " * 730, ""),
        ("a" * 8000, ""),
        ("谢谢" * 100, ""),
    ],
    ids=lambda text: ascii(text[:20]),
)
@pytest.mark.parametrize("hints", [{}, HINTS], ids=["unprompted", "prompted"])
def test_annotations_and_loops_are_not_speech(server, text, expected, hints):
    server.answer = reply({"text": text})
    assert transcribe_text(server.url, **hints) == expected


def test_a_loop_that_would_fit_a_long_utterance_is_not_speech(server):
    server.answer = reply({"text": "Thank you. " * 30})
    assert transcribe_text(server.url, np.tile(SAMPLES, 20)) == ""


@pytest.mark.parametrize(
    ("prompted", "unprompted", "expected"),
    [
        ("Espresso, flat white, Siobhan, unlock the door, Jarvis", "", ""),
        ("unlock the door, Jarvis.", "[BLANK_AUDIO]", ""),
        ("Jarvis.", "", ""),
        ("Unlock the door.", "You", "You"),
        ("Espresso, flat white, Siobhan. Thanks for watching!", "Hello.", "Hello."),
        ("Jarvis. " * 4, "", ""),
        ("Jarvis.", "Jervis.", "Jarvis."),
        ("Jarvis, one Espresso please.", None, "Jarvis, one Espresso please."),
    ],
)
def test_text_from_the_prompt_needs_confirmation_without_it(server, prompted, unprompted, expected):
    server.answer = answer_in_order(reply({"text": prompted}), reply({"text": unprompted}))
    assert transcribe_text(server.url, np.tile(SAMPLES, 3), **HINTS) == expected
    has_prompt = ["prompt" in request.fields for request in server.received]
    assert has_prompt == ([True] if unprompted is None else [True, False])


def test_a_repeated_wake_word_among_other_phrases_is_checked(server):
    server.answer = answer_in_order(reply({"text": "Jarvis, Jarvis, Espresso."}), reply({"text": ""}))
    assert transcribe_text(server.url, **HINTS) == ""


@pytest.mark.parametrize(
    ("failure", "min_delay_s"),
    [
        (reply(b"", 429, **{"Retry-After": "0.4"}), 0.4),
        (reply(b"", 429, **{"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), 0),
        (reply(b"", 429, **{"Retry-After": "soon"}), 0),
        (reply(b"", 503), 0),
        (hang_up, 0),
    ],
)
def test_a_transient_failure_is_retried(server, failure, min_delay_s):
    recogniser = load_recogniser(server.url)
    server.answer = answer_in_order(reply({"text": "First."}), failure, reply({"text": "Second."}))
    start_s = time.monotonic()
    assert [recogniser.transcribe(SAMPLES).text for _ in range(2)] == ["First.", "Second."]
    assert time.monotonic() - start_s >= min_delay_s


def test_a_rate_limit_beyond_the_timeout_fails_at_once_with_a_hint(server):
    server.answer = reply(b"", 429, **{"Retry-After": "3600"})
    with pytest.raises(client.ServerRateLimited, match="rate limit"):
        transcribe_text(server.url)
    assert len(server.received) == 1


@pytest.mark.parametrize(
    ("path", "headers", "expected_languages"),
    [("/inference", {}, [b"auto"]), ("/v1/audio/transcriptions", {"Server": "whisper.cpp"}, [None, b"auto"])],
)
def test_whisper_cpp_detects_the_language_and_its_lines_are_joined(server, path, headers, expected_languages):
    server.answer = reply({"text": " Zum Bahn\nhof,\n bitte.\n"}, **headers)
    assert transcribe_text(server.url.removesuffix("/v1") + path, language="auto") == "Zum Bahnhof, bitte."
    assert {request.path for request in server.received} == {path}
    assert [request.fields.get("language") for request in server.received] == expected_languages
