"""`--asr URL` and `--asr module:Class`, and what a recording may ask of a replay."""

import io
import json
import logging
import shutil
import ssl
import subprocess
import sys
import traceback

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from replay.batch.sources import config_for
from robot_listen import Listener, load_array, load_recogniser
from robot_listen.capture.sources import Playback
from robot_listen.config import Config
from robot_listen.errors import ListenError
from robot_listen.events import encode
from robot_listen.recognition.models import resolve_asr
from robot_listen.recognition.protocol import Request, Transcript
from robot_listen.recognition.server import MAX_RETRIES, ServerError, ServerTooSlow, ServerUnreachable
from robot_listen.recognition.server_address import KEY_VARIABLE, ServerAddress
from robot_listen.service.loop import Service
from tests.support.manual import ROOT
from tests.support.replaying import rows_of, run
from tests.support.running import free_addresses, need
from tests.support.scenes import free_field, speech
from tests.support.transcription_server import drip, hang, hang_up, reply, transcription_server

KEY = "sk-0123456789abcdef"
TONE = (0.5 * np.sin(np.arange(16_000) / 5)).astype(np.float32)
PLUGIN = """
import numpy as np
from robot_listen.recognition.protocol import Transcript

class Mine:
    def transcribe(self, samples):
        return Transcript("From my class.")

class Bare:
    def transcribe(self, samples):
        return "words"

class Numeric:
    def transcribe(self, samples):
        return Transcript(" Come here.", np.float32(0.75))

class Blank:
    def transcribe(self, samples):
        return Transcript(None)

class Demanding(Mine):
    def __init__(self, path): ...

class Deaf: ...
"""


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\r\n")


@pytest.fixture
def server():
    with transcription_server() as server:
        yield server


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "my_asr.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    yield "my_asr"
    sys.modules.pop("my_asr", None)


def failure_of(call, kind=ListenError):
    """All that a log would show of it."""
    with pytest.raises(kind) as caught:
        call()
    return "".join(traceback.format_exception(caught.value, limit=0))


def test_the_server_gets_the_audio_the_hints_and_the_key_on_one_connection(server):
    recogniser = load_recogniser(f"{server.url}?model=openai/whisper-base")
    heard = recogniser.transcribe_request(Request(TONE, "de", ("Jürgen", "Saal 2")))
    assert heard == Transcript("From the server.", phrases=())
    recogniser.transcribe_request(Request(4 * TONE, "auto"))
    guided, free = server.received
    assert (guided.path, guided.authorization) == ("/v1/audio/transcriptions", f"Bearer {KEY}")
    samples, rate = soundfile.read(io.BytesIO(guided.fields.pop("file")))
    assert (rate, samples) == (16_000, pytest.approx(TONE, abs=1e-4))
    assert guided.fields == {
        "model": b"openai/whisper-base",
        "language": b"de",
        "prompt": "Jürgen, Saal 2".encode(),
    }
    assert free.fields.keys() == {"model", "file"}
    assert soundfile.read(io.BytesIO(free.fields["file"]))[0] == pytest.approx(
        (4 * TONE).clip(-1, 1), abs=1e-4
    )
    assert guided.port == free.port


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/audio/transcriptions"])
def test_the_usual_ways_to_write_a_url_agree(path):
    address = ServerAddress.parse(f"http://localhost:8000{path}")
    assert address == ServerAddress("http://localhost:8000/v1/audio/transcriptions", "whisper-1", False)


@pytest.mark.parametrize(
    "url",
    [
        "http://me:hunter2@127.0.0.1/v1",
        "https://hunter2@127.0.0.1/v1",
        "http://me:hunter2/@127.0.0.1/v1",
        "http://127.0.0.1/v1?api_key=hunter2",
        "http://127.0.0.1/v1?model=a&hunter2",
        "http://127.0.0.1/v1#hunter2",
        f"http://127.0.0.1/{KEY}/v1",
        "ws://me:hunter2@127.0.0.1/v1",
        "http://[hunter2/v1",
    ],
)
def test_a_secret_in_a_url_is_refused_and_not_repeated(url):
    shown = failure_of(lambda: resolve_asr(url, paced=True))
    assert "Write it as" in shown
    assert "hunter2" not in shown
    assert KEY not in shown


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["http://", "https://localhost", "://"]), st.text("ab1.:/?#@[]%=& é\n", max_size=12))
def test_any_url_is_refused_or_has_no_place_for_a_secret(start, rest):
    try:
        endpoint = ServerAddress.parse(start + rest).endpoint
    except ListenError:
        return
    assert not {"?", "#"} & set(endpoint)
    assert "@" not in endpoint.split("/")[2]


