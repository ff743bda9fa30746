"""What an `--asr` name means: finds, fetches and loads the recogniser."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, cast

from robot_listen.errors import ListenError
from robot_listen.plain import plain
from robot_listen.recognition.languages import (
    ENGLISH,
    ENGLISH_WHISPER_TOKENS,
    WHISPER_LANGUAGES,
    check_language,
)
from robot_listen.recognition.models_cache import build, cache_folder, download, fetched_bytes, is_whole
from robot_listen.recognition.plugin import load_plugin, names_a_class
from robot_listen.recognition.protocol import Recogniser
from robot_listen.recognition.server_address import ServerAddress
from robot_listen.settings import RecognitionSettings

if TYPE_CHECKING:
    from robot_listen.recognition.parakeet.recogniser import ParakeetRecogniser

log = logging.getLogger(__name__)

DEFAULT_SETTINGS = RecognitionSettings()
FASTCONFORMER = "fastconformer"
PARAKEET = "parakeet-ctc-0.6b"
PARAKEET_FILES = ("config.json", "tokenizer.json", "model.safetensors")
NEMO_MODEL = "stt_en_fastconformer_hybrid_large_pc"
NEMO_FILE = f"{NEMO_MODEL}.nemo"
WHISPERS = (
    *(f"whisper-{size}{end}" for size in ("tiny", "base", "small", "medium") for end in (".en", "")),
    *(f"whisper-large{end}" for end in ("", "-v2", "-v3", "-v3-turbo")),
)
WHISPER_FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
CONVERTER_VERSION = 2  # raising it converts users' own checkpoints again
HYBRIDS = {f"{PARAKEET}+{name}": (PARAKEET, name) for name in WHISPERS}
ENGLISH_ONLY = (PARAKEET, FASTCONFORMER, *(name for name in WHISPERS if name.endswith(".en")))


def nemo_is_installed() -> bool:
    return any(metadata.distributions(name="nemo_toolkit"))


@dataclass(frozen=True, kw_only=True)
class Backend:
    """One family of recognisers. Its heavy imports wait until `install` or `load` runs."""

    repositories: dict[str, str]  # each --asr name, and where the hub keeps it
    files: tuple[str, ...]  # to fetch from there
    find: Callable[[Path], Path | None] = lambda path: None  # its model at a path that the user gave
    loads_in_place: Callable[[Path], bool] = lambda path: True  # whether what `find` gave needs no `install`
    install: Callable[[Path, Path], None]  # from the folder with those files, into one for the cache
    load: Callable[[Path, RecognitionSettings], Recogniser]
    languages: Callable[[str], Collection[str] | None] = lambda name: None  # of a name or what `find` gave
    model_file: str = ""  # what `load` takes in the cached folder, if not the folder
    missing_extra: Callable[[], str | None] = lambda: None
    files_run_code: bool = False  # loading a model runs what its file says


@dataclass(frozen=True, kw_only=True)
class ExternalBackend:
    """Recognisers that are the user's to provide. There is nothing to fetch."""

    claims: Callable[[str], bool]  # whether an --asr name is of this kind. It imports and contacts nothing
    load: Callable[[str], Recogniser]
    check: Callable[[str], object] = lambda name: None  # refuses a name before it is logged or recorded


def _find_whisper(path: Path) -> Path | None:
    return path if (path / "model.bin").is_file() or any(path.glob("model*.safetensors")) else None


def _whisper_languages(name: str) -> Collection[str] | None:
    if name in WHISPERS:
        return WHISPER_LANGUAGES if "-v3" in name else WHISPER_LANGUAGES - {"yue"}
    with suppress(OSError, ValueError, AttributeError):  # loading it will say what is wrong
        config = json.loads(Path(name, "config.json").read_bytes())
        if config.get("lang_ids") == [] or config.get("vocab_size") == ENGLISH_WHISPER_TOKENS:
            return (ENGLISH,)
    return None


def _install_whisper(checkpoint: Path, target: Path) -> None:
    log.info("Converting the model to int8.")
    from robot_listen.recognition.whisper.convert import convert

    convert(checkpoint, target)


def _load_whisper(folder: Path, settings: RecognitionSettings) -> Recogniser:
    from robot_listen.recognition.whisper.recogniser import WhisperRecogniser

    return WhisperRecogniser(folder, settings)


