"""The two steps of `simulate`: describing a set of scenes, and rendering a description into a folder."""

import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from replay.batch.capacity import default_jobs
from replay.batch.progress import counted
from replay.datasets.outputs import check_folder, replacing, writing
from replay.simulation import description as descriptions
from replay.simulation import draw_clarity, draw_contest
from replay.simulation import truth as truths
from replay.simulation.description import MAX_ORDER, Description, Scene, read_description, write_json
from replay.simulation.folders import LABEL_FILES, ClarityFolder, ContestFolder, Folder
from replay.simulation.material import Material
from replay.simulation.recipe import Recipe
from replay.simulation.render import check
from replay.simulation.truth import Truth
from robot_listen.arrays import Array, load_array
from robot_listen.errors import ListenError
from robot_listen.text_files import name_as_text, text_as_name


def describe(
    style: Literal["contest", "clarity"],
    recipe: Recipe,
    material: Material,
    array: Array | None = None,
    head: Sequence[Path] = (),
    order: int = MAX_ORDER,
) -> Description:
    if style == "contest":
        array = array or load_array()
    try:
        if array and recipe.own_voice_db and array.loopback is None:
            array = replace(array, loopback=array.channel_count, device_channels=array.channel_count + 1)
        if style == "contest":
            scenes = tuple(draw_contest.draw_scenes(recipe, material))
        else:
            scenes = tuple(draw_clarity.draw_scenes(recipe, material, voice_samples=array is None))
        heads = tuple(name_as_text(path.absolute()) for path in head)
        drawn = Description(style=style, array=array, head=heads, order=order, scenes=scenes)
        return msgspec.json.decode(msgspec.json.encode(drawn), type=Description)  # which checks the ranges
    except (ValueError, msgspec.ValidationError) as error:
        raise ListenError(f"These options and files give no valid scene: {error}.") from error


def save(description: Description, root: Path) -> None:
    """Writes scenes.json into a folder that is new, empty, or already this description's."""
    for scene in description.scenes:
        check(scene)
    path = root / descriptions.FILE_NAME
    check_folder(root)
    foreign = not (root / truths.FILE_NAME).exists() and any((root / name).exists() for name in LABEL_FILES)
    if path.is_file() and not foreign and read_description(path) == description:
        return
    if any(not child.name.startswith(".") for child in root.iterdir()):
        raise ListenError(
            f"{root} holds other files, and nothing is written over. Give a new or empty folder."
        )
    write_json(path, description)


def render_set(description: Description, root: Path, jobs: int | None = None, *, parts: bool = False) -> None:
    folder = (ContestFolder if description.array else ClarityFolder)(root, description, parts)
    save(description, root)
    _forget_rendering(root, description)
    scenes = description.scenes
    rendered = _render_all(folder, scenes, min(jobs or default_jobs(), len(scenes)))
    done = list(counted(rendered, len(scenes), "Rendering", "scenes"))
    # First, because labels without it count as the user's, and a run that stopped here could not go on.
    with replacing(root / truths.FILE_NAME) as file:
        file.write(msgspec.json.Encoder().encode_lines(done))
    folder.write_array()
    folder.write_labels(scenes, done)


def _forget_rendering(root: Path, description: Description) -> None:
    """Removes what an earlier rendering wrote: after an edit, its clips and labels would be false."""
    listing = root / truths.FILE_NAME
    with writing(listing):
        try:
            earlier = (
                msgspec.json.Decoder(Truth).decode_lines(listing.read_bytes()) if listing.exists() else []
            )
        except msgspec.DecodeError as error:
            raise ListenError(f"{listing} is damaged: {error}. Render into a new folder.") from error
        clips = [Path(name) for truth in earlier for name in truth.files]
        paths = [root / name for name in (*LABEL_FILES, *clips)]
        sources = [source for scene in description.scenes for source in scene.sources]
        played = {name for one in sources for name in (*one.files, *one.voice_samples, one.response) if name}
        inputs = {os.path.realpath(text_as_name(name)) for name in played}
        if needed := [path for path in paths if os.path.realpath(path) in inputs]:
            raise ListenError(
                f"A scene plays {needed[0]}, which this would replace. Render into a new folder."
            )
        for path in paths:
            if path.parent.resolve().is_relative_to(root.resolve()):
                path.unlink(missing_ok=True)
        listing.unlink(missing_ok=True)


def _render_all(folder: Folder, scenes: Sequence[Scene], jobs: int) -> Iterator[Truth]:
    if jobs == 1:
        yield from map(folder.write_scene, scenes)
        return
    # Ctrl-C is left to this process, which lets the scenes in hand finish and drops the others.
    deaf = signal.SIGINT, signal.SIG_IGN
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), signal.signal, deaf) as pool:
        try:
            yield from pool.map(folder.write_scene, scenes)
        except BrokenProcessPool as error:
            raise ListenError(
                "A worker died, perhaps for lack of memory. Run again with fewer --jobs."
            ) from error
