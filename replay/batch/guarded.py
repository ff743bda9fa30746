"""Recognition on the spot, which outlives a recogniser that throws or hangs."""

from collections.abc import Callable
from dataclasses import replace

from robot_listen.recognition.guard import Guard, RecogniserHung, RecogniserUnusable
from robot_listen.recognition.jobs import InlineRunner, Job, Result
from robot_listen.recognition.protocol import Recogniser, Request, Transcript

HANG_S = 180.0  # for at most 24 s of speech
MAX_HUNG = 3


class GuardedRunner(InlineRunner, Recogniser):
    """A runner and recogniser for one listener at a time. It loads on first use, and again after a hang."""

    def __init__(self, load: Callable[[], Recogniser | None]) -> None:
        super().__init__(self)
        self._guard = Guard(load, MAX_HUNG, "Choose another with --asr.")
        self.failures: list[str] = []  # why words of this clip are missing
        self.spoken_texts: dict[str, str] = {}  # for the texts of this clip, with digits as they were said

    def reset(self) -> None:
        self.collect()
        self.failures, self.spoken_texts = [], {}

    def _recognise(self, job: Job) -> Result:
        earlier = len(self.failures)
        result = super()._recognise(job)
        if len(self.failures) == earlier:
            return result
        if job.kind != "final":
            self.failures.pop()  # a lost partial loses no words
        return Result(job, "error")

    def decode_request(self, request: Request) -> Transcript:
        try:
            self._guard.load()
        except Exception as error:
            raise RecogniserUnusable(f"Cannot load the recogniser. {error}") from error
        try:
            transcript = self._guard.ask(replace(request, needs_spoken_text=not request.partial), HANG_S)
        except Exception as error:
            cause = error if isinstance(error, RecogniserHung) else f"The recogniser failed with {error!r}."
            self.failures.append(f"{cause} Words are missing: try again, or change --asr.")
            return Transcript("")
        if transcript.spoken_text:
            self.spoken_texts[transcript.text] = transcript.spoken_text
        return transcript
