"""An utterance is enhanced once, for all who need its audio."""

from robot_listen import Listener
from robot_listen.enhancement import excerpt
from robot_listen.recognition.protocol import Transcript
from tests.support.scenes import free_field, speech


def test_the_recogniser_and_on_utterance_share_one_cleaning_and_cannot_spoil_it(monkeypatch):
    heard, cleanings, enhance = [], [], excerpt.enhance

    def spoil(samples):
        heard.append(samples.copy())
        samples[:] = 0

    class Spoiling:
        def transcribe(self, samples):
            spoil(samples)
            return Transcript("stop")

    listener = Listener("ring16", Spoiling())
    listener.partials = False
    listener.on_utterance = lambda _, audio: spoil(audio.clean())
    monkeypatch.setattr(excerpt, "enhance", lambda *given: cleanings.append(1) or enhance(*given))
    listener.feed(free_field(speech(10)[0], 0))
    first, second = heard
    assert (len(cleanings), first.any(), first.tobytes()) == (1, True, second.tobytes())
