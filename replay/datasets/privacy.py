"""Whether what is heard in a clip must be kept from the machine's other users."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from robot_listen.recording.format import MANIFEST


def is_private(clips: Iterable[Path], output: Path) -> bool:
    """True for a robot's recording, and for a clip that is closed to some who can reach `output`."""
    files = {Path(os.path.realpath(clip)) for clip in clips}
    folders = {file.parent for file in files}
    folders |= {above for folder in folders for above in folder.parents}
    return (
        any(os.path.isfile(place / MANIFEST) for place in files | folders)
        or any(_lacks(file, stat.S_IROTH) for file in files)
        or any(_lacks(folder, stat.S_IXOTH) for folder in folders - set(output.resolve().parents))
    )


def _lacks(path: Path, permission: int) -> bool:
    return os.path.exists(path) and not path.stat().st_mode & permission
