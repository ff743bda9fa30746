"""python -m replay.training.hints EXAMPLES.tsv: fits the weights in robot_listen/decoding/weights.py.

Each row has `audio` (an utterance from `replay --enhanced`), `text` (what was said) and `near_misses`
(hints that were not said, separated by |). Every edit that a hint would make is one example.
"""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
import typer

from robot_listen.decoding.edits import Features, Scorer, compute_features, find_edits, is_homophone
from robot_listen.decoding.spoken_form import spell_out
from robot_listen.recognition.hints import CtcScorer
from robot_listen.recognition.languages import ENGLISH
from robot_listen.recognition.models import load_recogniser
from robot_listen.recognition.parakeet.recogniser import ParakeetRecogniser
from robot_listen.recognition.whisper.recogniser import WhisperRecogniser
from robot_listen.recognition.whisper.rescoring import WhisperScorer
from robot_listen.units import Floats

# A Gaussian prior. Examples with a negation or a number are few, and a false edit of one costs the most.
PRIOR_MEAN = np.array(Features(0.0, 0.3, 0.0, 0.0, -1.0, -0.5, -3.5, 0.2, 0.5, -1.0))
PRIOR_PRECISION = np.array(Features(0.01, 1.0, 1.0, 1.0, 10.0, 20.0, 5.0, 20.0, 100.0, 1.0))
MIN_SUPPORTED_LOG_RATIO = (
    -14.0
)  # A hint must not be learned to win against the audio, even where it was said.
NEWTON_STEPS = 50
WHISPER_WINDOW_S = 8

Example = tuple[Features, bool]  # whether the hinted words were said


def list_examples(decoded: str, text: str, near_misses: Sequence[str], scorer: Scorer) -> Iterator[Example]:
    decoded, seen = spell_out(decoded, ENGLISH), set()
    for index, hint in enumerate([text, *near_misses]):
        edits, matched_count = find_edits("", decoded, spell_out(hint, ENGLISH), "")
        for edit in edits if decoded and hint else ():
            if edit not in seen and not is_homophone(edit.decoded, edit.hinted, ENGLISH):
                seen.add(edit)
                features = compute_features(edit, matched_count, scorer, ENGLISH)
                if index > 0 or features.log_ratio > MIN_SUPPORTED_LOG_RATIO:
                    yield features, index == 0


def fit_weights(examples: Sequence[Example], false_edit_cost: float = 1.0) -> Features:
    """Logistic regression by Newton's method. `false_edit_cost`: the weight of a near miss."""
    features, labels = (np.array(column, float) for column in zip(*examples, strict=True))
    costs, weights = np.where(labels, 1.0, false_edit_cost), np.zeros(features.shape[1])
    for _ in range(NEWTON_STEPS):
        probabilities = 0.5 + 0.5 * np.tanh(features @ weights / 2)
        gradient = features.T @ (costs * (probabilities - labels)) + PRIOR_PRECISION * (weights - PRIOR_MEAN)
        hessian = (features.T * costs * probabilities * (1 - probabilities)) @ features
        weights -= 0.5 * np.linalg.solve(hessian + np.diag(PRIOR_PRECISION), gradient)
    return Features(*weights.round(2).tolist())


def decode_with_scorer(recogniser: object, samples: Floats) -> tuple[str, Scorer]:
    if isinstance(recogniser, ParakeetRecogniser):
        scores = recogniser.compute_scores(samples)
        return scores.decode_greedy().text, CtcScorer(scores)
    if not isinstance(recogniser, WhisperRecogniser):
        raise typer.BadParameter("--asr must name one Parakeet or Whisper model.")
    attempt = recogniser.decode(samples, WHISPER_WINDOW_S, False)
    assert attempt.scorer is not None
    return attempt.text, WhisperScorer(attempt.scorer, attempt.confidence)


def fit(examples_file: Path, asr: str = "parakeet-ctc-0.6b", false_edit_cost: float = 1.0) -> None:
    recogniser, examples = load_recogniser(asr), list[Example]()
    with examples_file.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            samples = soundfile.read(examples_file.parent / row["audio"], dtype="float32")[0]
            decoded, scorer = decode_with_scorer(recogniser, samples)
            examples += list_examples(decoded, row["text"], row["near_misses"].split("|"), scorer)
    print(fit_weights(examples, false_edit_cost))


if __name__ == "__main__":
    typer.run(fit)
