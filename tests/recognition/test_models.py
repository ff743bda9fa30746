"""Names, the cache and downloads. The checkpoint here is tiny and random, so only its bytes matter."""

import json
import logging
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from robot_listen import subscribe
from robot_listen.errors import ListenError
from robot_listen.recognition import models
from robot_listen.recognition.models import ensure_model, is_cached, load_recogniser, model_path, resolve_asr
from robot_listen.toml_files import BUNDLED
from tests.support.local_hub import NO_NETWORK, local_hub, run_python, start_python
from tests.support.running import free_addresses, until

NAME = "whisper-tiny.en"
FETCH = ("-m", "robot_listen", "models", NAME)
WIDTH, MELS = 32, 128
TOKENS = ["a", "b", "<|endoftext|>", "<|startoftranscript|>", "<|nocaptions|>", "<|notimestamps|>"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "robot-listen" / "models"


@pytest.fixture
def checkpoint(tmp_path):
    square, row = (WIDTH, WIDTH), (WIDTH,)
    layers = {"encoder.conv1": (WIDTH, MELS, 3), "encoder.conv2": (*square, 3)}
    for side, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        layer = f"{side}.layers.0"
        layers |= {f"{side}.layer_norm": row, f"{layer}.fc1": square, f"{layer}.fc2": square}
        layers |= {f"{layer}.{name}_layer_norm": row for name in [*attentions, "final"]}
        layers |= {f"{layer}.{a}.{part}_proj": square for a in attentions for part in ("q", "k", "v", "out")}
    shapes = {f"{name}.bias": row for name in layers if not name.endswith("k_proj")}
    layers |= {f"{side}.embed_positions": (1500, WIDTH) for side in ("encoder", "decoder")}
    layers["decoder.embed_tokens"] = (len(TOKENS) + 2, WIDTH)
    shapes |= {f"{name}.weight": shape for name, shape in layers.items()}
    random = np.random.default_rng(0)
    weights = {
        f"model.{name}": random.normal(size=shape).astype(np.float16) for name, shape in shapes.items()
    }

    (folder := tmp_path / "my checkpoint").mkdir()
    save_file(weights, folder / "model.safetensors")
    config = {f"{side}_{n}": 1 for side in ("encoder", "decoder") for n in ("layers", "attention_heads")}
    files = {
        "config.json": config | {"vocab_size": len(TOKENS) + 2, "num_mel_bins": MELS},
        "generation_config.json": {},
        "tokenizer.json": {
            "model": {"vocab": {token: n for n, token in enumerate(TOKENS)}},
            "added_tokens": [],
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture
def hub(checkpoint):
    with local_hub(checkpoint) as hub:
        yield hub


def visible(cache):
    return [path.name for path in cache.iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize("has_nemo", [False, True])
def test_auto_depends_on_the_pace_alone_and_is_logged(monkeypatch, caplog, has_nemo):
    monkeypatch.setattr(models, "nemo_is_installed", lambda: has_nemo)
    with caplog.at_level(logging.INFO):
        assert resolve_asr("auto", paced=True) == "parakeet-ctc-0.6b+whisper-base.en"
        assert resolve_asr("auto", paced=False) == "parakeet-ctc-0.6b+whisper-small.en"
    assert "whisper-small.en" in caplog.text


def test_a_hybrid_name_from_a_recording_is_accepted_for_english_only():
    name = resolve_asr("auto", paced=True)
    assert resolve_asr(name, paced=False) == name
    assert not models.needs_consent(name)
    with pytest.raises(ListenError, match="only English"):
        resolve_asr(name, paced=False, language="de")


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_huge_hub_timeout_does_not_overflow(hub, tmp_path, variable):
    script = f"""
import os
os.environ["{variable}"] = "{10**12}"
from robot_listen.recognition.models import ensure_model
ensure_model("{NAME}")
"""
    result = run_python(tmp_path, hub.url, "-c", script)
    assert result.returncode == 0, result.stderr
    assert is_cached(NAME)


def test_none_needs_nothing():
    assert is_cached("none")
    assert load_recogniser("none") is None


def test_a_folder_is_remembered_by_its_absolute_path(checkpoint, monkeypatch):
    monkeypatch.chdir(checkpoint.parent)
    assert resolve_asr(checkpoint.name, paced=True) == str(checkpoint)


@pytest.mark.parametrize(
    "name", ["whisper-huge", "", "missing.nemo", "x" * 5000, "a\0b"], ids=lambda n: ascii(n[:12])
)
def test_an_unknown_name_lists_the_known(name):
    with pytest.raises(ListenError, match=r"whisper-base\.en"):
        resolve_asr(name, paced=True)


def test_a_folder_with_no_model_is_refused(tmp_path):
    with pytest.raises(ListenError, match="not a model"):
        resolve_asr(str(tmp_path), paced=True)


def test_nemo_models_name_the_extra(monkeypatch, tmp_path):
    monkeypatch.setattr(models, "nemo_is_installed", lambda: False)
    (tmp_path / "x.nemo").touch()
    for name in ("fastconformer", models.NEMO_MODEL, str(tmp_path / "x.nemo")):
        with pytest.raises(ListenError, match="nemo extra"):
            resolve_asr(name, paced=False)


def test_shards_convert_to_the_same_model(checkpoint):
    ensure_model(str(checkpoint))
    whole = (model_path(str(checkpoint)) / "model.bin").read_bytes()
    weights = load_file(checkpoint / "model.safetensors")
    shard_of = {name: f"model-{n % 2}.safetensors" for n, name in enumerate(weights)}
    for shard in set(shard_of.values()):
        save_file({name: weights[name] for name in weights if shard_of[name] == shard}, checkpoint / shard)
    (checkpoint / "model.safetensors").unlink()
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    assert not is_cached(str(checkpoint))
    ensure_model(str(checkpoint))
    assert (model_path(str(checkpoint)) / "model.bin").read_bytes() == whole


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_damaged_checkpoint_is_named(checkpoint, cache, file):
    (checkpoint / file).write_bytes((checkpoint / file).read_bytes()[:-9])
    with pytest.raises(ListenError, match="my checkpoint is not a whole Whisper checkpoint"):
        ensure_model(str(checkpoint))
    assert visible(cache) == []


@pytest.mark.parametrize(
    ("generation_config", "expected"),
    [
        ({}, ([0, 1], [[0, 0]])),
        ({"lang_to_id": None, "alignment_heads": None}, ([0, 1], [[0, 0]])),
        ({"lang_to_id": {"<|de|>": 1}, "alignment_heads": [[0, 0], [0, 0]]}, ([1], [[0, 0], [0, 0]])),
    ],
)
def test_missing_languages_and_alignment_heads_get_defaults(checkpoint, generation_config, expected):
    tokenizer = checkpoint / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('"a"', '"<|en|>"').replace('"b"', '"<|de|>"'))
    (checkpoint / "generation_config.json").write_text(json.dumps(generation_config))
    ensure_model(str(checkpoint))
    config = json.loads((model_path(str(checkpoint)) / "config.json").read_text())
    assert (config["lang_ids"], config["alignment_heads"]) == expected


def test_a_converted_model_without_alignment_heads_is_reported(checkpoint, tmp_path, caplog):
    load_recogniser(str(checkpoint))
    assert "alignment_heads" not in caplog.text
    directory = shutil.copytree(model_path(str(checkpoint)), tmp_path / "converted")
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"alignment_heads": []}))
    load_recogniser(str(directory))
    assert "no `alignment_heads`" in caplog.text


