"""Builds a tiny hybrid FastConformer with NeMo's own classes, and overfits it on a few utterances."""

from pathlib import Path

import numpy as np
import sentencepiece
import soundfile
import torch
from nemo.collections.asr.models import EncDecCTCModelBPE, EncDecHybridRNNTCTCBPEModel
from omegaconf import OmegaConf
from scipy.signal import lfilter

from replay.bundled import FOLDER
from robot_listen.units import RATE, Floats
from tests.support.scenes import TEXTS, samples_of

SENTENCES = ["sentence-0", "sentence-1", "sentence-2"]  # those of the sample data set, in its order
WIDTH, STEPS, LEARNING_RATE = 64, 400, 3e-3
MODULES = "nemo.collections.asr.modules"


def write_tokenizer(folder: Path) -> None:
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS[name] for name in SENTENCES),
        model_prefix=str(folder / "tokenizer"),
        model_type="bpe",
        vocab_size=100,
        character_coverage=1.0,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    pieces = [line.split("\t")[0] for line in (folder / "tokenizer.vocab").read_text("utf-8").splitlines()]
    (folder / "vocab.txt").write_text("\n".join(pieces), "utf-8")


def configuration(tokenizer: Path) -> dict:
    """The published model's kinds of layer, narrow and few."""
    ctc = {"_target_": f"{MODULES}.ConvASRDecoder", "feat_in": WIDTH, "num_classes": -1, "vocabulary": []}
    return {
        "sample_rate": RATE,
        "model_defaults": {"enc_hidden": WIDTH, "pred_hidden": WIDTH},
        "tokenizer": {"dir": str(tokenizer), "type": "bpe"},
        "preprocessor": {
            "_target_": f"{MODULES}.AudioToMelSpectrogramPreprocessor",
            "sample_rate": RATE,
            "features": 80,
            "window_size": 0.025,
            "window_stride": 0.01,
            "n_fft": 512,
            "pad_to": 0,
        },
        "encoder": {
            "_target_": f"{MODULES}.ConformerEncoder",
            "feat_in": 80,
            "n_layers": 2,
            "d_model": WIDTH,
            "subsampling": "dw_striding",
            "subsampling_factor": 8,
            "subsampling_conv_channels": 16,
            "conv_kernel_size": 9,
        },
        "decoder": {
            "_target_": f"{MODULES}.RNNTDecoder",
            "prednet": {"pred_hidden": WIDTH, "pred_rnn_layers": 1, "dropout": 0.3},
        },
        "joint": {
            "_target_": f"{MODULES}.RNNTJoint",
            "jointnet": {"joint_hidden": WIDTH, "activation": "relu"},
        },
        "aux_ctc": {"ctc_loss_weight": 0.3, "decoder": ctc, "decoding": {"strategy": "greedy"}},
        "decoding": {"strategy": "greedy_batch", "greedy": {"max_symbols": 10}},
        "loss": {"loss_name": "default"},
    }


def takes(number: int) -> list[Floats]:
    """A sentence as spoken, and as each microphone of the sample data set heard it."""
    clean = samples_of(SENTENCES[number])
    heard = soundfile.read(FOLDER / f"sample/audio/test/test_{number:06}.flac", dtype="float32")[0]
    return [clean, clean, *heard[RATE : RATE + len(clean)].T]


def varied(take: Floats, random: np.random.Generator) -> torch.Tensor:
    """With other margins, colour and noise, since the listener hands over what it has cut and cleaned."""
    padded = np.pad(take, random.integers(0, RATE * 0.7, 2) * (random.random() > 0.2))
    noise = lfilter([1], [1, -random.uniform(0, 0.95)], random.standard_normal(len(padded)))
    noisy = padded + noise / noise.std() * 10 ** random.uniform(-4.5, -1.8)
    return torch.tensor(lfilter([1, random.uniform(-0.8, 0.5)], [1], noisy), dtype=torch.float32)


def transducer_loss(log_probs: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """log_probs: (frames, tokens + 1, classes), blank last. NeMo's own loss is too slow with no GPU."""
    waits = torch.nn.functional.pad(log_probs[..., -1], (0, 0, 1, 0)).cumsum(0)
    reached = waits[:-1, 0]
    for count, token in enumerate(tokens, start=1):
        emitted = reached + log_probs[:, count - 1, token]
        reached = waits[:-1, count] + (emitted - waits[:-1, count]).logcumsumexp(0)
    return -(reached[-1] + log_probs[-1, -1, -1])


def train(model: EncDecHybridRNNTCTCBPEModel) -> None:
    random = np.random.default_rng(0)
    material = [takes(number) for number in range(len(SENTENCES))]
    labels = [torch.tensor(model.tokenizer.text_to_ids(TEXTS[name])) for name in SENTENCES]
    tokens, token_counts = _batch(labels)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=STEPS, pct_start=0.1)
    model.train()
    for _ in range(STEPS):
        audio, lengths = _batch([varied(each[random.integers(len(each))], random) for each in material])
        encoded, frames = model(input_signal=audio, input_signal_length=lengths)
        predicted = model.decoder(targets=tokens, target_length=token_counts)[0]
        joint = model.joint(encoder_outputs=encoded, decoder_outputs=predicted).log_softmax(-1)
        loss = model.ctc_loss(
            log_probs=model.ctc_decoder(encoder_output=encoded),
            targets=tokens,
            input_lengths=frames,
            target_lengths=token_counts,
        )
        for row, label in enumerate(labels):
            loss = loss + 0.1 * transducer_loss(joint[row, : frames[row], : len(label) + 1], label)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimiser.step()
        schedule.step()


def _batch(rows: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows])


def build(folder: Path) -> None:
    """Writes hybrid.nemo; its CTC half as ctc-only.nemo; and mute-ctc.nemo, whose CTC head says nothing."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    write_tokenizer(folder)
    config = configuration(folder)
    model = EncDecHybridRNNTCTCBPEModel(OmegaConf.create(config))
    train(model)
    model.save_to(str(folder / "hybrid.nemo"))

    shared = {key: config[key] for key in ("sample_rate", "tokenizer", "preprocessor", "encoder")}
    half = EncDecCTCModelBPE(OmegaConf.create(shared | {"decoder": config["aux_ctc"]["decoder"]}))
    half.encoder.load_state_dict(model.encoder.state_dict())
    half.decoder.load_state_dict(model.ctc_decoder.state_dict())
    half.save_to(str(folder / "ctc-only.nemo"))

    model.ctc_decoder.decoder_layers[0].bias.data[-1] = 1000  # always blank
    model.save_to(str(folder / "mute-ctc.nemo"))