def _install_parakeet(checkpoint_directory: Path, output_directory: Path) -> None:
    log.info("Converting the model to int8.")
    from robot_listen.recognition.parakeet.convert import convert_checkpoint

    convert_checkpoint(checkpoint_directory, output_directory)


def _load_parakeet(directory: Path, settings: RecognitionSettings) -> Recogniser:
    from robot_listen.recognition.parakeet.recogniser import ParakeetRecogniser

    return ParakeetRecogniser(directory, settings)


def _find_nemo(path: Path) -> Path | None:
    found = [path] if path.is_file() and path.suffix.lower() == ".nemo" else list(path.glob("*.nemo"))
    return found[0] if len(found) == 1 else None


def _install_nemo(fetched: Path, target: Path) -> None:
    (fetched / NEMO_FILE).rename(target / NEMO_FILE)


def _load_nemo(file: Path, settings: RecognitionSettings) -> Recogniser:
    from robot_listen.recognition.nemo import NemoRecogniser

    return NemoRecogniser(file, settings)


def _load_server(url: str) -> Recogniser:
    from robot_listen.recognition.server import ServerRecogniser

    return ServerRecogniser(url)


BACKENDS = (
    Backend(
        repositories={PARAKEET: f"nvidia/{PARAKEET}"},
        files=PARAKEET_FILES,
        install=_install_parakeet,
        load=_load_parakeet,
    ),
    Backend(
        repositories={name: f"openai/{name}" for name in WHISPERS},
        files=WHISPER_FILES,
        find=_find_whisper,
        loads_in_place=lambda folder: (folder / "model.bin").is_file(),
        install=_install_whisper,
        load=_load_whisper,
        languages=_whisper_languages,
    ),
    Backend(
        repositories={FASTCONFORMER: f"nvidia/{NEMO_MODEL}"},
        files=(NEMO_FILE,),
        find=_find_nemo,
        install=_install_nemo,
        load=_load_nemo,
        model_file=NEMO_FILE,
        missing_extra=lambda: None if nemo_is_installed() else "nemo",
        files_run_code=True,
    ),
    ExternalBackend(claims=lambda name: "://" in name, check=ServerAddress.parse, load=_load_server),
    ExternalBackend(claims=names_a_class, load=load_plugin),
)
_OF_FILES = [backend for backend in BACKENDS if isinstance(backend, Backend)]
NAMED = {name: backend for backend in _OF_FILES for name in backend.repositories}
ALIASES = {backend.repositories[name]: name for name, backend in NAMED.items()} | {NEMO_MODEL: FASTCONFORMER}


@dataclass(frozen=True)
class _Model:
    name: str  # one of NAMED, or an absolute path
    backend: Backend
    cached: Path | None  # its folder in the cache; None where there is nothing to fetch or convert

    @property
    def path(self) -> Path:
        return self.cached / self.backend.model_file if self.cached else Path(self.name)

    @property
    def languages(self) -> Collection[str] | None:
        """None where they cannot be told without the model."""
        if self.name in ENGLISH_ONLY or Path(self.name).name == NEMO_FILE:
            return (ENGLISH,)
        return self.backend.languages(self.name)

    def fill(self, target: Path, downloads: Path) -> None:
        if repository := self.backend.repositories.get(self.name):
            log.info("Fetching %s into %s. This happens once.", self.name, plain(cache_folder()))
            for file in self.backend.files:
                download(repository, file, downloads)
        self.backend.install(downloads if repository else Path(self.name), target)


def external_backend(name: str) -> ExternalBackend | None:
    return next((kind for kind in BACKENDS if isinstance(kind, ExternalBackend) and kind.claims(name)), None)


def needs_consent(name: str) -> bool:
    """Whether using it sends audio away or runs code, which only the user may ask for."""
    if external_backend(name):
        return True
    if name in ("auto", "none", *NAMED, *ALIASES, *HYBRIDS):
        return False
    return any(backend.files_run_code and backend.find(_path_of(name)) for backend in _OF_FILES)


