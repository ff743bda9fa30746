"""`--asr URL` against `transformers serve`. TRANSFORMERS names that program, in an environment of its own."""

import os
import socket
import subprocess

import pytest

from replay.bundled import FOLDER
from robot_listen import load_recogniser
from robot_listen.recognition.protocol import Request
from robot_listen.recognition.server import ServerError
from tests.support.replaying import rows_of, run
from tests.support.running import free_addresses, until, words
from tests.support.scenes import speech

MODEL = "openai/whisper-tiny.en"

pytestmark = pytest.mark.skipif("TRANSFORMERS" not in os.environ, reason="TRANSFORMERS names no server")


@pytest.fixture(scope="module")
def host():
    port = free_addresses()[0].rpartition(":")[2]
    command = [os.environ["TRANSFORMERS"], "serve", MODEL, "--host", "127.0.0.1", "--port", port]

    def listens():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(port))) == 0

    with subprocess.Popen(command, env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}) as server:
        try:
            until(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def test_it_takes_a_request_with_a_language_and_a_vocabulary(host):
    samples, text = speech(0)
    request = Request(samples, "en", ("glass of water",), timeout_s=600)
    assert words(load_recogniser(f"{host}/v1?model={MODEL}").transcribe_request(request).text) == words(text)


def test_a_replay_gets_its_words(host, tmp_path):
    clip, out = FOLDER / "sample/audio/test/test_000000.flac", tmp_path / "solution.tsv"
    run("replay", clip, "--asr", f"{host}?model={MODEL}", "--out", out, "--jobs", 1)
    [(_, text)] = rows_of(out).values()
    assert "glass of water" in text


def test_a_wrong_path_is_named(host):
    with pytest.raises(ServerError, match="404"):
        run("models", f"{host}/v2")
