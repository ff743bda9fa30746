"""Events and control messages on real ZeroMQ sockets."""

import json
import select
import shutil
import stat
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import zmq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from robot_listen import ListenError, subscribe
from robot_listen.control import Ignore, Speaking, Vocabulary, Yaw
from robot_listen.events import Final, Health, Partial, Stamper, encode
from robot_listen.service.controls import ControlClock
from robot_listen.transport import control_socket, publisher
from robot_listen.transport.client import Controller
from robot_listen.transport.control_socket import ControlSocket
from robot_listen.transport.keys import add_client
from robot_listen.transport.publisher import Publisher
from robot_listen.transport.sockets import Server, connect, is_local
from tests.support.running import free_addresses, run, until


@pytest.fixture
def address():
    return free_addresses()[0]


@pytest.fixture
def server():
    server = Server(None)
    yield server
    server.close()


def partial(stamper, text="hello"):
    return Partial(**stamper.envelope(Partial, 0), utterance=1, text=text, stable="")


def health(stamper):
    envelope = stamper.envelope(Health, 0)
    return Health(**envelope, state="listening", problems=[], lag_s=0, dropped={}, last_seq=stamper.last_seq)


def until_wanted(sender, kind, wanted=True):
    until(lambda: (kind in sender.wants) == wanted, 30)


def served(inlet, convert=lambda message: message):
    """Waits as the service does."""
    while not inlet.has_request():
        assert select.select([inlet], [], [], 30)[0]
    taken = []
    inlet.serve(lambda message: taken.append(convert(message)))
    return taken


def test_a_type_is_wanted_only_while_somebody_subscribes(server, address):
    sender = Publisher(server, address)
    with subscribe(address, ["final"]):
        until_wanted(sender, "health")
        assert sender.wants == {"final", "health"}
        with connect(zmq.SUB, address, None) as everything:
            everything.subscribe("")
            until_wanted(sender, "scope")
        until_wanted(sender, "scope", False)
        assert "final" in sender.wants


def test_a_slow_subscriber_harms_no_other_and_learns_what_it_missed(server, address, monkeypatch):
    monkeypatch.setattr(publisher, "BACKLOG", 200)
    sender, stamper, total = Publisher(server, address), Stamper("robot"), 2000
    with subscribe(address, ["partial"]) as slow, subscribe(address, ["partial"]) as quick:
        for subscriber in (slow, quick):
            until(lambda s=subscriber: sender.show(partial(stamper)) or s.receive(0.05), 30)
        for subscriber in (slow, quick):
            list(iter(lambda s=subscriber: s.receive(0.2), None))
        for _ in range(total):
            sender.show(event := partial(stamper, "x" * 30_000))
            assert quick.receive(30) == event
            assert sender.wants  # as in the service, this is when ZeroMQ learns what has been taken
        received = len(list(iter(lambda: slow.receive(0.5), None)))
        until(lambda: sender.show(health(stamper)) or slow.receive(0.05) or slow.missed, 30)
        assert slow.missed == {"partial": total - received}
        assert not quick.missed


def test_a_subscriber_tells_a_restart_and_skips_what_it_does_not_know(server, address):
    sender, first, second = Publisher(server, address), Stamper("robot"), Stamper("robot")
    with subscribe(address) as events:
        until_wanted(sender, "health")
        sender.show(partial(first))
        sender.socket.send(b"partial \xff{")
        partial(second)  # sent before the subscriber was back
        sender.socket.send(b'partial {"new":1,' + publisher.encode(partial(second))[1:])
        assert [events.receive(30).run for _ in range(2)] == [first.run, second.run]
        assert (events.restarts, events.missed) == (1, {"partial": 1})


def test_a_subscriber_gets_values_that_it_does_not_know(server, address):
    sender, stamper = Publisher(server, address), Stamper("robot")
    heard = {"utterance": 1, "talker": 1, "azimuth_deg": 5, "azimuth_confidence": 1, "start": 0, "end": 1}
    said = {"reason": "barge_in", "evidence": 1, "text": "Stop", "text_confidence": None, "status": "unsure"}
    final, asleep = Final(**stamper.envelope(Final, 1), **heard, **said), health(stamper)
    asleep.state = "asleep"
    with subscribe(address) as events:
        until_wanted(sender, "health")
        for damaged in (b"[]", b'{"type":[]}', encode(final).replace(b'"unsure"', b"3")):
            sender.socket.send(b"final " + damaged)
        for event in (final, asleep):
            sender.show(event)
            assert events.receive(30) == event


