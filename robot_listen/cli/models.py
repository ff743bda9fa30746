"""`robot-listen models`"""

from functools import partial
from itertools import chain
from typing import Annotated

import typer

from robot_listen.cli.options import LanguageOption
from robot_listen.errors import ListenError
from robot_listen.plain import plain


def models(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="As for --asr: models to fetch, or a server to try."),
    ] = None,
    language: LanguageOption = None,
) -> None:
    """List the recognisers, or fetch some for use with no network."""
    from robot_listen.recognition import models as catalogue
    from robot_listen.recognition.languages import ENGLISH
    from robot_listen.recognition.models_cache import cache_folder, is_whole

    # `auto` has another Whisper in a batch than live: a machine that goes offline needs both.
    resolve = partial(catalogue.resolve_asr, language=language or ENGLISH)
    wanted = [resolve(name, paced=paced) for name in names or [] for paced in (True, False)]
    for name in dict.fromkeys(chain.from_iterable(map(catalogue.split_model_names, wanted))):
        if catalogue.external_backend(name):
            try_out(name)
            typer.echo(plain(f"{name} answers."))
        elif name != "none":
            catalogue.ensure_model(name)
            typer.echo(plain(f"{name} is ready: {catalogue.model_path(name)}"))
    if names:
        return
    typer.echo(plain(f"Models are kept in {cache_folder()}"))
    for name, backend in catalogue.NAMED.items():
        folder = cache_folder() / name
        state = "not fetched"
        if is_whole(folder):
            state = f"ready, {sum(file.stat().st_size for file in folder.iterdir()) / 1e6:.0f} MB"
        if extra := backend.missing_extra():
            state += f" (needs the {extra} extra)"
        typer.echo(f"  {name:<24}{state}")


def try_out(name: str) -> None:
    """Asks a server or a user's class about a second of silence, with the longest vocabulary."""
    import numpy as np

    from robot_listen.recognition.models import load_recogniser
    from robot_listen.recognition.protocol import Request
    from robot_listen.settings import MAX_PHRASES
    from robot_listen.units import RATE

    recogniser = load_recogniser(name)
    assert recogniser is not None
    vocabulary = tuple(f"room {number}" for number in range(MAX_PHRASES))
    try:
        recogniser.transcribe_request(Request(np.zeros(RATE, np.float32), vocabulary=vocabulary))
    except ListenError:
        raise
    except Exception as error:  # the user's code
        raise ListenError(
            f"{name} failed on a second of silence ({type(error).__name__}: {error})"
        ) from error
