"""NeMo's FastConformer from a .nemo file, on CUDA where there is a GPU."""

import logging
import os
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from robot_listen.errors import ListenError
from robot_listen.recognition.models_cache import stop_hub_telemetry
from robot_listen.recognition.protocol import Recogniser, Request, Transcript
from robot_listen.settings import RecognitionSettings
from robot_listen.units import RATE

SHORTEST = RATE // 5  # samples: NeMo normalises features over time, which takes several frames


class NemoRecogniser(Recogniser):
    def __init__(self, path: Path, settings: RecognitionSettings) -> None:
        self._lock = threading.Lock()  # NeMo's transcribe changes the model's state while it runs
        self._model = _restore(path)
        _choose_decoder(self._model, settings)
        if (rate := self._model.cfg.preprocessor.get("sample_rate", RATE)) != RATE:
            raise ListenError(f"{path} is a model for {rate} Hz audio. Use one for {RATE} Hz.")
        import torch

        torch.set_num_threads(settings.threads)
        self.transcribe(np.ones(SHORTEST, np.float32))  # the first call is slow: make it before audio flows

    def decode_request(self, request: Request) -> Transcript:
        samples = request.samples
        if not samples.any():
            return Transcript("")
        audio = np.pad(samples, (0, max(0, SHORTEST - len(samples)))).astype(np.float32)
        with self._lock:
            (hypothesis,) = self._model.transcribe(audio=[audio], verbose=False)
        # SentencePiece writes "⁇" for a token that it does not know.
        return Transcript(" ".join(hypothesis.text.replace("⁇", " ").split()))


def _restore(path: Path) -> Any:
    stop_hub_telemetry()
    for variable, value in (("WANDB_MODE", "disabled"), ("WANDB_ERROR_REPORTING", "false")):
        os.environ.setdefault(variable, value)
    # NeMo logs pages to stdout, where events may be going. It resets its level, but not this switch.
    logging.getLogger("nemo_logger").disabled = True
    logging.getLogger("nv_one_logger").setLevel(logging.ERROR)
    # The context also takes back the display of warnings, which NeMo sends to its own logger.
    with warnings.catch_warnings(action="ignore"):
        try:
            from nemo.collections.asr.models import ASRModel
        except ImportError as error:
            raise ListenError(f'Cannot import NeMo: {error}. Run `pip install ".[nemo]"` again.') from error
        try:
            # With no map_location, NeMo takes CUDA when it is there.
            return ASRModel.restore_from(restore_path=str(path)).eval()
        except Exception as error:  # tar, YAML, torch and NeMo each have their own
            raise ListenError(
                f"Cannot load {path} as a NeMo speech recogniser ({type(error).__name__}: {error}). "
                "If the file is damaged, delete it and fetch it again."
            ) from error


def _choose_decoder(model: Any, settings: RecognitionSettings) -> None:
    from omegaconf import OmegaConf

    # A model that is not a hybrid has one decoder, whatever the setting says.
    hybrid = hasattr(model, "ctc_decoder")
    decoder = settings.decoder if hybrid else "rnnt" if hasattr(model, "joint") else "ctc"
    beam_search = {"rnnt": "malsd_batch", "ctc": "beam_batch"}[decoder]
    decoding = {
        "strategy": beam_search if settings.beam_size > 1 else "greedy_batch",
        "beam": {"beam_size": settings.beam_size, "return_best_hypothesis": True},
    }
    choice = {"decoder_type": decoder} if hybrid else {}
    model.change_decoding_strategy(decoding_cfg=OmegaConf.create(decoding), **choice)
