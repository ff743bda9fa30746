"""python -m replay.training.acceptance CACHE_DIRECTORY SET_DIRECTORY...: fits the acceptance rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from replay.training.acceptance_examples import Candidate, Clip, collect_clips, transcribe_candidate
from robot_listen.errors import ListenError
from robot_listen.recognition.acceptance import (
    DEFAULT_MODEL,
    MIN_EVIDENCE,
    NO_CONFIDENCE,
    RULES_PATH,
    AcceptanceRule,
    compute_features,
)
from robot_listen.recognition.models import PARAKEET
from robot_listen.recognition.text_normalisation import as_label
from robot_listen.units import RATE, Doubles

MODELS = (PARAKEET, "whisper-tiny.en", DEFAULT_MODEL, "whisper-small.en")
# Recognition takes most of the time, so only the informative candidates are transcribed: the short ones whose
# evidence is nearest, as a ratio, to a value that both speech and noise reach.
MAX_CANDIDATE_COUNT, MAX_DURATION_S, AMBIGUOUS_EVIDENCE = 240, 5.0, 0.02
PRIOR_PRECISIONS = 0.01, 0.5, 0.2  # of a Gaussian prior at zero, for each weight
NEWTON_STEP_COUNT = 50
FALSE_TEXT_COST = 3.0  # against a lost utterance: a robot that asks again does less harm
MAX_GUESS_FALSE_RATE = 0.015  # of the clips without speech


@dataclass(frozen=True)
class Example:
    """A candidate for which a model wrote text."""

    clip_index: int
    candidate: Candidate
    text: str
    confidence: float | None

    @property
    def features(self) -> list[float]:
        return compute_features(self.confidence, self.candidate.evidence)

    @property
    def label(self) -> Literal["speech", "garbled", "other"]:
        """Garbled: a talker spoke, but no word is right. Such text is neither required nor a false alarm."""
        if self.candidate.reference is None:
            return "other"
        words, reference_words = (
            set(as_label(text).split()) for text in (self.text, self.candidate.reference)
        )
        return "speech" if words & reference_words else "garbled"


def fit_logistic_regression(features: Doubles, labels: Doubles) -> Doubles:
    """The maximum a posteriori weights, by Newton's method. `features`: (examples, weights)."""
    weights, prior = np.zeros(features.shape[1]), np.diag(PRIOR_PRECISIONS)
    for _ in range(NEWTON_STEP_COUNT):
        probabilities = 0.5 + 0.5 * np.tanh(features @ weights / 2)
        hessian = (features.T * probabilities * (1 - probabilities)) @ features + prior
        weights += 0.5 * np.linalg.solve(hessian, features.T @ (labels - probabilities) - prior @ weights)
    return weights


def fit_rule(examples: Sequence[Example], clips: Sequence[Clip]) -> AcceptanceRule:
    examples = [example for example in examples if example.label != "garbled"]
    features = np.array([example.features for example in examples]).reshape(-1, len(PRIOR_PRECISIONS))
    labels = np.array([example.label == "speech" for example in examples], float)
    weights = fit_logistic_regression(features, labels).round(3)

    threshold = round(math.log(FALSE_TEXT_COST), 3)
    peaks = {index: threshold for index, clip in enumerate(clips) if not clip.has_speech}
    for example, log_odds in zip(examples, features @ weights, strict=True):
        if example.clip_index in peaks:
            peaks[example.clip_index] = max(peaks[example.clip_index], log_odds + 0.01)
    guess_threshold = np.quantile(list(peaks.values()), 1 - MAX_GUESS_FALSE_RATE, method="inverted_cdf")
    return AcceptanceRule(tuple(weights.tolist()), threshold, round(float(guess_threshold), 3))


def select_candidates(clips: Sequence[Clip]) -> list[tuple[int, Candidate]]:
    """With their clips' indices. The selection does not depend on the labels, so it does not bias the fit."""
    pairs = [
        (index, candidate)
        for index, clip in enumerate(clips)
        for candidate in clip.candidates
        if len(candidate.samples) <= MAX_DURATION_S * RATE
    ]
    pairs.sort(key=lambda pair: abs(np.log((pair[1].evidence + MIN_EVIDENCE) / AMBIGUOUS_EVIDENCE)))
    return pairs[:MAX_CANDIDATE_COUNT]


def describe_fit(rule: AcceptanceRule, examples: Sequence[Example]) -> str:
    counts = []
    for label in ("speech", "garbled", "other"):
        accepted = [
            np.dot(rule.weights, example.features)
            >= (rule.guess_threshold if example.candidate.is_guess else rule.threshold)
            for example in examples
            if example.label == label
        ]
        counts.append(f"{sum(accepted)} of {len(accepted)} {label}")
    return f"Of the transcripts that it was fitted on, it accepts {', '.join(counts)}."


def fit_acceptance(
    cache_directory: Path,
    set_directories: list[Path],
    model: Annotated[list[str] | None, typer.Option(help="Also fit this built-in model.")] = None,
    output_path: Annotated[Path, typer.Option("--out")] = RULES_PATH,
) -> None:
    """Run it again to resume. After a change to the front end or a recogniser, empty the cache."""
    clips = [clip for directory in set_directories for clip in collect_clips(directory, cache_directory)]
    if len({clip.has_speech for clip in clips}) < 2:
        raise ListenError("The sets need clips with speech and clips without. Add a set of the other kind.")
    examples: dict[str, list[Example]] = {}
    for name in dict.fromkeys([*MODELS, *(model or [])]):
        examples[name] = [
            Example(index, candidate, transcript.text, transcript.confidence)
            for index, candidate in select_candidates(clips)
            if (transcript := transcribe_candidate(candidate, name, cache_directory)).text
        ]
    examples[NO_CONFIDENCE] = [replace(example, confidence=None) for example in examples[DEFAULT_MODEL]]
    lines = [f"# Written by `python -m replay.training.acceptance` from {len(clips)} clips."]
    for name, model_examples in examples.items():
        rule = fit_rule(model_examples, clips)
        lines += [
            "",
            f'["{name}"]',
            f"# {describe_fit(rule, model_examples)}",
            f"weights = {list(rule.weights)}",
        ]
        lines += [
            f"threshold = {rule.threshold}",
            f"guess_threshold = {rule.guess_threshold}",
        ]
    output_path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    typer.echo("\n".join(lines))


if __name__ == "__main__":
    try:
        typer.run(fit_acceptance)
    except ListenError as error:
        raise SystemExit(str(error)) from None