def test_a_projection_of_its_own_is_kept(checkpoint):
    def converted_size():
        assert load_recogniser(str(checkpoint))
        return (model_path(str(checkpoint)) / "model.bin").stat().st_size

    shared, weights = converted_size(), load_file(checkpoint / "model.safetensors")
    own = {"proj_out.weight": weights["model.decoder.embed_tokens.weight"][::-1].copy()}
    save_file(weights | own, checkpoint / "model.safetensors")
    assert converted_size() >= shared + own["proj_out.weight"].size


def test_a_cut_model_is_made_again_in_the_cache_and_named_elsewhere(checkpoint, tmp_path):
    ensure_model(str(checkpoint))
    weights = model_path(str(checkpoint)) / "model.bin"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:1000])
    with pytest.raises(ListenError, match=r"Cannot load the Whisper model in .*copy"):
        load_recogniser(str(shutil.copytree(weights.parent, tmp_path / "copy")))
    assert not is_cached(str(checkpoint))
    load_recogniser(str(checkpoint))
    assert weights.read_bytes() == whole


@pytest.mark.parametrize("contents", [b"", b"[]", b'{"sizes": 3}', b'{"sizes": {"\xff": 1}}'])
def test_a_damaged_list_of_contents_is_made_again(checkpoint, contents):
    ensure_model(str(checkpoint))
    (model_path(str(checkpoint)) / "contents.json").write_bytes(contents)
    assert not is_cached(str(checkpoint))
    ensure_model(str(checkpoint))
    assert is_cached(str(checkpoint))


