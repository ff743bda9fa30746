"""Which texts call the robot."""

import pytest

from robot_listen import ListenError
from robot_listen.attention.wake import called
from robot_listen.cli.options import with_conversation
from robot_listen.config import Config


@pytest.mark.parametrize(
    ("text", "word", "is_call"),
    [
        ("Jarvis.", "Jarvis", True),
        ("Two teas, JARVIS, please", "Jarvis", True),
        ("Hey, robot!", "Hey Robot", True),
        ("Hey, you robot!", "Hey Robot", False),
        ("Computers are here.", "computer", False),
        ("Don't go.", "Don", False),
        ("Ju\u0308rgen, komm her", "Jürgen", True),
        ("你好小明请过来", "小明", True),
        ("小李明天来", "小明", False),
        ("자비스야 이리 와", "자비스", True),
        ("रोबो, इधर आओ", "रोबो", True),
        ("रोबा", "रोबो", False),
        ("", "_", False),
    ],
)
def test_a_call_has_the_whole_name(text, word, is_call):
    assert called(text, ("Marvin", word)) == (word if is_call else None)


def test_a_wake_word_without_a_recogniser_is_refused():
    with pytest.raises(ListenError, match="takes a recogniser"):
        with_conversation(Config(asr="none"), None, None, ["Jarvis"], False, None, False)
