"""The one test that every hint must pass: the probability that its words, not the decoded ones, were said."""

import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple, Protocol

from rapidfuzz.distance import Levenshtein

from robot_listen.decoding.phonetic_keys import compute_key
from robot_listen.units import Doubles

MIN_HOMOPHONE_SOUNDS = 5  # A shorter key is shared by too many different words.
MIN_LOG_PROB, MAX_LOG_RATIO = -60.0, 2.0
NEGATION = re.compile(r"(no|not|never|cannot|without|off|\w+n't|(un|de|dis|non)\w{3,})")
INTERJECTION = re.compile(r"([aeiouhm]+|hey|the|you)( \1)*")
NUMBER = re.compile(
    r"zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred|thousand|minus"
    r"|(twen|thir|four|for|fif|six|seven|eigh|nine)(teen|ty)"
)


class Edit(NamedTuple):
    """`hinted` in place of `decoded`. All four are in spoken form."""

    before: str
    decoded: str
    hinted: str
    after: str


class Features(NamedTuple):
    """The inputs of the logistic regression, or its weights."""

    bias: float
    log_ratio: float  # log P(audio | hinted) - log P(audio | decoded)
    hinted_log_prob: float
    hinted_certainty: float  # -log(-hinted_log_prob), which resolves probabilities near 1
    sound_distance: float  # between the phonetic keys, 0..1
    dropped_sounds: float  # log(1 + the count by which `decoded` is longer)
    changes_contrast: float  # 1 if a negation is lost or added, or a number is lost
    matched_words: float  # log(1 + the count of the hint's words that need no edit)
    uncertainty: float  # log(1 - the confidence of `decoded`)
    is_interjection: float  # 1 if the whole text is what a cough or a laugh is decoded as


class Scorer(Protocol):
    """An acoustic model's view of one utterance."""

    @property
    def weights(self) -> Features: ...

    @property
    def max_candidates(self) -> int:
        """How many phrases are worth scoring, given the cost of `score_words`."""
        ...

    def estimate_confidence(self, edit: Edit) -> float:
        """The model's own probability of `edit.decoded`."""
        ...

    def score_words(self, before: str, words: str, after: str) -> float:
        """The log probability of `words` between `before` and `after`."""
        ...

    def score_openings(self, phrases: Sequence[str]) -> Doubles:
        """A cheap estimate of each phrase's log probability as the whole utterance."""
        ...


def find_edits(before: str, decoded: str, hinted: str, after: str) -> tuple[list[Edit], int]:
    """The runs of words in which `hinted` differs from `decoded`, and the count of equal words."""
    old, new = decoded.split(), hinted.split()
    edits, matched_count = [], 0
    for kind, start, stop, new_start, new_stop in SequenceMatcher(None, old, new, False).get_opcodes():
        if kind == "equal":
            matched_count += stop - start
        else:
            parts = [before, *old[:start]], old[start:stop], new[new_start:new_stop], [*old[stop:], after]
            edits.append(Edit(*(" ".join(filter(None, part)) for part in parts)))
    return edits, matched_count


def is_homophone(decoded: str, hinted: str, language: str) -> bool:
    """Whether they differ only in spelling, so that no audio can tell them apart."""
    key = compute_key(hinted, language)
    is_spelled_out = sum(len(word) == 1 for word in hinted.split()) > 1
    if is_spelled_out or len(key) < 2 * MIN_HOMOPHONE_SOUNDS or _changes_contrast(decoded, hinted):
        return False
    return decoded.replace(" ", "") == hinted.replace(" ", "") or compute_key(decoded, language) == key


def compute_features(edit: Edit, matched_count: int, scorer: Scorer, language: str) -> Features:
    decoded_log_prob = max(scorer.score_words(edit.before, edit.decoded, edit.after), -1e4)
    hinted_log_prob = scorer.score_words(edit.before, edit.hinted, edit.after)
    decoded_key, hinted_key = compute_key(edit.decoded, language), compute_key(edit.hinted, language)
    return Features(
        bias=1.0,
        log_ratio=min(max(hinted_log_prob - decoded_log_prob, MIN_LOG_PROB), MAX_LOG_RATIO),
        hinted_log_prob=max(hinted_log_prob, MIN_LOG_PROB),
        hinted_certainty=-math.log(0.05 - min(max(hinted_log_prob, MIN_LOG_PROB), 0.0)),
        sound_distance=Levenshtein.normalized_distance(decoded_key, hinted_key),
        dropped_sounds=math.log1p(max(len(decoded_key) - len(hinted_key), 0) / 2),
        changes_contrast=float(_changes_contrast(edit.decoded, edit.hinted)),
        matched_words=math.log1p(matched_count),
        uncertainty=math.log(max(1 - scorer.estimate_confidence(edit), 0.005)),
        is_interjection=float(not (edit.before or edit.after) and bool(INTERJECTION.fullmatch(edit.decoded))),
    )


def compute_log_odds(edit: Edit, matched_count: int, scorer: Scorer | None, language: str) -> float:
    """That `edit.hinted` was said. Without a `scorer`, only a homophone can be."""
    if is_homophone(edit.decoded, edit.hinted, language):
        return math.inf
    if scorer is None:
        return -math.inf
    features = compute_features(edit, matched_count, scorer, language)
    return sum(weight * value for weight, value in zip(scorer.weights, features, strict=True))


def _changes_contrast(decoded: str, hinted: str) -> bool:
    """Talkers do say the opposite of a hint, or another number, so such words are seldom misrecognitions."""
    letters = hinted.replace(" ", "")
    for word in set(decoded.split()) - set(hinted.split()):
        if NUMBER.fullmatch(word) or (NEGATION.fullmatch(word) and not _shares_prefix(word, letters)):
            return True
    return any(_is_negation_of(word, decoded.split()) for word in set(hinted.split()) - set(decoded.split()))


def _is_negation_of(word: str, decoded_words: list[str]) -> bool:
    stem = re.sub("^(un|de|dis|non|in)", "", word)
    is_negative = word in ("not", "cannot", "never", "without") or word.endswith("n't")
    return (is_negative and word.replace("'", "") not in decoded_words) or (
        stem != word and stem in decoded_words
    )


def _shares_prefix(word: str, letters: str) -> bool:
    """Whether both begin with the same negative prefix, as "decaf" and "decaff" do."""
    return word[:2] in ("un", "de", "di") and "'" not in word and letters.startswith(word[:2])
