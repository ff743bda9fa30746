from types import SimpleNamespace

import numpy as np
import pytest

from replay.transcription.voice_clusters import BATCH_SIZE, cluster_voices, reassign_voices
from robot_listen.attention.people import People
from robot_listen.attention.voiceprint import Voiceprint, shipped_encoder


def make_embeddings(speakers, seed=0):
    """Those of one speaker have a cosine of about 0.7."""
    random, size = np.random.default_rng(seed), shipped_encoder().size
    vectors = random.standard_normal((8, size))[speakers] + 0.65 * random.standard_normal(
        (len(speakers), size)
    )
    return [Voiceprint((vector / np.linalg.norm(vector)).astype(np.float32), 3.0) for vector in vectors]


@pytest.mark.parametrize("count", [1, 7, 3 * BATCH_SIZE + 1])
def test_each_speaker_is_one_cluster_across_batches(count):
    speakers = np.random.default_rng(count).integers(0, 8, count)
    numbers = cluster_voices(make_embeddings(speakers))
    assert None not in numbers
    assert len(set(zip(speakers, numbers, strict=True))) == len(set(speakers)) == len(set(numbers))


def test_too_little_speech_gets_no_voice():
    strong, other = make_embeddings([0, 1])
    assert cluster_voices([None, strong, other._replace(weight=0.1)])[::2] == [None, None]
    assert cluster_voices([]) == []


def test_name_follows_the_cluster_and_not_the_live_voice():
    enrolled, *embeddings = make_embeddings([0, 0, 1, 0])
    (people := People()).enrol("Ada", enrolled)
    finals = [SimpleNamespace(voice=1, person="Ada") for _ in embeddings]
    reassign_voices(finals, embeddings, people)
    assert [final.person for final in finals] == ["Ada", None, "Ada"]
    assert finals[0].voice == finals[2].voice != finals[1].voice
