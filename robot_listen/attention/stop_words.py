"""Turns each occurrence of a stop word into one `stop_word` event. It takes no part in the attention."""

import math

from robot_listen.attention.wake import called
from robot_listen.events import AnyEvent, Located, Stamper, StopWord, copy_location
from robot_listen.recognition.jobs import SpotWindow
from robot_listen.recognition.words import remove_last_word

MAX_UTTERANCES = 32  # A spotting result can arrive after its utterance's final.


class StopWords:
    def __init__(self, words: tuple[str, ...], stamper: Stamper) -> None:
        self._words, self._stamper = words, stamper
        self._locations: dict[int, Located] = {}
        self._reported_until_s: dict[int, float] = {}  # for each utterance that has had an event

    def update_location(self, event: Located) -> None:
        self._locations[event.utterance] = event
        if len(self._locations) > MAX_UTTERANCES:
            oldest = next(iter(self._locations))
            del self._locations[oldest]
            self._reported_until_s.pop(oldest, None)

    def detect(
        self, utterance: int, text: str, at: float, window: SpotWindow | None = None
    ) -> list[AnyEvent]:
        """Without a `window`, `text` is a final's, which only makes up for a word that spotting missed."""
        if window and not window.ends_in_pause:
            text = remove_last_word(text)
        reported_until_s = self._reported_until_s.get(utterance, -math.inf)
        is_new = window.start_s >= reported_until_s if window else utterance not in self._reported_until_s
        if not is_new or utterance not in self._locations or (word := called(text, self._words)) is None:
            return []
        self._reported_until_s[utterance] = window.end_s if window else math.inf
        location = copy_location(self._locations[utterance])
        return [StopWord(**self._stamper.envelope(StopWord, at), **location, word=word)]
