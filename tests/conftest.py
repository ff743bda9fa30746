import os

import pytest
from platformdirs import user_cache_path

from robot_listen import load_recogniser

# Tests that move XDG_CACHE_HOME for an empty model cache would otherwise each compile the kernels.
os.environ.setdefault("NUMBA_CACHE_DIR", str(user_cache_path("robot-listen") / "numba"))


@pytest.fixture(scope="session")
def recogniser():
    return load_recogniser("whisper-base.en")
