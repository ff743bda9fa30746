"""A program that embeds the listener keeps its other cores."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import os
from pathlib import Path
import numpy as np

pool = [task for task in Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()]

from robot_listen import load_recogniser
from tests.support.listening import listen, of
from tests.support.running import until
from tests.support.scenes import free_field, speech

def wakes(work):
    def naps():
        until(lambda: all("(sleeping)" in (task / "status").read_text() for task in pool))
        return [(task / "status").read_text().partition("voluntary_ctxt_switches")[2] for task in pool]
    before = naps()
    assert work()
    return naps() != before

scene, recogniser = free_field(speech(9)[0], 0), load_recogniser("whisper-base.en")
print(wakes(lambda: of("final", listen(scene, recogniser))), wakes(lambda: (np.eye(999) @ np.eye(999)).any()))
"""


@pytest.mark.usefixtures("recogniser")
@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="no pool to watch")
def test_listening_does_not_wake_numpys_threads_as_a_large_product_does():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "False True\n", done.stderr
