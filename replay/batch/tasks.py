"""What goes to a worker for each clip, and what comes back."""

from pathlib import Path

from msgspec import Struct

from replay.datasets.audio_files import audio_paths
from replay.datasets.bags import list_bag_files
from replay.datasets.takes import Take
from replay.datasets.yaw_files import yaw_path
from robot_listen.config import Config
from robot_listen.events import Final


class Task(Struct, frozen=True, kw_only=True):
    path: Path
    name: str
    config: Config  # with its array and recogniser resolved
    yaw: bool = True
    events: bool = False
    partials: bool = False
    enhanced: Path | None = None  # how the names of the utterances' audio files begin
    private: bool = False  # those files are for their owner alone
    take: Take | None = None  # where each microphone has a file of its own
    target_samples: tuple[Path, ...] = ()  # other speech of the one whom the row is to be of
    refusal: str | None = None  # why the clip cannot be heard, where that is known beforehand

    @property
    def audio_paths(self) -> list[Path]:
        return list(self.take.files) if self.take else list_bag_files(self.path) or audio_paths(self.path)

    @property
    def yaw_clip(self) -> Path:
        """The clip that the yaw file is named after."""
        names = (self.take.whole, *self.take.files) if self.take else ()
        return next(filter(yaw_path, names), self.path)


class Outcome(Struct, kw_only=True):
    azimuth_deg: float | None = None  # None: no sign of speech, or no usable audio
    text: str = ""  # in the labels' style
    guessed: bool = False  # nothing passed the live thresholds
    sought_target: bool = False  # others' speech did not count
    problem: str | None = None
    faults: list[str] = []  # of the channels left out at the end of the clip, with their remedies
    observations: list[bytes] = []  # of the array, packed. They hold nothing of the words or the voice
    events: bytes = b""  # JSON lines, gzipped so that an hour of them stays small
    enhanced: list[bytes] = []  # the files written, whose names need not be text
    enhanced_finals: list[Final] = []  # of those files, in their order