def test_a_key_never_crosses_a_network_in_the_clear(monkeypatch, caplog):
    # Nothing is sent: these only read the name.
    assert "unencrypted" in failure_of(lambda: resolve_asr("http://asr.invalid/v1", paced=True))
    assert not ServerAddress.parse("https://asr.invalid/v1").exposed
    monkeypatch.delenv(KEY_VARIABLE)
    load_recogniser("http://asr.invalid/v1")
    assert "Speech goes unencrypted" in caplog.text


def test_a_damaged_key_is_not_repeated(monkeypatch, server):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\nmore")
    assert KEY not in failure_of(lambda: load_recogniser(server.url))


def test_no_other_key_or_proxy_is_taken_from_the_environment(monkeypatch, server):
    monkeypatch.delenv(KEY_VARIABLE)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with transcription_server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        load_recogniser(server.url).transcribe(TONE)
    assert ([sent.authorization for sent in server.received], proxy.received) == ([None], [])


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_gets_neither_the_key_nor_the_audio(server, status):
    with transcription_server() as elsewhere:
        server.answer = reply(b"", status, Location=elsewhere.url)
        assert "redirects" in failure_of(lambda: load_recogniser(server.url).transcribe(TONE))
    assert elsewhere.received == []


def test_https_needs_a_certificate_that_is_trusted(tmp_path, monkeypatch):
    need("openssl")
    pem, context = tmp_path / "server.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    make = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=asr -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", tmp_path / "key", "-out", pem], check=True)
    context.load_cert_chain(pem, tmp_path / "key")
    with transcription_server(context) as server:
        assert "certificate" in failure_of(lambda: load_recogniser(server.url).transcribe(TONE))
        assert server.received == []
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert load_recogniser(server.url).transcribe(TONE).text == "From the server."


@pytest.mark.parametrize(
    ("answer", "kind", "cause"),
    [
        (reply({"error": f"Wrong key {KEY[:9]}***"}, 401), ServerError, KEY_VARIABLE),
        (reply({"error": f"\x1b[2JNo such model for {KEY}"}, 404), ServerError, "No such model"),
        (reply(b"<html>private words</html>"), ServerError, "no JSON"),
        (reply(b'{"text": "private words \xff"}'), ServerError, "no JSON"),
        (reply({"text": None}), ServerError, "no JSON"),
        (reply({"text": "a" * 2**21}), ServerError, "over 1 MB"),
        (hang, ServerTooSlow, "no answer in 0.5 s"),
        (drip, ServerTooSlow, "no answer in 0.5 s"),
        (hang_up, ServerUnreachable, "closed connection"),
    ],
)
def test_a_failure_is_named_and_the_next_request_works(server, answer, kind, cause):
    recogniser, working = load_recogniser(server.url), server.answer
    server.answer = answer
    timeout_s = 2 if kind is ServerTooSlow else 60
    shown = failure_of(lambda: recogniser.transcribe_request(Request(TONE, timeout_s=timeout_s)), kind)
    assert cause in shown
    assert [secret for secret in (KEY[:9], "private words", "\x1b") if secret in shown] == []
    assert cause in failure_of(lambda: recogniser.transcribe_request(Request(TONE, partial=True)), kind)
    server.answer = working
    assert recogniser.transcribe(TONE).text == "From the server."
    assert len(server.received) == 2 + MAX_RETRIES * (answer is hang_up)


def test_models_tries_a_server(server):
    assert run("models", server.url) == f"{server.url} answers.\n"
    absent = free_addresses()[0].replace("tcp", "http")
    assert "refused" in failure_of(lambda: run("models", absent), ServerUnreachable)


class Counter:
    calls = 0

    def transcribe(self, samples):
        self.calls += 1
        return Transcript("From the server.")


def test_partials_do_not_reach_the_server(server):
    scene, local = free_field(speech(0)[0], 70), Counter()
    for recogniser in (local, load_recogniser(server.url)):
        listener = Listener("ring16", recogniser)
        listener.partials = True
        events = listener.feed(scene) + listener.finish()
        assert [event.text for event in events if event.type == "final"] == ["From the server."]
    assert len(server.received) <= 2  # the sentence has one short pause
    assert local.calls >= 5