def test_a_cache_that_cannot_be_written_is_named(checkpoint, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ListenError, match="XDG_CACHE_HOME"):
        ensure_model(str(checkpoint))


def test_two_processes_fetch_once_and_then_nothing_heavy_or_remote_is_used(hub, tmp_path, cache):
    for process in [start_python(tmp_path, hub.url, *FETCH) for _ in range(2)]:
        assert f"{NAME} is ready" in process.communicate()[0]
    assert len(hub.downloads) == len(models.WHISPER_FILES)
    assert visible(cache) == [NAME]
    script = f"""{NO_NETWORK}
import numpy, robot_listen
robot_listen.load_recogniser("{NAME}").transcribe(numpy.ones(800, "float32"))
print(sorted({{"av", "faster_whisper", "huggingface_hub", "torch", "transformers"}} & set(sys.modules)))
"""
    used = run_python(tmp_path, hub.url, "-c", script)
    assert (used.returncode, used.stdout) == (0, "[]\n"), used.stderr
    listing = run_python(tmp_path, hub.url, *FETCH[:-1]).stdout.splitlines()
    assert [line.split()[0] for line in listing if "ready," in line] == [NAME]


def test_a_killed_download_leaves_no_model_and_the_next_goes_on_from_there(hub, tmp_path, cache):
    hub.stall = True
    with start_python(tmp_path, hub.url, *FETCH) as process:
        try:
            until(lambda: models.fetched_so_far(NAME) > 2**17, 120)
        finally:
            process.kill()
    assert not is_cached(NAME)
    hub.stall = False
    assert run_python(tmp_path, hub.url, *FETCH).returncode == 0
    assert (hub.offsets[0], hub.offsets[-1]) == (0, 2**17)
    assert len(hub.downloads) - len(hub.offsets) == len(models.WHISPER_FILES) - 1
    assert is_cached(NAME)
    assert visible(cache) == [NAME]


def test_a_corrupt_download_is_refused(hub, tmp_path, cache):
    hub.corrupt = True
    result = run_python(tmp_path, hub.url, *FETCH)
    assert result.returncode == 1
    assert "checksum is wrong" in result.stderr
    assert not is_cached(NAME)
    hub.corrupt = False
    assert run_python(tmp_path, hub.url, *FETCH).returncode == 0
    assert (hub.offsets, visible(cache)) == ([0, 0], [NAME])


def test_no_network_gives_the_remedy(checkpoint, tmp_path):
    with local_hub(checkpoint) as closed:
        pass
    result = run_python(tmp_path, closed.url, *FETCH)
    assert result.returncode == 1
    assert "Check the network" in result.stderr
    assert "Traceback" not in result.stderr


