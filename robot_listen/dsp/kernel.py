"""How hot loops are compiled."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

from robot_listen.dsp.fingerprint import FINGERPRINT

Function = TypeVar("Function", bound=Callable[..., object])

TINY = 1e-24  # a power far below any microphone's noise, yet well above float32's denormal numbers


def kernel(function: Function) -> Function:
    """Compiles on first use, keeps the result on disk, and releases the GIL while it runs."""
    # numba checks only a kernel's own file, though its code holds the kernels and constants of others. After
    # an update it would run old code, or crash. So each kernel's name in the cache stands for all of them.
    function.__qualname__ += f"_{FINGERPRINT:x}"
    dispatcher = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    _enable_disk_cache(dispatcher)
    return cast(Function, dispatcher)


def _enable_disk_cache(dispatcher: Any) -> None:
    """In NUMBA_CACHE_DIR or the user's cache, if that is writable.

    numba's own default and fallback is beside the source. pip would leave those files behind when it
    uninstalls the package, and they would shadow a later editable install.
    """
    config: Any = numba.config
    host_directory = config.CACHE_DIR
    directory = host_directory or str(user_cache_path("robot-listen") / "numba")
    with suppress(OSError):
        os.makedirs(directory, exist_ok=True)
    if os.access(directory, os.W_OK) and os.path.isdir(directory):
        config.CACHE_DIR = directory  # read once by `enable_caching`; the host program keeps its own value
        try:
            dispatcher.enable_caching()
        finally:
            config.CACHE_DIR = host_directory
