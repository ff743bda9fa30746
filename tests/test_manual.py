"""Runs the manual. What cannot be run here is listed with the reason."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer
import zmq

from replay.bundled import FOLDER
from replay.datasets.yaw_files import read_yaw
from robot_listen import Listener, load_array
from robot_listen.cli import app
from robot_listen.config import load_config, load_grammar
from robot_listen.decoding.grammar import compile_grammar
from robot_listen.decoding.intents import decode_intent
from robot_listen.events import decode
from tests.support import running
from tests.support.manual import BLOCK, PAGES, ROOT, blocks, commands, prose_of, text_of
from tests.support.replaying import rows_of, run
from tests.support.running import free_addresses, off_by, words
from tests.support.scenes import free_field, speech

NOT_RUN = {
    r"sudo ": "It needs root",
    r"python3 -m venv |pip install |pytest": "It makes or fills the environment that this test runs in",
    r"(ssh .*)?robot-listen (live|watch)\b": "It needs a card: test_live runs it on a virtual one",
    r"robot-listen (doctor|calibrate)\b": "It needs a card: test_devices runs it on a virtual one",
    r"robot-listen enrol ": "It needs a person: test_enrol runs it on files and on a virtual card",
    r"robot-listen .*\.nemo ": "It needs torch and the weights: tests/nemo runs it with a tiny model",
    r"robot-listen models auto": "It downloads 3.7 GB",
    r"python -m replay\.training\b|cp run/": "Training takes over an hour, and recordings",
    r"robot-listen models 'http": "It needs a server: test_other_recognisers runs it with one",
    r"colcon |source |ros2 |export 'ROS_|isolated ": "It needs ROS: tests/ros builds and runs the bridge",
    r"robot-listen \w+ rosbag2_run/": "It needs a bag: test_bags writes them",
    r"diff ": "It is a system tool",
    r"python -m benchmarks": "It takes minutes, and measures the machine",
}
# By page, language and place among the page's blocks of that language.
RUN_ELSEWHERE = {
    ("zeromq", "python", 0): "test_live",
    ("zeromq", "python", 1): "test_live",
    ("zeromq", "python", 2): "test_live",
    ("systemd", "ini", 0): "test_systemd",
    ("simulate", "json", 0): "test_simulate_input",
}
RUN_BELOW = {
    ("README", "python", 0),
    ("python", "python", 0),
    ("robot", "python", 0),
    ("recognisers", "python", 0),
    ("zeromq", "python", 3),
    ("arrays", "toml", 0),
    ("recognisers", "toml", 0),
    ("boards", "toml", 0),
    ("troubleshooting", "toml", 0),
    ("events", "json", 0),
    ("grammar", "yaml", 0),
}
MANUALS_SCHEDULER = "tcp://127.0.0.1:8786"


def runnable(page):
    return [command for command in commands(page) if not any(re.match(skip, command) for skip in NOT_RUN)]


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    """A folder that holds what the manual's reader has: a clone's sample, a data set and a recording."""
    shutil.copytree(FOLDER / "sample", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests/stored/v1/recordings", tmp_path / "recordings")
    (tmp_path / "replay").symlink_to(ROOT / "replay")
    (tmp_path / "trial.toml").write_text(*blocks("troubleshooting", "toml"))
    monkeypatch.chdir(tmp_path)


def perform(command, scheduler, stack):
    """The changes: a smaller model, fewer clips, one process, and ports that are free."""
    program, *arguments = shlex.split(re.sub(r"--clips \d+", "--clips 2", command))
    arguments = [scheduler if word == MANUALS_SCHEDULER else word for word in arguments]
    if program == "dask":
        assert arguments.pop() == "&"
        arguments += ["--dashboard-address", "127.0.0.1:0"]
        if arguments[0] == "scheduler":
            arguments += ["--port", scheduler.rpartition(":")[2]]
        process = stack.enter_context(subprocess.Popen([sys.executable, "-m", "dask", *arguments]))
        stack.callback(process.terminate)
        return
    assert program == "robot-listen", f"Teach this test to run `{command}`, or list it in NOT_RUN."
    if arguments[0] in ("replay", "transcribe"):
        arguments += ["--asr", "whisper-base.en"]
    if arguments[0] in ("replay", "simulate") and "--scheduler" not in arguments:
        arguments += ["--jobs", "1"]
    if "--dashboard" in arguments:
        done = running.run(*arguments, "--publish", *free_addresses())
        assert done.returncode == 0, done.stderr
        assert "talker 1" in done.stdout
        return
    output = run(*arguments)
    for word in arguments:
        assert not re.search(r"\.(tsv|jsonl|html|vtt)$", word) or Path(word).stat().st_size
    if arguments[0] == "score":
        assert "score" in output.lower()


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)])
def test_the_commands_run(page, caplog):
    (scheduler,) = free_addresses()
    with ExitStack() as stack:
        for command in runnable(page):
            perform(command, scheduler, stack)
    assert "No row of" not in caplog.text
    if page in ("README", "replay"):
        rows, labels = rows_of(Path("solution.tsv")), rows_of(Path("val.tsv"))
        assert rows.keys() == labels.keys()
        assert all(off_by(rows[name][0], labels[name][0]) < 10 for name in labels)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_option_that_is_named_exists(page):
    known = typer.main.get_command(app).commands
    for command in (*commands(page), *re.findall(r"`(?:time )?(robot-listen [^`]+)`", prose_of(page))):
        if found := re.search(r"(?:^|/)robot-listen (\w+)(.*)", command):
            options = {option for parameter in known[found[1]].params for option in parameter.opts}
            assert set(re.findall(r"--[\w-]+", found[2])) <= options | {"--help"}, command


def test_every_block_is_accounted_for():
    found = {
        (page, language, number)
        for page in PAGES
        for language in {kind for kind, _ in BLOCK.findall(text_of(page))} - {"", "sh"}
        for number in range(len(blocks(page, language)))
    }
    assert found == RUN_BELOW | set(RUN_ELSEWHERE)


def execute(page, number=0, **names):
    exec(blocks(page, "python")[number], names)
    return names


@pytest.mark.parametrize("page", ["README", "python"])
def test_the_python_examples_hear_the_demo(page, capsys):
    execute(page)
    assert "library" in words(capsys.readouterr().out.replace("\n", " "))


def test_the_control_example_gives_world_bearings():
    listener = execute("robot")["listener"]
    events = listener.feed(free_field(speech(0)[0], 70, "respeaker-usb", lead_s=5))
    [final] = [event for event in events if event.type == "final"]
    assert off_by(final.azimuth_world_deg, 82.5) < 5


def test_a_recogniser_of_ones_own():
    events = Listener("ring16", execute("recognisers")["MyRecogniser"]()).feed(free_field(speech(0)[0], 70))
    assert [event.text for event in events if event.type == "final"] == ["hello"]


def test_plain_pyzmq_takes_the_keys():
    run("keys", "keys", "--client", "laptop")
    shutil.copytree("keys/clients/laptop", "laptop")
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        execute("zeromq", 3, socket=socket)
        assert socket.mechanism == zmq.CURVE


def test_the_files_shown_are_valid():
    Path("array.toml").write_text(*blocks("arrays", "toml"))
    assert load_array(Path("array.toml")).microphone_channels == (1, 2, 3, 4)
    Path("ctc.toml").write_text(*blocks("recognisers", "toml"))
    assert load_config(Path("ctc.toml")).recognition.decoder == "ctc"
    Path("board.toml").write_text(*blocks("boards", "toml"))
    assert load_config(Path("board.toml")).asr == "whisper-tiny.en"
    Path("a.yaw.tsv").write_text(*blocks("replay", ""))
    assert read_yaw(Path("a.flac"))[-1].yaw_deg == 1.5
    assert decode(*blocks("events", "json")).status == "ok"


def test_the_grammar_shown_gives_the_intent_shown():
    Path("orders.yaml").write_text(*blocks("grammar", "yaml"))
    grammar = compile_grammar(load_grammar(Path("orders.yaml")), ["Jarvis"])
    intent = decode_intent(grammar, "Jarvis, um, I'd like a tea for table twelve, please", None, None, None)
    assert (intent.name, intent.slots) == ("order", {"drink": "tea", "table": 12})


def test_the_head_ends_at_each_talker(capsys):
    runpy.run_path(str(ROOT / "examples/turn_to_talker.py"))
    heads = dict(re.findall(r"talker at (\d+), head at (\d+)", capsys.readouterr().out))
    assert list(heads) == ["120", "250"]
    assert all(off_by(int(head), int(talker)) <= 3 for talker, head in heads.items())


def test_the_waiter_takes_the_callers_order_and_no_other(capsys):
    runpy.run_path(str(ROOT / "examples/waiter.py"))
    said = capsys.readouterr().out
    assert off_by(int(re.search(r"turns to (\d+)", said)[1]), 140) <= 5
    assert re.search(r"\(overheard\): .*coffee", said)
    assert "Waiter: So bruschetta, macchiato, tiramisu?" in said
    assert said.endswith("Order: bruschetta, macchiato, tiramisu\n")


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose_of(path.stem), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
