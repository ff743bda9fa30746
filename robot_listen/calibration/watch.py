"""The listener's check on its own array: observes each utterance, and doubts the bearings after a fault."""

from collections.abc import Sequence

import numpy as np

from robot_listen.arrays import Array
from robot_listen.calibration.diagnosis import ArrayCheck
from robot_listen.calibration.observation import observe
from robot_listen.dsp.geometry import geometry_of
from robot_listen.events import AnyEvent, Located, SpeechEnd
from robot_listen.frontend.channels import ChannelMonitor
from robot_listen.frontend.history import History

FAULTY_CONFIDENCE = 0.3  # the most that a bearing gets from an array that does not fit its file
AMBIGUOUS_CONFIDENCE = 0.45  # where the microphones that are left allow two bearings
MAX_TURN_DEG = 10.0  # during an utterance; more smears its delays
UNMASKED = np.float32(0.1)  # the weight of a bin that the mask passes over, as it may on a miswired array


class ArrayWatch:
    def __init__(self, array: Array, channels: ChannelMonitor, history: History) -> None:
        self.check, self._channels, self._history = ArrayCheck(array), channels, history
        self._needed = 3 if geometry_of(array).line_deg is None else 2

    def process(self, events: Sequence[AnyEvent]) -> None:
        """Changes `events` in place. Their audio must still be in the history."""
        for event in events:
            if isinstance(event, Located):
                event.azimuth_confidence = min(event.azimuth_confidence, self._most_confidence())
        for event in events:
            if isinstance(event, SpeechEnd):
                self._observe(event.start, event.end)

    def _most_confidence(self) -> float:
        if self.check.problems:
            return FAULTY_CONFIDENCE
        working = np.count_nonzero(self._channels.alive)
        # Nothing shows which of two equal channels is the true one, and among few that matters.
        doubtful = working < self._needed or (working == self._needed and self._channels.copies)
        return AMBIGUOUS_CONFIDENCE if doubtful else 1.0

    def _observe(self, start_s: float, end_s: float) -> None:
        kept = self._history.between(self._history.oldest, self._history.next)
        moments = [moment for moment in kept if start_s - 0.1 < moment.start_s < end_s]
        if not moments or np.ptp([moment.yaw_deg for moment in moments]) > MAX_TURN_DEG:
            return
        samples = np.concatenate([moment.samples for moment in moments], axis=1)
        speech = np.concatenate([moment.speech for moment in moments])
        mics = tuple(np.flatnonzero(self._channels.alive).tolist())
        if observation := observe(samples, np.maximum(speech, UNMASKED), mics):
            self.check.add(observation)