def test_only_loopback_and_ipc_count_as_local():
    local = ["tcp://127.0.0.1:1", "tcp://localhost:1", "tcp://[::1]:1", "ipc:///run/x"]
    others = ["tcp://*:1", "tcp://0.0.0.0:1", "tcp://[::]:1", "tcp://eth0:1", "tcp://127.0.0.1.example:1"]
    assert list(filter(is_local, local + others)) == local
    for text in ["5556", "127.0.0.1:5556", "tcp://127.0.0.1", "tcp://127.0.0.1:99999", "udp://127.0.0.1:1"]:
        with pytest.raises(ListenError, match="no address"):
            is_local(text)


@pytest.mark.parametrize("kind", [Publisher, ControlSocket])
def test_an_open_address_needs_keys(server, address, kind):
    with pytest.raises(ListenError, match="robot-listen keys"):
        kind(server, address.replace("127.0.0.1", "0.0.0.0"))


def test_an_address_in_use_is_refused_and_not_stolen(server, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    holders = [Publisher(server, taken) for taken in (address, "ipc://events")]
    Path("notes").write_text("kept")
    for taken in (address, "ipc://events", "ipc://notes"):
        with pytest.raises(ListenError, match=r"in use.*--publish"):
            Publisher(server, taken)
    assert Path("notes").read_text() == "kept"
    with subscribe("ipc://events"):
        until_wanted(holders[1], "final")


def test_curve_admits_only_allowed_clients_on_both_sockets(tmp_path):
    folder, (events_at, control_at) = tmp_path / "keys", free_addresses(2)
    assert run("keys", folder, "--client", "laptop").returncode == 0
    secret = (folder / "server.key_secret").read_bytes()
    laptop, revoked = folder / "clients/laptop", add_client(folder, "old")
    (folder / "allowed/old.key").unlink()
    assert (folder / "server.key_secret").read_bytes() == secret
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in folder.rglob("*"))

    server, stamper = Server(folder), Stamper("robot")
    sender, receiver = Publisher(server, events_at), ControlSocket(server, control_at)
    subscribers = [subscribe(events_at, keys=keys) for keys in (None, revoked, laptop)]
    requesters = [connect(zmq.REQ, control_at, keys) for keys in (None, revoked, laptop)]
    for number, requester in enumerate(requesters):
        requester.send_json({"type": "yaw", "yaw_deg": number})
    until_wanted(sender, "health")
    time.sleep(0.5)
    sender.show(event := partial(stamper))
    assert subscribers[2].receive(30) == event
    assert [subscriber.receive(0.2) for subscriber in subscribers[:2]] == [None, None]
    assert served(receiver) == [Yaw(2)]
    for client in (*subscribers, *requesters, server):
        client.close()


def test_a_client_whose_folder_was_moved_away_is_not_locked_out(tmp_path):
    bundle = add_client(tmp_path, "laptop")
    assert add_client(tmp_path, "laptop") == bundle
    moved = bundle.rename(tmp_path / "elsewhere")
    with pytest.raises(ListenError, match="allowed already"):
        add_client(tmp_path, "laptop")
    assert (tmp_path / "allowed/laptop.key").read_bytes() == (moved / "client.key").read_bytes()


def test_bad_keys_are_named(tmp_path, address):
    client = add_client(tmp_path, "laptop")
    with pytest.raises(ListenError, match="cannot name a client"):
        add_client(tmp_path, "../up")
    with pytest.raises(ListenError, match="clients/NAME"):
        subscribe(address, keys=tmp_path)
    (client / "server.key").write_text('public-key = "short"')
    with pytest.raises(ListenError, match="damaged"):
        subscribe(address, keys=client)
    shutil.rmtree(tmp_path / "allowed")
    with pytest.raises(ListenError, match="lists no client"):
        Server(tmp_path)


@pytest.fixture
def ask(server, address):
    """Sends a request at audio second 10, with the listener at 9.5. Gives the messages and the answer."""
    receiver, clock = ControlSocket(server, address), ControlClock()

    def ask(request):
        client.send(request if isinstance(request, bytes) else json.dumps(request).encode())
        return served(receiver, lambda message: clock.convert(message, 10.0, 9.5)), client.recv_json()

    with connect(zmq.REQ, address, None) as client:
        yield ask


