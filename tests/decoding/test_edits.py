"""With equal acoustic support, a hint repairs a spelling but does not change the meaning."""

import pytest

from robot_listen.decoding.edits import Edit, compute_log_odds
from robot_listen.decoding.weights import CTC_WEIGHTS


class StubScorer:
    """Prefers the decoded words by 6 nats."""

    weights = CTC_WEIGHTS

    def __init__(self, decoded):
        self._decoded = decoded

    def score_words(self, before, words, after):
        return 0.0 if words == self._decoded else -6.0

    def estimate_confidence(self, edit):
        return 0.5


@pytest.mark.parametrize(
    ("decoded", "hinted", "expected"),
    [
        ("moker", "mocha", True),
        ("desert", "dessert", True),
        ("unlock", "lock", False),
        ("lock", "unlock", False),
        ("can't", "can", False),
        ("did", "didn't", False),
        ("fifty", "fifteen", False),
        ("off", "on", False),
    ],
)
def test_a_negation_or_a_number_needs_more_support(decoded, hinted, expected):
    log_odds = compute_log_odds(Edit("", decoded, hinted, "now"), 1, StubScorer(decoded), "en")
    assert (log_odds > 0) == expected
