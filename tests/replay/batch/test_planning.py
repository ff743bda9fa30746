"""What a replay settles before it hears a clip."""

import pytest

from replay.batch.planning import plan
from replay.bundled import FOLDER
from replay.datasets.discovery import find_clips
from robot_listen import ListenError
from robot_listen.config import Config


def planned(paced=False, **settings):
    (task,) = plan(find_clips([FOLDER / "demo.flac"]), Config(**settings), paced=paced, yaw=True)
    return task.config


@pytest.mark.parametrize(("paced", "model"), [(False, "whisper-small"), (True, "whisper-base")])
def test_asr_auto_takes_a_model_that_knows_the_language(paced, model):
    assert planned(paced, language="de").asr == model


@pytest.mark.parametrize(
    ("asr", "language", "cause"), [("whisper-base.en", "de", "only English"), ("none", "german", "ISO 639-1")]
)
def test_a_language_that_cannot_be_heard_is_refused_before_the_first_clip(asr, language, cause):
    with pytest.raises(ListenError, match=cause):
        planned(asr=asr, language=language)
