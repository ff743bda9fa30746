"""The order in which the worker takes jobs, and what it does when the recogniser fails."""

import queue
import threading

import numpy as np
import pytest

from robot_listen import ListenError
from robot_listen.recognition.jobs import Hints, InlineRunner, Job
from robot_listen.recognition.protocol import Transcript
from robot_listen.service.worker import MAX_WAITING_FINALS, Worker
from tests.support.running import until


class Numbered:
    def __init__(self, number):
        self.number = number

    def clean(self):
        return np.float32([self.number])


class Gated:
    """A recogniser that answers with the excerpt's number when the test lets it. 13 makes it throw."""

    def __init__(self):
        self.entered, self.gate, self.woken = queue.Queue(), threading.Semaphore(0), threading.Event()
        self.calls = []

    def transcribe(self, samples):
        self.calls.append(int(samples[0]))
        self.entered.put(None)
        self.gate.acquire()
        if samples[0] == 13:
            raise RuntimeError("broken")
        return Transcript(str(int(samples[0])))


@pytest.fixture
def model():
    model = Gated()
    yield model
    model.gate.release(100)


def start(model, first, timeout_s=60):
    worker = Worker(lambda: model, model.woken.set, timeout_s)
    worker.submit(first)
    model.entered.get(timeout=30)
    return worker


def results(worker, count):
    found = []
    until(lambda: found.extend(worker.collect()) or len(found) >= count, 30)
    return [(r.job.kind, r.job.utterance, r.status, r.transcript.text) for r in found]


def test_finals_go_first_then_drafts_and_only_the_newest_partial(model):
    worker = start(model, Job("partial", 1, Numbered(1)))
    for kind, utterance, number in [("partial", 1, 2), ("partial", 1, 3), ("draft", 2, 4), ("final", 3, 5)]:
        worker.submit(Job(kind, utterance, Numbered(number)))
    model.gate.release(10)
    assert results(worker, 4) == [
        ("partial", 1, "ok", "1"),
        ("final", 3, "ok", "5"),
        ("draft", 2, "ok", "4"),
        ("partial", 1, "ok", "3"),
    ]
    assert model.calls == [1, 5, 4, 3]
    assert worker.dropped == {"partials": 1, "finals": 0}


@pytest.mark.parametrize("finished", [True, False])
def test_a_draft_serves_its_final(model, finished):
    excerpt = Numbered(7)
    worker = start(model, Job("draft", 1, excerpt))
    if finished:
        model.gate.release()
        assert results(worker, 1) == [("draft", 1, "ok", "7")]
    worker.submit(Job("final", 1, excerpt))
    model.gate.release()
    assert results(worker, 1) == [("final", 1, "ok", "7")]
    assert model.calls == [7]


def test_a_draft_is_not_used_once_speech_has_resumed(model):
    worker = start(model, Job("draft", 1, Numbered(7)))
    worker.submit(Job("final", 1, Numbered(8)))
    model.gate.release(2)
    assert results(worker, 2) == [("draft", 1, "ok", "7"), ("final", 1, "ok", "8")]


def test_every_final_is_answered_under_overload_and_at_the_end(model):
    worker = start(model, Job("final", 0, Numbered(0)))
    for number in range(1, MAX_WAITING_FINALS + 3):
        worker.submit(Job("final", number, Numbered(number)))
    assert results(worker, 2) == [("final", 1, "dropped", ""), ("final", 2, "dropped", "")]
    worker.abandon()
    rest = results(worker, MAX_WAITING_FINALS + 1)
    assert [utterance for _, utterance, _, _ in rest] == [0, *range(3, MAX_WAITING_FINALS + 3)]
    assert worker.dropped["finals"] == MAX_WAITING_FINALS + 3


def test_a_recogniser_that_throws_costs_one_final(model):
    worker = start(model, Job("final", 1, Numbered(13)))
    model.gate.release(2)
    assert results(worker, 1) == [("final", 1, "error", "")]
    assert "RuntimeError" in worker.problem
    worker.submit(Job("final", 2, Numbered(2)))
    assert results(worker, 1) == [("final", 2, "ok", "2")]
    assert worker.problem is None


def test_a_draft_that_hangs_costs_its_final_and_no_second_model(model):
    excerpt = Numbered(7)
    worker = start(model, Job("draft", 1, excerpt), timeout_s=1)
    worker.submit(Job("final", 1, excerpt))
    assert results(worker, 1) == [("final", 1, "error", "")]
    assert (model.calls, worker.failure) == ([7], None)


def test_a_hung_recogniser_is_replaced_once_and_then_ends_the_service(model):
    spare = Gated()
    spare.gate.release()
    worker = Worker(iter([model, spare]).__next__, lambda: None, timeout_s=1)
    for number in range(1, 5):
        worker.submit(Job("final", number, Numbered(number)))
    assert [status for _, _, status, _ in results(worker, 4)] == ["error", "ok", "error", "error"]
    assert isinstance(worker.failure, ListenError)
    spare.gate.release()


@pytest.mark.parametrize("threaded", [False, True])
def test_a_request_carries_its_hints_and_a_draft_serves_only_the_same_hints(threaded):
    asked = []

    class Guided:
        def transcribe_request(self, request):
            asked.append((request.language, request.vocabulary))
            return Transcript(" ".join(request.vocabulary))

    runner = Worker(Guided, lambda: None, 60) if threaded else InlineRunner(Guided())
    for utterance, name in enumerate(["Ada", "Bo"]):
        excerpt = Numbered(utterance)
        for kind, expected in (("draft", "Ada"), ("final", name)):
            runner.submit(Job(kind, utterance, excerpt, hints=Hints("de", (expected,))))
            assert results(runner, 1) == [(kind, utterance, "ok", expected)]
    assert asked == [("de", ("Ada",)), ("de", ("Ada",)), ("de", ("Bo",))]


def test_a_recogniser_that_takes_only_samples_is_given_no_more(model):
    model.gate.release()
    worker = start(model, Job("final", 1, Numbered(7), hints=Hints("de", ("Ada",))))
    assert results(worker, 1) == [("final", 1, "ok", "7")]
