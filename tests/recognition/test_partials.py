"""The text that comes while someone still speaks."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from robot_listen.events import TimedWord
from robot_listen.recognition.jobs import InlineRunner
from robot_listen.recognition.partials import join_partials
from robot_listen.recognition.protocol import Transcript
from robot_listen.recognition.words import split_text
from tests.support.listening import listen, of
from tests.support.running import words
from tests.support.scenes import free_field, speech


def test_partials_grow_and_settle(recogniser):
    events = listen(free_field(speech(6)[0], 0), recogniser, partials=True)
    partials, (final,) = of("partial", events), of("final", events)
    assert partials[0].at - final.start < 0.6
    assert max(later.at - earlier.at for earlier, later in pairwise(partials)) <= 1
    assert all(partial.text.startswith(partial.stable) for partial in partials)
    assert words(partials[-1].stable)[:5] == words(final.text)[:5]
    assert len(of("bearing", events)) / (final.at - of("speech_start", events)[0].at) == pytest.approx(
        10, abs=0.7
    )


def test_partials_of_long_speech_hear_only_its_tail_and_hold_all_its_words(recogniser):
    class Inline(InlineRunner):
        def submit(self, job):
            if job.kind != "draft":  # as if all were shed
                heard_s.append(len(job.excerpt.clean()) / 16000)
                super().submit(job)

    (mono, text), heard_s = speech(9), []
    events = listen(free_field(mono, 0), runner=Inline(recogniser), partials=True)
    assert max(heard_s[:-1]) < 4.1 < 7 < heard_s[-1]
    last = words(of("partial", events)[-1].text)
    assert len(words(text)) - 3 <= len(last) <= len(words(text))
    assert last[:-1] == words(text)[: len(last) - 1]


def test_partials_are_joined_without_word_times_too(recogniser):
    untimed = SimpleNamespace(transcribe=lambda samples: Transcript(recogniser.transcribe(samples).text))
    mono, text = speech(9)
    partials = of("partial", listen(free_field(mono, 0), untimed, partials=True))
    *earlier_words, _ = words(max(partials[:-1], key=lambda partial: len(partial.text)).text)
    assert len(earlier_words) >= len(words(text)) - 5
    assert earlier_words == words(text)[: len(earlier_words)]


def make_transcript(text, first_index):
    """Each word takes half a second."""
    indexed_words = enumerate(split_text(text), first_index)
    return Transcript(
        text, words=tuple(TimedWord(word, n / 2, (n + 1) / 2, 1.0) for n, word in indexed_words)
    )


@pytest.mark.parametrize(
    ("earlier", "tail", "tail_index", "expected"),
    [
        ("Go down to the main end.", "Own to the main entrance and", 1, "Go down to the main entrance and"),
        ("Open the door.", "the door and wait", 1, "Open the door and wait"),
        ("one two one two", "one two three", 2, "one two one two three"),
        ("no no no no", "no no no no", 2, "no no no no no no"),
        ("Turn left", "and stop", 2, "Turn left and stop"),
        ("Turn lift", "left now", 1, "Turn left now"),
        ("请带我去火车站", "去火车站的入口", 3, "请带我去火车站的入口"),
        ("窓口で", "もらいました。", 3, "窓口でもらいました。"),
        ("문을 열어 주", "열어 주세요 지금", 1, "문을 열어 주세요 지금"),
        ("", "and stop", 0, "and stop"),
    ],
)
def test_a_tail_continues_the_words_before_it(earlier, tail, tail_index, expected):
    result = join_partials(make_transcript(earlier, 0), make_transcript(tail, tail_index))
    assert result.text == expected
    assert [word.word for word in result.words] == split_text(expected)


def test_a_command_gives_its_words_before_the_wait_is_over(recogniser):
    mono, text = speech(11)
    events = listen(free_field(mono, 0), recogniser, partials=True)
    (final,), last = of("final", events), of("partial", events)[-1]
    assert words(last.text) == words(final.text) == words(text)
    assert last.at < final.at