def resolve_asr(name: str, *, paced: bool, language: str = ENGLISH) -> str:
    """The name as a recording stores it: "none", a model's name, an absolute path, a URL or a class."""
    check_language(language)
    if external := external_backend(name):
        external.check(name)
    resolved = _resolve_auto(paced, language) if name == "auto" else name
    models = _find_models(resolved)
    for model in models:
        check_language(language, model.languages, model.name)
    if name == "auto":
        log.info("Recogniser: %s (chosen by --asr auto)", resolved)
    return "+".join(model.name for model in models) or resolved


def split_model_names(name: str) -> tuple[str, ...]:
    """Both models of a hybrid's resolved name, or else the name itself."""
    return HYBRIDS.get(name, (name,))


def is_cached(name: str) -> bool:
    """Whether the recogniser can be loaded with nothing to fetch or convert."""
    return all(model.cached is None or is_whole(model.cached) for model in _find_models(name))


def ensure_model(name: str) -> None:
    """Fetches and converts the models that are not cached. Several processes may call this at once."""
    for model in _find_models(name):
        if model.cached:
            build(model.cached, model.fill)


def fetched_so_far(name: str) -> int:
    """The bytes that `ensure_model`, in any process, has downloaded for a model that is not yet cached."""
    return sum(fetched_bytes(model.cached) for model in _find_models(name) if model.cached)


def model_path(name: str) -> Path:
    """The cached model's .nemo file or directory. For a hybrid, that of its Whisper."""
    models = _find_models(name)
    return models[-1].path if models else Path(name)


def load_recogniser(
    name: str = "auto", settings: RecognitionSettings = DEFAULT_SETTINGS, *, language: str = ENGLISH
) -> Recogniser | None:
    """The recogniser for an `--asr` name, fetched if need be. None for "none".

    `language`: what it must know. Which one it transcribes is the listener's setting.
    """
    name = resolve_asr(name, paced=True, language=language)
    if external := external_backend(name):
        return external.load(name)
    ensure_model(name)
    recognisers = [model.backend.load(model.path, settings) for model in _find_models(name)]
    if name in HYBRIDS:
        from robot_listen.recognition.hybrid import HybridRecogniser

        parakeet, whisper = recognisers
        return HybridRecogniser(cast("ParakeetRecogniser", parakeet), whisper)
    return recognisers[0] if recognisers else None


def _resolve_auto(paced: bool, language: str) -> str:
    whisper = "whisper-base" if paced else "whisper-small"
    return f"{PARAKEET}+{whisper}.en" if language == ENGLISH else whisper


def _find_models(name: str) -> list[_Model]:
    """Empty where the name stands for no model's files."""
    if name == "none" or external_backend(name):
        return []
    names = split_model_names(_resolve_auto(True, ENGLISH) if name == "auto" else name)
    return [_find_model(model_name) for model_name in names]


def _find_model(name: str) -> _Model:
    name = ALIASES.get(name, name)
    model = _Model(name, NAMED[name], cache_folder() / name) if name in NAMED else _local_model(name)
    if extra := model.backend.missing_extra():
        raise ListenError(
            f'{model.name} needs the {extra} extra. Run `pip install ".[{extra}]"` in the project\'s folder, '
            "or use --asr whisper-base.en."
        )
    return model


def _path_of(name: str) -> Path:
    # Not resolved: the target of a link may have lost the .nemo ending.
    return Path(os.path.abspath(os.path.expanduser(name)))


def _local_model(name: str) -> _Model:
    path = _path_of(name)
    if not name or not os.path.exists(path):
        raise ListenError(
            f"'{name}' is neither a recogniser's name nor an existing path. Use auto, none, "
            f"{', '.join(NAMED)}, a .nemo file, a model folder, a server's URL or module:Class."
        )
    for backend in _OF_FILES:
        if found := backend.find(path):
            return _Model(str(found), backend, None if backend.loads_in_place(found) else _converted(found))
    raise ListenError(
        f"{path} is not a model. Give a .nemo file, or a Whisper folder that holds "
        "model.bin (CTranslate2) or model.safetensors (Hugging Face)."
    )


def _converted(checkpoint: Path) -> Path:
    """A folder in the cache whose name changes with the checkpoint's files."""
    files = sorted([*checkpoint.glob("*.safetensors"), *checkpoint.glob("*.json")])
    stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
    digest = hashlib.sha256(ascii((CONVERTER_VERSION, stamps)).encode()).hexdigest()
    return cache_folder() / f"converted-{digest[:16]}"