class Outlet:
    wants = frozenset({"partial"})

    def __init__(self, on_final):
        self.events, self._on_final = [], on_final

    def show(self, event):
        self.events.append(event)
        if event.type == "final":
            self._on_final()


def test_the_service_outlasts_a_bad_server_and_keeps_the_key_to_itself(server, tmp_path, caplog):
    """More hangs than a model would be forgiven, then an error that quotes the key, then health."""
    caplog.set_level(logging.DEBUG)
    later = [server.answer, reply({"error": KEY}, 500), hang, hang]
    server.answer = hang
    outlet = Outlet(lambda: setattr(server, "answer", later.pop() if later else hang))
    config = Config(array=load_array("ring16"), asr=resolve_asr(server.url, paced=True))
    config = replace(config, service=replace(config.service, recogniser_timeout_s=2))
    scene = free_field(speech(0)[0], 70)

    class Hurried(Playback):
        def wait_s(self):
            return 0.0

    with Service(config, [outlet], record=tmp_path) as service:
        for _ in range(5):
            service.listen(Hurried(np.array_split(scene, 50), 16_000), config)
    finals = [(event.status, event.text) for event in outlet.events if event.type == "final"]
    assert finals == [("error", "")] * 4 + [("ok", "From the server.")]
    problems = {tuple(e.problems) for e in outlet.events if e.type == "health" and e.state == "degraded"}
    assert all(name in str(problems) for name in ("ServerTooSlow", "ServerError"))
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*.json*")).decode()
    assert server.url in stored
    assert server.url in caplog.text
    assert KEY not in stored + caplog.text
    assert "answers 500" in caplog.text
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent_module:Mine", "PYTHONPATH"),
        ("my_asr:Absent", "no attribute 'Absent'"),
        ("my_asr:Demanding", "no arguments"),
        ("my_asr:Deaf", "transcribe"),
        ("localhost:8000", "a server's URL"),
    ],
)
def test_a_wrong_class_is_named(plugin, name, cause):
    assert cause in failure_of(lambda: load_recogniser(name))


@pytest.mark.parametrize(("name", "cause"), [("Bare", "return a Transcript"), ("Blank", "must be a string")])
def test_a_class_that_returns_no_proper_transcript_is_told(plugin, name, cause):
    with pytest.raises(ListenError, match=cause):
        run("models", f"{plugin}:{name}")


def test_a_numpy_confidence_can_be_published(plugin):
    events = Listener("ring16", load_recogniser(f"{plugin}:Numeric")).feed(free_field(speech(10)[0], 70))
    [final] = [json.loads(encode(event)) for event in events if event.type == "final"]
    assert (final["text"], final["text_confidence"]) == ("Come here.", 0.75)


def recording_with(asr, tmp_path):
    (stored,) = (ROOT / "tests/stored/v1/recordings").iterdir()
    folder = shutil.copytree(stored, tmp_path / "recording")
    manifest = json.loads((folder / "recording.json").read_text())
    manifest["config"]["asr"] = asr
    (folder / "recording.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize("kind", ["server", "class"])
def test_a_recording_gets_its_server_or_class_only_when_the_user_asks(
    kind, server, plugin, tmp_path, caplog, monkeypatch
):
    def smaller(name, **given):
        return resolve_asr(name, **given | {"paced": True})

    monkeypatch.setattr("replay.batch.planning.resolve_asr", smaller)
    name = server.url if kind == "server" else f"{plugin}:Mine"
    replay = "replay", recording_with(name, tmp_path), "--out", tmp_path / "out.tsv", "--jobs", 1
    run(*replay)
    [(_, text)] = rows_of(tmp_path / "out.tsv").values()
    assert "water" in text
    assert (server.received, plugin in sys.modules) == ([], False)
    assert "give it to --asr" in caplog.text
    run(*replay, "--asr", name)
    [(_, text)] = rows_of(tmp_path / "out.tsv").values()
    assert text == ("from the server" if kind == "server" else "from my class")


@pytest.mark.parametrize(("path", "kept"), [("a/b.nemo", False), ("a", False), ("whisper", True)])
def test_a_recording_cannot_choose_a_nemo_file_as_loading_one_runs_code(path, kept, tmp_path):
    for file in ("a/b.nemo", "whisper/model.bin"):
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).touch()
    name = str(tmp_path / path)
    assert config_for(recording_with(name, tmp_path), Config()).asr == (name if kept else "auto")