def serve(tmp_path, url, then):
    """A service that starts, runs the statements `then`, and ends."""
    script = f"""
import logging, sys
from robot_listen.config import Config
from robot_listen.service.loop import Service
logging.basicConfig(level=logging.INFO)
with Service(Config(asr="{NAME}")) as service:
    {then}
"""
    return start_python(tmp_path, url, "-c", script)


def test_the_service_itself_neither_converts_nor_compiles(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    then = """
    from numba.core.event import install_recorder
    with install_recorder("numba:compile") as compiled:
        from robot_listen import Listener
        Listener("uma8"), Listener("respeaker-usb")
    print(len(compiled.buffer), {"huggingface_hub", "safetensors"} & set(sys.modules))
    """
    first, second = (serve(tmp_path, hub.url, then).communicate() for _ in range(2))
    assert first[0] == second[0] == "0 set()\n", first[1]
    assert [(word in first[1], word in second[1]) for word in ("Converting", "Compiling")] == [
        (True, False)
    ] * 2


def test_the_first_start_prepares_the_copy_that_runs(tmp_path):
    copy = shutil.copytree(Path(models.__file__).parents[1], tmp_path / "uninstalled" / "robot_listen")
    shutil.copytree(BUNDLED, copy.with_name("configs"))
    (copy / "warm_up.py").write_text("def warm_up(*_): open(__file__ + '.ran', 'w').close()")
    script = f"""
import sys
sys.path.insert(0, {str(copy.parent)!r})
from robot_listen.service.first_start import prepare
prepare("none", print)
"""
    assert run_python(tmp_path, NO_NETWORK, "-c", script).returncode == 0
    assert (copy / "warm_up.py.ran").exists()


def test_a_signal_ends_the_first_start_and_its_download(hub, tmp_path):
    hub.stall = True
    with serve(tmp_path, hub.url, "print(service.stopping)") as process:
        stalled = hub.stalled.wait(120)
        process.terminate()
        output = process.communicate(timeout=120)[0]  # a child that lived on would hold stderr open
    assert (stalled, process.returncode, output) == (True, 0, "True\n")


def test_the_service_is_told_why_its_model_is_missing(hub, tmp_path):
    hub.corrupt = True
    assert (
        "ListenError: The download of model.safetensors" in serve(tmp_path, hub.url, "pass").communicate()[1]
    )


@pytest.mark.parametrize("command", [["live", "--device", "absent", "--array", "ring16"], ["demo"]])
def test_a_first_start_sends_health_and_asks_systemd_for_time_only_as_it_advances(
    hub, tmp_path, monkeypatch, command
):
    hub.stall, (address, control) = True, free_addresses(2)
    if command[0] == "live":
        command = [*command, "--control", control, "--record", str(tmp_path / "kept")]
    monkeypatch.setenv("NOTIFY_SOCKET", f"@robot-listen-test-{hub.server_port}")
    arguments = ["-m", "robot_listen", *command, "--asr", NAME, "--publish", address]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, subscribe(address) as events:
        manager.bind(f"\0robot-listen-test-{hub.server_port}")
        manager.settimeout(120)
        with start_python(tmp_path, hub.url, *arguments) as process:
            try:
                until(lambda: manager.recv(4096) == b"EXTEND_TIMEOUT_USEC=900000000")
                until(lambda: events.receive(120).fetched_mb == 0.1)
                stalled = [events.receive(120) for _ in range(2)]
            finally:
                process.terminate()
        notices = list(iter(lambda: manager.recv(4096), b"STOPPING=1"))
    assert {(health.state, health.preparing) for health in stalled} == {("starting", f"Preparing {NAME}")}
    assert [notice[:7] for notice in notices[-2:]] == [b"STATUS="] * 2
    assert (process.returncode, list(tmp_path.glob("kept/*Z-*"))) == (0, [])
    assert models.fetched_so_far(NAME) > 2**17
