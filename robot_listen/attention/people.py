"""The enrolled people's speaker embeddings, in memory or in a private directory. See docs/voices.md."""

import logging
import os
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from robot_listen.attention import voice_files
from robot_listen.attention.voice_files import MAX_PRINTS, Prints
from robot_listen.attention.voiceprint import Voiceprint, pooled, shipped_encoder
from robot_listen.control import Forget, checked, normalise_name
from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.settings import MAX_PHRASE_CHARACTERS

MAX_PEOPLE = 1000

log = logging.getLogger(__name__)


class VoiceMismatch(ListenError):
    """The name is enrolled with a different voice."""


class People:
    """With a `folder`, every change is written to it at once. Without, the people last as long as this."""

    def __init__(self, folder: Path | str | None = None) -> None:
        self._directory = None if folder is None else Path(folder).expanduser()
        self._prints: dict[str, Prints] = {}
        self._stamps: dict[Path, tuple[int, int]] = {}  # inode and modification time, when last read
        self._contents: dict[Path, tuple[str, Prints]] = {}  # of the valid files
        if problems := self._reload():
            raise problems[0]

    @property
    def prints(self) -> Mapping[str, Prints]:
        """By name. It follows what other programs enrol and forget in the directory."""
        for problem in self._reload():
            log.warning(plain(problem))
        return self._prints

    def is_enrolled(self, person: str) -> bool:
        """Cheap enough for each audio block: it lists the directory only if the person's file is gone."""
        return any(map(os.path.exists, self._get_paths(person))) or person in self.prints

    def log_odds(self, heard: Voiceprint) -> dict[str, float]:
        """By name: that `heard` is of that person, from even odds."""
        people = self.prints
        each = iter(shipped_encoder().log_odds(heard, [one for prints in people.values() for one in prints]))
        return {person: max(islice(each, len(prints))) for person, prints in people.items()}

    def in_memory(self) -> "People":
        """A copy whose changes reach no directory."""
        copy = People()
        copy._prints = dict(self.prints)
        return copy

    def check(self, person: str) -> None:
        """Raises `ListenError` if `person` could not be enrolled."""
        check_name(person := normalise_name(person))
        if person not in self.prints and len(self._prints) >= MAX_PEOPLE:
            raise ListenError(f"{MAX_PEOPLE} people are enrolled, which is the limit. Forget somebody first.")
        if self._directory is not None:
            voice_files.check_writable(self._directory, voice_files.MAX_FILE_BYTES)
            self._read_prints(self._directory, person)  # a file that cannot be read must not be replaced

    def check_directory(self) -> None:
        """Raises `ListenError` if nobody could be forgotten."""
        if self._directory is not None:
            voice_files.check_writable(self._directory)

    def enrol(self, person: str, voiceprint: Voiceprint, *, force: bool = False) -> None:
        """Adds to what is known of `person`. Without `force`, a different voice raises `VoiceMismatch`."""
        self.check(person := normalise_name(person))
        if self._directory is None:
            self._prints[person] = _add_print(person, self._prints.get(person, ()), voiceprint, force)
            return
        with voice_files.lock_directory(self._directory, create=True):
            prints = _add_print(person, self._read_prints(self._directory, person), voiceprint, force)
            voice_files.write_person(self._directory, person, prints)
            for path in self._get_paths(person):
                if path.name != voice_files.get_file_name(person):  # another spelling, now merged
                    path.unlink(missing_ok=True)

    def forget(self, person: str) -> None:
        if self._directory is None:
            self._prints.pop(normalise_name(person), None)
        else:
            voice_files.delete_person(self._directory, person)

    def _get_paths(self, person: str) -> list[Path]:
        return [path for path, (name, _) in self._contents.items() if name == person]

    def _read_prints(self, directory: Path, person: str) -> Prints:
        """From the files, since two writes within one clock tick can leave the same stamp."""
        paths = sorted({directory / voice_files.get_file_name(person), *self._get_paths(person)})
        return tuple(
            one for path in paths if os.path.lexists(path) for one in voice_files.read_person(path)[1]
        )

    def _reload(self) -> list[ListenError]:
        """Reads the files that have changed. Returns what is wrong with them."""
        if self._directory is None:
            return []
        try:
            stamps = _read_stamps(self._directory)
        except OSError as error:
            cause = f"Cannot read the people in {self._directory}: {error.strerror}."
            return [ListenError(f"{cause} Give a directory of the user who runs the listener.")]
        problems = []
        for path in [path for path, stamp in self._stamps.items() if stamps.get(path) != stamp]:
            del self._stamps[path]
            self._contents.pop(path, None)
        if len(stamps) > MAX_PEOPLE:
            problems.append(ListenError(f"{self._directory} holds over {MAX_PEOPLE} people. Forget some."))
        for path in () if problems else sorted(stamps.keys() - self._stamps.keys()):
            self._stamps[path] = stamps[path]
            try:
                self._contents[path] = voice_files.read_person(path)
            except ListenError as error:
                problems.append(error)
        self._prints = {}
        for person, prints in self._contents.values():
            self._prints[person] = self._prints.get(person, ()) + prints
        return problems


def check_name(person: str) -> None:
    with suppress(ListenError):
        has_controls = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in person)
        if not has_controls and checked(Forget(person)):
            return
    raise ListenError(
        f"{person[:MAX_PHRASE_CHARACTERS]!r} is no usable name. "
        f"Give one line of up to {MAX_PHRASE_CHARACTERS} characters, with a letter or a digit."
    )


def check_same_voice(person: str, prints: Sequence[Voiceprint], voiceprint: Voiceprint) -> None:
    """Raises `VoiceMismatch` if `voiceprint` is more likely another speaker's than that of `prints`."""
    if prints and shipped_encoder().log_odds(voiceprint, prints).max() < 0:
        raise VoiceMismatch(
            f"{person!r} is enrolled with a different voice, so nothing was stored. "
            "Choose another name, or forget that person first."
        )


def _add_print(person: str, prints: Prints, voiceprint: Voiceprint, force: bool) -> Prints:
    if not force:
        check_same_voice(person, prints, voiceprint)
    retained = list(prints)
    log_odds = shipped_encoder().log_odds(voiceprint, retained)
    if log_odds.max(initial=0) > 0:
        voiceprint = pooled([voiceprint, retained.pop(int(log_odds.argmax()))])
    return (*retained, voiceprint)[-MAX_PRINTS:]


def _read_stamps(directory: Path) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for path in voice_files.list_files(directory):
        if path.name.endswith(voice_files.SUFFIX) and not path.name.startswith("."):
            with suppress(FileNotFoundError):  # another process has just deleted it
                status = path.stat()
                stamps[path] = status.st_ino, status.st_mtime_ns
    return stamps
