"""The work of a first start, done in processes that end with it.

Converting the model and compiling the kernels would each leave some 170 MB in the service for good.
"""

import logging
import os
import signal
import subprocess
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from robot_listen.arrays import load_array
from robot_listen.dsp.fingerprint import FINGERPRINT, PACKAGE
from robot_listen.errors import ListenError
from robot_listen.recognition.models import ensure_model, fetched_so_far, is_cached, split_model_names
from robot_listen.recognition.models_cache import cache_folder
from robot_listen.settings import Settings

log = logging.getLogger(__name__)

REPORT_EVERY_S = 0.25


def prepare(asr: str, report: Callable[[str, int], None]) -> None:
    """
    Call before anything large is loaded, so that the peaks do not add up. While there is work, it keeps
    calling `report` with what that is, and the bytes downloaded for it.
    """
    for name in split_model_names(asr):
        if not is_cached(name):
            _prepare_model(name, report)
    stamp, build_id = cache_folder().with_name("compiled"), _build_id()
    with suppress(OSError):
        if stamp.read_bytes() == build_id:
            return
    log.info("Compiling. After an install or an update, this takes about half a minute.")
    _in_subprocess("Compiling", partial(report, "Compiling", 0))
    with suppress(OSError):  # with a read-only cache, each start spends a second on finding nothing to do
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.write_bytes(build_id)


def _prepare_model(name: str, report: Callable[[str, int], None]) -> None:
    task = f"Preparing {name}"
    _in_subprocess(task, lambda: report(task, fetched_so_far(name)), name)


def _build_id() -> bytes:
    """Changes when numba may have to compile. To ask numba, the service would have to load it."""
    numba = find_spec("numba")
    assert numba is not None and numba.origin is not None  # noqa: PT018
    facts = [os.environ.get("NUMBA_CACHE_DIR"), PACKAGE, FINGERPRINT, os.stat(numba.origin).st_mtime_ns]
    return b"%x" % zlib.crc32(ascii(facts).encode())


def _in_subprocess(task: str, meanwhile: Callable[[], None], *arguments: str) -> None:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *arguments],
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # this copy, whether installed or not
    ) as child:
        try:
            complaint = None
            while complaint is None:
                meanwhile()
                with suppress(subprocess.TimeoutExpired):
                    complaint, _ = child.communicate(timeout=REPORT_EVERY_S)
        finally:
            child.kill()
    if child.returncode:
        raise ListenError(
            os.fsdecode(complaint)
            or f"{task} ended with status {child.returncode}. If memory ran out, free some and start again."
        )


def _compile() -> None:
    from robot_listen.warm_up import warm_up

    array, settings = load_array("respeaker-usb"), Settings()  # its loopback needs every kernel
    warm_up(array, settings.vad, settings.recognition)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    logging.basicConfig(format="%(message)s")
    logging.getLogger("robot_listen").setLevel(logging.INFO)
    try:
        if sys.argv[1:]:
            ensure_model(sys.argv[1])
        else:
            _compile()
    except ListenError as error:
        sys.stdout.buffer.write(os.fsencode(str(error)))
        sys.exit(1)
