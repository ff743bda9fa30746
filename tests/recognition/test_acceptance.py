"""Which of a recogniser's transcripts are published. The assertions hold for any sound fit of the rules."""

from types import SimpleNamespace

import pytest

from robot_listen import Listener, Settings
from robot_listen.recognition.acceptance import is_speech
from robot_listen.recognition.protocol import Transcript
from robot_listen.settings import VadSettings
from tests.support.listening import listen, of
from tests.support.scenes import free_field, speech

MODELS = [
    "parakeet-ctc-0.6b",
    "whisper-tiny.en",
    "whisper-base.en",
    "whisper-small.en",
    "whisper-small",
    None,
]


def create_constant_recogniser(confidence):
    return SimpleNamespace(transcribe=lambda _: Transcript("You", confidence))


@pytest.mark.parametrize(("confidence", "text"), [(0.0, ""), (0.5, "You"), (None, "You")])
def test_a_confidence_of_zero_is_rejected_and_an_unknown_one_is_not(confidence, text):
    (final,) = of(
        "final", listen(free_field(speech(10)[0], 60, lead_s=2), create_constant_recogniser(confidence))
    )
    assert (final.text, final.status) == (text, "ok" if text else "no_speech")


@pytest.mark.parametrize("is_guess", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_acceptance_is_monotonic_in_each_input(model, is_guess):
    def accepts(confidence, evidence):
        return is_speech(Transcript("go", confidence, model=model), evidence, is_guess=is_guess)

    for decisions in (
        [accepts(confidence, 0.1) for confidence in (0.0, 0.01, 0.1, 0.5, 1.0)],
        [accepts(0.6, evidence) for evidence in (0.0, 0.002, 0.05, 0.5)],
    ):
        assert decisions == sorted(decisions)
        assert (decisions[0], decisions[-1]) == (False, True)


def test_the_best_guess_has_no_text_if_the_rule_rejects_it():
    settings = Settings(vad=VadSettings(threshold=0.999))
    listener = Listener("ring16", create_constant_recogniser(0.0), settings=settings)
    assert listener.feed(free_field(speech(11)[0], 200, snr_db=0)) + listener.finish() == []
    guess = listener.best_guess()
    assert (guess.status, guess.text, guess.words) == ("no_speech", "", None)
