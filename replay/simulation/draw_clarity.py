"""Draws Clarity's scenes: a head that turns toward a talker among two or three interferers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from replay.datasets import clarity
from replay.simulation.description import Listener, Room, Scene, Source, Turn
from replay.simulation.material import Material, Utterance
from replay.simulation.motion import direction_deg
from replay.simulation.recipe import Recipe, point, sound_of, uniform
from robot_listen.arrays import Position
from robot_listen.errors import ListenError
from robot_listen.text_files import name_as_text, text_as_name

ROOM_M, RT60_S = (5.0, 5.0, 2.0), (0.2, 0.4)
CLEARANCE_M = 1.0  # of all from the walls, and of each source from the listener
HEIGHTS_M = (1.2, 1.6)
SCENES_PER_LAYOUT = 4
START_S, AFTER_S, LONGEST_TARGET_S = (1.5, 2.0), 1.0, 40.0
SNR_DB, LEVEL_DB = (-12.0, 6.0), -36.0
KINDS = ("speech", "music", "point")
AWAY_DEG, AWAY_SIGMA_DEG, END_DEG = 25.0, 5.0, (0.0, 10.0)
TURN_START_S, TURN_S, TURN_SIGMA_S = (-0.635, 0.865), 0.2, 0.01


@dataclass(frozen=True)
class Layout:
    room: Room
    listener: Position
    view_deg: float
    places: list[tuple[Position, str | None]]  # with its measured response: the target's, then the others'


def draw_scenes(recipe: Recipe, material: Material, *, voice_samples: bool = False) -> Iterator[Scene]:
    measured = _measured_layouts(recipe.measured.absolute()) if recipe.measured else []
    targets = material.targets(np.random.default_rng([recipe.seed, 3]), LONGEST_TARGET_S)
    for number, target in zip(range(recipe.clips), targets, strict=False):
        if measured:
            layout = measured[number % len(measured)]
        else:
            layout = _layout(np.random.default_rng([recipe.seed, 4, number // SCENES_PER_LAYOUT]), recipe)
        rng = np.random.default_rng([recipe.seed, 5, number])
        scene = _scene(rng, f"S{number + 1:05d}", recipe, material, layout, target)
        talker, *interferers = scene.sources
        samples = material.voice_samples(rng, target) if voice_samples else ()
        yield replace(scene, sources=(replace(talker, voice_samples=samples), *interferers))


def _layout(rng: Generator, recipe: Recipe) -> Layout:
    room, height = Room(size=ROOM_M, rt60_s=uniform(rng, recipe.rt60_s or RT60_S)), rng.choice(HEIGHTS_M)

    def spot() -> Position:
        return point([*(uniform(rng, (CLEARANCE_M, side - CLEARANCE_M)) for side in ROOM_M[:2]), height])

    listener, places = spot(), list[Position]()
    while len(places) < 4:
        if math.dist(place := spot(), listener) >= CLEARANCE_M:
            places.append(place)
    return Layout(room, listener, round(direction_deg(listener, places[0]), 3), [(at, None) for at in places])


def _measured_layouts(path: Path) -> list[Layout]:
    """From a rooms file in the challenge's format, beside responses under the challenge's names."""
    layouts, folder = [], name_as_text(path.parent)
    for room in clarity.read_metadata(path, list[clarity.Room]):
        sources = {"t": room.target} | {f"i{slot}": at for slot, at in enumerate(room.interferers, 1)}
        places = [(at.position, f"{folder}/HOA_{room.name}_{key}.wav") for key, at in sources.items()]
        if Path(text_as_name(places[0][1])).is_file() and len(places) > 2:
            size = point([float(side) for side in room.dimensions.split("x")])
            view_deg = direction_deg((0, 0, 0), room.listener.view_vector)
            layouts.append(Layout(Room(size=size, rt60_s=0), room.listener.position, view_deg, [*places]))
    if not layouts:
        raise ListenError(
            f"No room of {path} has two interferers and HOA_<room>_t.wav beside it. Put them there."
        )
    return layouts


def _scene(
    rng: Generator, name: str, recipe: Recipe, material: Material, layout: Layout, target: Utterance
) -> Scene:
    turning, sounding = rng.spawn(2)
    start_s = uniform(rng, recipe.start_s or START_S)
    seconds = round(start_s + target.seconds + AFTER_S, 3)
    (place, response), *others = layout.places
    sources = [
        Source(
            role="talker",
            files=(target.file,),
            text=target.text,
            start_s=start_s,
            level_db=LEVEL_DB,
            position=place,
            response=response,
        )
    ]
    for slot in sorted(rng.permutation(len(others))[: rng.integers(2, 4)]):
        source = sound_of(sounding, material, KINDS[rng.integers(len(KINDS))], seconds, target)
        sources.append(replace(source, level_db=LEVEL_DB, position=others[slot][0], response=others[slot][1]))
    return Scene(
        name=name,
        seed=int(rng.integers(2**31)),
        seconds=seconds,
        room=layout.room,
        listener=_listener(turning, recipe, layout, start_s),
        sources=tuple(sources),
        snr_db=uniform(rng, recipe.snr_db or SNR_DB),
    )


def _listener(rng: Generator, recipe: Recipe, layout: Layout, target_start_s: float) -> Listener:
    """It faces away from the target to one side, and turns until it is just short of it."""
    side, end_deg = int(rng.choice([-1, 1])), uniform(rng, END_DEG)
    start_s = max(0.0, target_start_s + uniform(rng, TURN_START_S))
    seconds = uniform(rng, recipe.turn_s) if recipe.turn_s else rng.normal(TURN_S, TURN_SIGMA_S)
    if recipe.turn_deg:
        degrees = uniform(rng, recipe.turn_deg)
    else:
        while abs(deviation := rng.standard_normal()) > 2:
            pass
        degrees = AWAY_DEG + AWAY_SIGMA_DEG * deviation - end_deg
    heading_deg = direction_deg(layout.listener, layout.places[0][0]) + side * (end_deg + degrees)
    turn = Turn(start_s=round(start_s, 3), seconds=round(seconds, 4), degrees=round(-side * degrees, 3))
    return Listener(
        position=layout.listener, heading_deg=round(heading_deg % 360, 3), turn=turn, view_deg=layout.view_deg
    )
