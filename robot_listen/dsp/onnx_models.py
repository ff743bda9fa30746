"""Opens the small networks that run on every step."""

from functools import lru_cache
from pathlib import Path

import onnxruntime


@lru_cache(maxsize=16)  # all of a listener's; training opens ever new ones
def open_model(path: Path) -> onnxruntime.InferenceSession:
    """One thread: these models are too small to share out, and idle pool threads spin."""
    onnxruntime.disable_telemetry_events()  # in case the host program imported it first
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
