"""Keeps a folder of recordings within its cap. It deletes only what the recorder made and named."""

import logging
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from robot_listen.plain import plain
from robot_listen.recording.format import MANIFEST, Segment, segments

log = logging.getLogger(__name__)

RUN_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{12}")
UNFINISHED = "unfinished"  # the manifest's name while it is written
MANIFEST_BYTES = 4096  # counted with each segment, since a short run has only one


class Cap:
    """`root` must be resolved."""

    def __init__(self, root: Path, cap_bytes: int) -> None:
        self._cap_bytes = cap_bytes
        runs = sorted(manifest.parent for manifest in root.glob(f"*/{MANIFEST}"))
        own = list(filter(_is_own, runs))
        if spared := len(runs) - len(own):
            log.info("Renamed or linked runs in %s are kept, outside the cap: %d.", plain(root), spared)
        # Measured once: a large cap holds too many files to list at each rotation.
        self._sizes = {segment: _size(segment) for run in own for segment in segments(run)}

    def count(self, segment: Segment) -> None:
        """`segment` is finished, and the newest."""
        if (size := _size(segment)) > MANIFEST_BYTES:
            self._sizes[segment] = size
        else:  # a full disk leaves empty files at each try
            segment.delete()

    def make_room(self, needed_bytes: int, current_run: Path) -> None:
        """Deletes the oldest segments."""
        room = self._cap_bytes - needed_bytes
        if sum(self._sizes.values()) <= room:
            return
        # Since they were counted, runs may have been renamed, moved away and linked, or deleted.
        own = set(filter(_is_own, {segment.stem.parent for segment in self._sizes}))
        self._sizes = {segment: size for segment, size in self._sizes.items() if segment.stem.parent in own}
        excess, deleted = sum(self._sizes.values()) - room, Counter[Path]()
        while excess > 0 and self._sizes:
            oldest = next(iter(self._sizes))
            excess -= self._sizes.pop(oldest)
            oldest.delete()
            deleted[oldest.stem.parent] += 1
        for run, count in deleted.items():
            what = "segment" if count == 1 else f"{count} segments"
            log.info("Deleted the oldest %s of %s to keep within record_cap_mb.", what, plain(run))
            if run != current_run:
                remove_if_empty(run)


def remove_if_empty(run: Path) -> None:
    """No cap counts a run without segments, and a supervisor may try a failing start every few seconds."""
    with suppress(OSError):
        files = list(run.iterdir())
        if _is_own(run) and all(path.name in (MANIFEST, UNFINISHED) for path in files):
            for path in files:
                path.unlink()
            run.rmdir()


def _is_own(run: Path) -> bool:
    return bool(RUN_NAME.fullmatch(run.name)) and run.is_dir() and run.resolve() == run


def _size(segment: Segment) -> int:
    return MANIFEST_BYTES + sum(path.stat().st_size for path in segment.files())