def test_control_messages_are_put_on_the_audio_clock(ask):
    assert ask({"type": "yaw", "yaw_deg": 5}) == ([Yaw(5, 10.0)], {"ok": True})
    before = time.time()
    (yaw,), _ = ask({"type": "yaw", "yaw_deg": 5, "time": before - 2})
    assert 8 - (time.time() - before) <= yaw.time <= 8
    assert ask({"type": "ignore", "sectors_deg": [[170, 190]]})[0] == [Ignore(((170, 190),))]
    longest = "\U0001f916" * 4000
    assert ask({"type": "speaking", "seconds": 0, "text": longest})[0] == [Speaking(0, longest)]
    largest = ("x" * 80,) * 10_000
    assert ask({"type": "vocabulary", "phrases": largest})[0] == [Vocabulary(largest)]
    spans = [ask({"type": "speaking", "seconds": seconds})[0] for seconds in (0, 3, 0)]
    assert spans == [[Speaking(0)], [Speaking(3.5)], [Speaking(0.5)]]


MALFORMED = [
    *(b"", b"yaw 5", b"\xff", b"[]", b"[" * 1000, b" " * 2000, b'{"type":"yaw","yaw_deg":NaN}'),
    b'{"type":"\xff"}',
    {"type": "turn"},
    {"type": "yaw"},
    {"type": "yaw", "yaw_deg": "5"},
    {"type": "yaw", "yaw_deg": 5, "time": 12.5},
    {"type": "yaw", "yaw_deg": 5, "time": 1e300},
    {"type": "yaw", "yaw_deg": 5, "stamp": 1},
    {"type": "ignore", "sectors_deg": [170, 190]},
    {"type": "speaking", "seconds": -1},
    {"type": "speaking", "seconds": 1e9},
    {"type": "speaking", "seconds": 1, "text": "a" * 4001},
    b'{"a":' + b"[" * 40_000,
    b'{"type":"yaw","yaw_deg":5}' + b" " * 1_010_000,
    {"type": "vocabulary", "phrases": ["tea"] * 10_001},
    {"type": "vocabulary", "phrases": "tea"},
    {"type": "attend", "voice": 1, "azimuth_deg": 5},
    {"type": "enrol", "voice": 1, "person": " "},
    {"type": "ignore", "sectors_deg": [], "frame": "room"},
]


def test_a_malformed_request_gets_an_error_and_changes_nothing(ask):
    for request in MALFORMED:
        messages, answer = ask(request)
        assert (messages, answer["ok"], bool(answer["error"])) == ([], False, True), request
    assert ask({"type": "speaking", "seconds": 0}) == ([Speaking(0)], {"ok": True})


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 30), st.binary(max_size=4))
def test_any_damaged_request_is_answered(ask, place, damage):
    request = b'{"type":"yaw","yaw_deg":12.5}'
    messages, answer = ask(request[:place] + damage + request[place + 1 :])
    assert len(messages) == answer["ok"]


def test_each_clients_message_rate_is_limited(monkeypatch, server, address):
    clock = SimpleNamespace(monotonic=lambda: 7.5)
    monkeypatch.setattr(control_socket, "time", clock)
    receiver = ControlSocket(server, address)

    def refusal(client):
        client.send_json({"type": "speaking", "seconds": 1})
        taken, answer = served(receiver), client.recv_json()
        assert len(taken) == answer["ok"]
        return answer.get("error")

    with connect(zmq.DEALER, address, None) as flooder, connect(zmq.DEALER, address, None) as other:
        refusals = [refusal(flooder) for _ in range(510)]
        assert refusals == [None] * 500 + ["Over 500 messages a second. Send fewer."] * 10
        assert refusal(other) is None
        clock.monotonic = lambda: 7.75
        assert [refusal(flooder) for _ in range(130)].count(None) == 125
    assert receiver.refused == 15


def test_an_unanswered_request_is_an_error_and_is_never_delivered(server, address):
    with Controller(address, timeout_s=0.1) as robot:
        with pytest.raises(ListenError, match="No listener answers"):
            robot.speaking(60)
        assert not ControlSocket(server, address).socket.poll(500)
