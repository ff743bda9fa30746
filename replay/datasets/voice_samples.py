"""Makes a person's voice print from their recordings, or from what an array hears of them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr

from replay.datasets.audio_files import open_clip
from robot_listen.arrays import Array, load_array
from robot_listen.attention.voiceprint import Voiceprint, shipped_encoder
from robot_listen.capture.pieces import Piece, give
from robot_listen.dsp.stft import STEP
from robot_listen.errors import ListenError
from robot_listen.events import Final
from robot_listen.frontend.detectors import Silero
from robot_listen.recognition.jobs import Excerpt
from robot_listen.units import RATE, Floats

MAX_S = 120  # of the recordings together: more adds nothing
MIN_SPEECH_S = 1.0
PIECE_S = 6.0  # of speech in one print
SPEECH_ABOVE, MARGIN_STEPS, DETECTOR_RMS = 0.4, 2, 0.1


def print_of_files(
    paths: Sequence[Path], max_s: int = MAX_S, array: Array | None = None, min_s: float = MIN_SPEECH_S
) -> Voiceprint:
    """From the first `max_s` seconds. A file is mono or stereo, or else from `array`."""
    speech, left_s = list[Floats](), max_s
    for path in paths:
        with open_clip(path) as clip:
            seconds = list(itertools.islice(clip.blocks(clip.rate), left_s))
        if not seconds:
            continue
        left_s -= len(seconds)
        if clip.channels <= 2 and not (array and array.channel_count == clip.channels):
            found = [_speech_in(np.concatenate(seconds), clip.rate)]
        else:
            try:
                found = list(utterances_in(seconds, array or load_array(), clip.rate))
            except ListenError as error:
                raise ListenError(f"{path}: {error}") from error
        # The limit may have cut a later file off before its first word.
        if not any(map(len, found)) and (left_s or not speech):
            raise ListenError(f"{path} holds no clear speech. Leave it out, or record it again.")
        speech += found
    return print_of_speech(speech, min_s)


def print_of_speech(utterances: Sequence[Floats], min_s: float) -> Voiceprint:
    """Of whoever speaks most."""
    encoder, seconds = shipped_encoder(), sum(map(len, utterances)) / RATE
    pieces = (np.array_split(one, max(1, round(len(one) / RATE / PIECE_S))) for one in utterances)
    prints = list(filter(None, map(encoder.print_of, itertools.chain(*pieces))))
    if seconds < min_s or not prints:
        raise ListenError(f"{seconds:.1f} s of speech is too little to know a voice by. Give about 10 s.")
    return encoder.consensus(prints)


def utterances_in(pieces: Iterable[Piece], array: Array, rate: int) -> Iterator[Floats]:
    """Each cleaned, as soon as it has ended."""
    from robot_listen.listener import Listener  # only now, since it takes seconds

    listener, excerpts = Listener(array, rate=rate), dict[int, Excerpt]()
    listener.on_utterance = excerpts.__setitem__
    for piece in itertools.chain(pieces, [None]):
        events = listener.finish() if piece is None else give(listener, piece)
        for event in events:
            if isinstance(event, Final) and event.status == "not_transcribed":
                yield excerpts.pop(event.utterance).clean()


def _speech_in(channels: Floats, rate: int) -> Floats:
    """The louder channel at 16 kHz, without what lies between the words."""
    channels = np.nan_to_num(channels, posinf=0, neginf=0)
    samples = soxr.resample(channels[:, channels.var(axis=0).argmax()], rate, RATE)
    steps = np.pad(samples - samples.mean(), (0, STEP - len(samples) % STEP)).reshape(-1, STEP)
    gain, detector = np.float32(DETECTOR_RMS / (np.quantile(steps.std(axis=1), 0.95) + 1e-12)), Silero()
    spoken = [detector.process(step) > SPEECH_ABOVE for step in np.clip(steps * gain, -1, 1)]
    near = np.convolve(spoken, np.ones(2 * MARGIN_STEPS + 1))[MARGIN_STEPS:-MARGIN_STEPS]
    return np.asarray(steps[near > 0].ravel(), np.float32)
