"""Runs the converted Parakeet graph."""

from pathlib import Path

import numpy as np
import onnxruntime

from robot_listen.errors import ListenError
from robot_listen.recognition.ctc import CtcScores, CtcTokenizer
from robot_listen.recognition.hints import apply_hints
from robot_listen.recognition.languages import ENGLISH, check_language
from robot_listen.recognition.parakeet.features import HOP, compute_features
from robot_listen.recognition.parakeet.skipped_speech import find_skipped_frames, is_recovered
from robot_listen.recognition.protocol import Recogniser, Request, Transcript
from robot_listen.settings import RecognitionSettings
from robot_listen.units import RATE, Floats

GRAPH_FILE, TOKENIZER_FILE = "model.onnx", "tokenizer.json"
FRAME_SAMPLES = 8 * HOP  # of one output frame
MAX_DURATION_S = 30
MAX_FRAME_COUNT = MAX_DURATION_S * RATE // FRAME_SAMPLES


class ParakeetRecogniser(Recogniser):
    languages = frozenset([ENGLISH])

    def __init__(self, directory: Path, settings: RecognitionSettings) -> None:
        self.name = directory.name
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.inter_op_num_threads, options.intra_op_num_threads = 1, settings.threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # An arena would retain the longest utterance's peak.
        try:
            self.tokenizer = CtcTokenizer(directory / TOKENIZER_FILE)
            self._session = onnxruntime.InferenceSession(
                directory / GRAPH_FILE, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Neither library's exceptions have a narrower base class.
            raise ListenError(
                f"Cannot load the Parakeet model in {directory}: {error}. "
                "If the directory is damaged, delete it and fetch the model again."
            ) from error

    def decode_request(self, request: Request) -> Transcript:
        check_language(request.language, self.languages)
        if not request.samples.any():
            return Transcript("")
        scores = self.compute_scores(request.samples)
        return apply_hints(scores.decode_greedy(), scores, request)

    def compute_scores(self, samples: Floats) -> CtcScores:
        """`samples`: (n,) mono at 16 kHz."""
        if len(samples) > MAX_DURATION_S * RATE:
            raise ListenError(
                f"Parakeet takes {MAX_DURATION_S} s at most, got {len(samples) / RATE:.1f} s. "
                "Feed longer audio to a Listener."
            )
        padded = np.pad(np.asarray(samples, np.float32), (0, max(0, FRAME_SAMPLES - len(samples))))
        scores = self.score_features(compute_features(padded))
        for frames in find_skipped_frames(scores):
            gap_scores = self.score_features(
                compute_features(padded[frames.start * FRAME_SAMPLES : frames.stop * FRAME_SAMPLES])
            )
            if is_recovered(gap_scores):
                scores.log_probs[frames] = gap_scores.log_probs
        return scores

    def score_features(self, features: Floats) -> CtcScores:
        (log_probs,) = self._session.run(None, {"features": features})
        return CtcScores(log_probs, FRAME_SAMPLES / RATE, self.tokenizer, self.name)
