"""One number for all the sources that compiled kernels are made of. It needs no numba, so it is quick."""

import zlib
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
KERNEL_FOLDERS = ("dsp", "frontend", "localisation", "vad", "enhancement", "decoding")
SOURCES = [PACKAGE / "units.py"]
SOURCES += sorted(path for folder in KERNEL_FOLDERS for path in (PACKAGE / folder).rglob("*.py"))
FINGERPRINT = zlib.crc32(repr([(path.name, path.stat().st_mtime_ns) for path in SOURCES]).encode())
