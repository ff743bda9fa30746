"""Why a final is not `ok`. docs/events.md lists the reasons."""

from typing import Literal

from robot_listen.events import Rejection, Status
from robot_listen.plain import plain
from robot_listen.recognition.jobs import Result

OwnVoiceReason = Literal["playback_echo", "speaking_began"]  # decided before recognition

REASON_BY_STATUS: dict[Status, str] = {
    "no_speech": "no_words",
    "not_transcribed": "no_recogniser",
    "dropped": "overload",
    "error": "recogniser_failed",
}


def withhold_text(result: Result, status: Status, reason: str) -> Result:
    """`result` with its text moved into a rejection, where no wake word or intent is taken from it."""
    transcript = result.transcript
    return Result(
        result.job, status, rejection=Rejection(reason, plain(transcript.text), transcript.confidence)
    )


def get_rejection(result: Result) -> Rejection | None:
    if result.status == "ok":
        return None
    return result.rejection or Rejection(REASON_BY_STATUS.get(result.status, result.status))
