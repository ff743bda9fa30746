"""An installed copy has everything that the checkout has."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

from tests.support.manual import blocks, commands
from tests.support.replaying import rows_of

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
INSTALLED_AS = {"robot_listen": "robot_listen", "replay": "replay", "configs": "robot_listen/configs"}
ONLY_IN_EXTRAS = ["distributed", "nemo", "pyroomacoustics", "scipy", "sofar", "torch"]
FILES = {
    path: Path(home, path.relative_to(ROOT / folder))
    for folder, home in INSTALLED_AS.items()
    for path in (ROOT / folder).rglob("[!.]*")
    if path.is_file() and "__pycache__" not in path.parts
}


def copy_clone(target):
    """A build folder left in the checkout would supply files that a wheel would lack."""
    for folder in INSTALLED_AS:
        shutil.copytree(ROOT / folder, target / folder)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, target)


def test_every_package_is_listed():
    listed = PROJECT["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(path.parent.parts) for path in FILES.values() if path.suffix == ".py"}


def test_the_wheel_holds_every_file(tmp_path):
    copy_clone(tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    (path,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(path) as wheel:
        held = {Path(name) for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == set(FILES.values())
    assert {".toml", ".onnx", ".flac", ".tsv", ".typed"} <= {path.suffix for path in held}


def test_the_readme_works_in_its_own_order_in_a_clone(tmp_path):
    """With a real install. To stay offline, it takes its dependencies from this environment."""
    copy_clone(tmp_path)
    venv.create(tmp_path / ".venv")
    (packages,) = tmp_path.glob(".venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    excluded_names = "PYTHONPATH", "NUMBA_CACHE_DIR"
    environment = {name: value for name, value in os.environ.items() if name not in excluded_names}

    def run(program, *arguments):
        command = [tmp_path / ".venv/bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    _, install, replay, *later = map(shlex.split, commands("README"))
    run("python", "-m", *install, "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed")
    run(*replay, "--asr", "whisper-base.en", "--jobs", "1")
    [score] = [command for command in later if command[:2] == ["robot-listen", "score"]]
    assert json.loads(run(*score, "--json"))["score"] > 90
    assert [path.name for path in packages.rglob("*.nb[ic]")] == []  # pip would not uninstall numba's cache
    assert "library" in run("python", "-c", blocks("README", "python")[0])
    assert (
        run("python", "-m", "robot_listen", "--version") == f"robot-listen {PROJECT['project']['version']}\n"
    )


def test_a_listener_starts_no_telemetry(tmp_path):
    # onnxruntime would keep a device id and a queue of reports in the home folder, except under CI=true.
    code = "import robot_listen; robot_listen.Listener()"
    environment = {"HOME": str(tmp_path), "NUMBA_CACHE_DIR": os.environ["NUMBA_CACHE_DIR"]}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=ROOT, check=True)
    assert list(tmp_path.iterdir()) == []


def test_replay_compiles_and_runs_without_any_extra(tmp_path):
    # numba needs scipy to compile a matrix product, so the kernels must not come from its cache.
    code = (
        f"import sys; sys.modules |= dict.fromkeys({ONLY_IN_EXTRAS}); import robot_listen.cli as c; c.main()"
    )
    clip = ROOT / "replay/bundled/sample/audio/test/test_000000.flac"
    command = [sys.executable, "-c", code, "replay", clip, "--asr", "whisper-base.en"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
    [(_, text)] = rows_of(tmp_path / "solution.tsv").values()
    assert "water" in text
