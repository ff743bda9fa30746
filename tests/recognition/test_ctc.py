"""Decoding, scoring and alignment of CTC scores, on a tokenizer of four tokens."""

from itertools import groupby, product

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from robot_listen.recognition.ctc import CtcScores, CtcTokenizer
from robot_listen.recognition.parakeet.skipped_speech import find_skipped_frames

TOKENS = ["<unk>", "▁g", "o", "<pad>"]
BLANK = 3


@pytest.fixture
def tokenizer(tmp_path):
    tokenizer = Tokenizer(models.Unigram([(token, -1.0) for token in TOKENS], unk_id=0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    (tmp_path / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    return CtcTokenizer(tmp_path / "tokenizer.json")


def make_scores(path, tokenizer):
    probabilities = 0.05 + 0.8 * np.eye(len(TOKENS), dtype=np.float32)[path]
    return CtcScores(np.log(probabilities), 0.5, tokenizer)


def test_greedy_decoding_merges_repeats_and_times_words(tokenizer):
    transcript = make_scores([BLANK, 1, 1, 2, BLANK, 2, BLANK, 1, 0, BLANK], tokenizer).decode_greedy()
    assert transcript.text == "goo g"
    assert [(word.start, word.end) for word in transcript.words] == [(0.5, 3.0), (3.5, 4.5)]
    assert transcript.words[0].confidence == pytest.approx(0.85**3)
    assert transcript.confidence == pytest.approx(0.85)


@pytest.mark.parametrize("path", [[BLANK, BLANK], [0]])
def test_scores_without_letters_give_no_text(tokenizer, path):
    transcript = make_scores(path, tokenizer).decode_greedy()
    assert (transcript.text, transcript.confidence, transcript.words) == ("", None, None)


@pytest.mark.parametrize(("token_probability", "expected"), [(0.01, []), (0.3, [slice(0, 19)])])
def test_a_gap_with_probability_on_tokens_counts_as_skipped_speech(tokenizer, token_probability, expected):
    gap = np.tile([0, token_probability, 0, 1 - token_probability], (20, 1))
    probabilities = np.vstack([gap, np.eye(len(TOKENS))[[1, 2, BLANK]]]) + 1e-6
    assert list(find_skipped_frames(CtcScores(np.log(probabilities), 0.08, tokenizer))) == expected


@pytest.mark.parametrize("text", ["", "g", "go", "goo", "go g", "g g g", "gooo go"])
@pytest.mark.parametrize("seed", range(3))
def test_viterbi_equals_exhaustive_search(tokenizer, text, seed):
    log_probs = np.log(np.random.default_rng(seed).dirichlet(np.ones(len(TOKENS)), 5)).astype(np.float32)
    token_ids = tokenizer.encode(text)
    expected = max(
        (
            log_probs[range(5), path].sum()
            for path in product(range(len(TOKENS)), repeat=5)
            if [token for token, _ in groupby(path) if token != BLANK] == token_ids
        ),
        default=-np.inf,
    )
    scores = CtcScores(log_probs, 0.08, tokenizer)
    assert scores.score_text(text) == pytest.approx(expected, abs=1e-4)
    assert scores.align_text(text).text == (text if np.isfinite(expected) else "")
