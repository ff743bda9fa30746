"""Decides whether a transcript is speech: recognisers hallucinate on noise, and the VAD has false alarms.

It is a logistic regression on the VAD's `evidence` and the transcript's confidence, with weights for each
model. `python -m replay.training.acceptance` fits them.
"""

import math
from functools import cache
from pathlib import Path

import msgspec

from robot_listen.recognition.protocol import Transcript

RULES_PATH = Path(__file__).with_name("acceptance.toml")
DEFAULT_MODEL = "whisper-base.en"  # its rule also serves models that have a confidence but no rule
NO_CONFIDENCE = "no-confidence"  # the rule for a transcript whose confidence is None
MIN_EVIDENCE, MIN_CONFIDENCE = 1e-4, 1e-3  # keep the logarithms finite


class AcceptanceRule(msgspec.Struct, frozen=True):
    weights: tuple[float, ...]  # of `compute_features`
    threshold: float  # log odds of speech, for partials and finals
    guess_threshold: float  # the same for the best guess, which the VAD did not confirm


def compute_features(confidence: float | None, evidence: float) -> list[float]:
    log_confidence = 0.0 if confidence is None else math.log(max(confidence, 0.0) + MIN_CONFIDENCE)
    return [1.0, math.log(evidence + MIN_EVIDENCE), log_confidence]


def is_speech(transcript: Transcript, evidence: float, *, is_guess: bool = False) -> bool:
    rule = _select_rule(transcript)
    features = compute_features(transcript.confidence, evidence)
    log_odds = sum(weight * feature for weight, feature in zip(rule.weights, features, strict=True))
    return log_odds >= (rule.guess_threshold if is_guess else rule.threshold)


def _select_rule(transcript: Transcript) -> AcceptanceRule:
    rules = _load_rules()
    if transcript.confidence is None:
        return rules[NO_CONFIDENCE]
    # A multilingual Whisper takes the rule of the English model of its size.
    names = transcript.model, f"{transcript.model}.en", DEFAULT_MODEL
    return next(rules[name] for name in names if name in rules)


@cache
def _load_rules() -> dict[str, AcceptanceRule]:
    return msgspec.toml.decode(RULES_PATH.read_bytes(), type=dict[str, AcceptanceRule])
