"""The one person whom a clip's row is to be of, known by a sample of their voice."""

from collections.abc import Sequence
from pathlib import Path

from replay.datasets.voice_samples import print_of_files
from robot_listen.attention.people import People
from robot_listen.attention.voiceprint import Voiceprint, pooled, shipped_encoder
from robot_listen.events import Final
from robot_listen.recognition.jobs import Excerpt


class Target:
    PERSON = "target"  # in events

    def __init__(self, samples: Sequence[Path]) -> None:
        self.voiceprint = print_of_files(samples)
        self._heard: dict[int, Voiceprint] = {}

    def enrolled_among(self, people: People | None) -> People:
        people = people or People()
        people.enrol(self.PERSON, self.voiceprint, force=True)
        return people

    def hear(self, utterance: int, excerpt: Excerpt) -> None:
        if heard := shipped_encoder().print_of(excerpt.clean()):
            self._heard[utterance] = heard

    def log_odds(self, finals: Sequence[Final]) -> float:
        """That they are the target's, if they are one person's."""
        prints = [self._heard[final.utterance] for final in finals if final.utterance in self._heard]
        return float(shipped_encoder().log_odds(self.voiceprint, [pooled(prints)])[0]) if prints else 0.0
