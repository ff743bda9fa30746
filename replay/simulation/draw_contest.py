"""Draws the contest's scenes: a robot in a random room, one talker, ambient noise and point noises."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from replay.simulation.description import Listener, Room, Scene, Source, Turn
from replay.simulation.material import Material, Utterance
from replay.simulation.motion import direction_deg, turned
from replay.simulation.recipe import Range, Recipe, point, sound_of, uniform
from robot_listen.arrays import Position
from robot_listen.units import signed_angle

SECONDS = 30.0
ROOM_M = ((3.5, 9.0), (3.5, 9.0), (2.4, 3.6))
RT60_S = (0.2, 0.6)
ARRAY_HEIGHT_M = 1.2
ROBOT_CLEARANCE_M, WALKING_CLEARANCE_M, SOURCE_CLEARANCE_M = 1.0, 1.6, 0.25  # from the walls
TALKER_REACH_M, TALKER_HEIGHT_M, TALKER_DB = (0.7, 3.5), (1.0, 1.8), (-40.0, -28.0)
NOISE_REACH_M, NOISE_HEIGHT_M, NOISE_SECONDS = (0.7, 5.0), (0.2, 2.2), (2.0, 15.0)
MAX_POINT_NOISES, MUSIC_SHARE, FAR_SPEECH_SHARE = 3, 1 / 3, 1 / 3
# Under the talker, in dB
POINT_SNR_DB, AMBIENT_SNR_DB, FAR_SPEECH_SNR_DB, SENSOR_SNR_DB = (0.0, 15.0), (8.0, 25.0), (15.0, 25.0), 45.0
AMBIENT_LAYERS = 3  # one layer alone is one source, which a beamformer could null
TURN_S, TURN_MIDDLE = (0.5, 0.5), (0.4, 0.6)  # the latter as a share of the talker's sound
ROBOT_LEAD_S, PLAYBACK_DELAY_S, DISTORTION = (2.0, 4.0), (0.01, 0.08), (0.4, 0.8)
LOUDSPEAKER_REACH_M, LOUDSPEAKER_HEIGHT_M = (0.05, 0.15), (-0.25, -0.1)


def draw_scenes(recipe: Recipe, material: Material) -> Iterator[Scene]:
    seconds = recipe.seconds or SECONDS
    earliest, latest = recipe.start_s or (ROBOT_LEAD_S[1] if recipe.own_voice_db else 0.0, seconds)
    test_clips = math.ceil(recipe.clips / 5) if recipe.test_clips is None else recipe.test_clips
    for stream, count in enumerate((recipe.clips, test_clips)):
        targets = material.targets(np.random.default_rng([recipe.seed, 1, stream]), seconds - earliest)
        for number, target in zip(range(count), targets, strict=False):
            starts = earliest, min(latest, seconds - target.seconds)
            rng = np.random.default_rng([recipe.seed, 2, stream, number])
            scene = Draw(recipe, material, target, seconds, rng).scene(starts)
            split = "test" if stream else "val"
            yield replace(scene, name=f"{split}_{number:06d}", split=split)


class Draw:
    def __init__(self, recipe: Recipe, material: Material, target: Utterance, seconds: float, rng: Generator):
        self.recipe, self.material, self.target, self.seconds, self.rng = (
            recipe,
            material,
            target,
            seconds,
            rng,
        )
        size = point([uniform(rng, side) for side in ROOM_M])
        self.room = Room(size=size, rt60_s=uniform(rng, recipe.rt60_s or RT60_S))
        clear = WALKING_CLEARANCE_M if recipe.walk_deg_s else ROBOT_CLEARANCE_M
        self.centre = point([*(uniform(rng, (clear, side - clear)) for side in size[:2]), ARRAY_HEIGHT_M])
        self.level_db = uniform(rng, TALKER_DB)

    def scene(self, starts: Range) -> Scene:
        # Each part has a stream of its own, so that an option changes its own part and no other.
        talking, ambient, noises, turning, speaking = self.rng.spawn(5)
        talker = self._talker(talking, starts)
        listener = Listener(position=self.centre, heading_deg=uniform(self.rng, (0, 360)))
        return Scene(
            name="unnamed",
            seed=int(self.rng.integers(2**31)),
            seconds=self.seconds,
            room=self.room,
            listener=replace(listener, turn=self._turn(turning, listener, talker)),
            sources=(talker, *self._ambient(ambient), *self._points(noises), *self._robot(speaking, talker)),
            sensor_noise_db=round(self.level_db - SENSOR_SNR_DB, 3),
        )

    def _under_talker(self, rng: Generator, snr_db: Range) -> float:
        return round(self.level_db - uniform(rng, snr_db), 3)

    def place(self, rng: Generator, reach_m: Range, height_m: Range, *, circles: bool = False) -> Position:
        """Any direction is as likely as any other. The distance is cut to what the room allows."""
        direction = turned((1, 0, 0), rng.uniform(0, 360))[:2]
        here, far_corner = np.array(self.centre[:2]), np.array(self.room.size[:2])
        if circles:
            space = min(*here, *(far_corner - here)) - SOURCE_CLEARANCE_M
        else:
            ahead = np.where(direction > 0, far_corner - here, here) - SOURCE_CLEARANCE_M
            space = (ahead / np.abs(direction)).min()
        reach = uniform(rng, (reach_m[0], min(reach_m[1], space)))
        return point([*(here + reach * direction), uniform(rng, height_m)])

    def _talker(self, rng: Generator, starts: Range) -> Source:
        walk = self.recipe.walk_deg_s
        return Source(
            role="talker",
            files=(self.target.file,),
            text=self.target.text,
            start_s=uniform(rng, starts),
            level_db=self.level_db,
            position=self.place(rng, TALKER_REACH_M, TALKER_HEIGHT_M, circles=walk is not None),
            walk_deg_s=uniform(rng, walk) * int(rng.choice([-1, 1])) if walk else 0.0,
        )

    def _ambient(self, rng: Generator) -> Iterator[Source]:
        source = sound_of(rng, self.material, "ambient", self.seconds, self.target)
        level_db = round(self._under_talker(rng, AMBIENT_SNR_DB) - 10 * math.log10(AMBIENT_LAYERS), 3)
        for _ in range(AMBIENT_LAYERS):
            yield replace(source, level_db=level_db, offset_s=round(source.offset_s + rng.uniform(0, 60), 3))
        if rng.random() < FAR_SPEECH_SHARE and len(self.material.utterances) > 1:
            source = sound_of(rng, self.material, "speech", self.seconds, self.target)
            yield replace(source, level_db=self._under_talker(rng, FAR_SPEECH_SNR_DB))

    def _points(self, rng: Generator) -> Iterator[Source]:
        steady = self.recipe.steady_noises
        for _ in range(rng.integers(MAX_POINT_NOISES + 1) if steady is None else steady):
            seconds = min(self.seconds, uniform(rng, NOISE_SECONDS)) if steady is None else self.seconds
            kind = "music" if rng.random() < MUSIC_SHARE else "point"
            yield replace(
                sound_of(rng, self.material, kind, seconds, self.target),
                start_s=uniform(rng, (0, self.seconds - seconds)),
                level_db=self._under_talker(rng, self.recipe.snr_db or POINT_SNR_DB),
                position=self.place(rng, NOISE_REACH_M, NOISE_HEIGHT_M),
            )

    def _turn(self, rng: Generator, listener: Listener, talker: Source) -> Turn | None:
        """Toward the talker's side, in mid-sentence."""
        if self.recipe.turn_deg is None or talker.position is None:
            return None
        side = signed_angle(direction_deg(self.centre, talker.position) - listener.heading_deg)
        seconds = uniform(rng, self.recipe.turn_s or TURN_S)
        start_s = max(0.0, talker.start_s + uniform(rng, TURN_MIDDLE) * self.target.seconds - seconds / 2)
        degrees = math.copysign(uniform(rng, self.recipe.turn_deg), side)
        return Turn(start_s=round(start_s, 3), seconds=seconds, degrees=degrees)

    def _robot(self, rng: Generator, talker: Source) -> Iterator[Source]:
        """It has begun to speak when the person cuts in, and goes on at least until they have finished."""
        if self.recipe.own_voice_db is None:
            return
        start_s = round(max(0.0, talker.start_s - uniform(rng, ROBOT_LEAD_S)), 3)
        said = self.material.chatter(rng, talker.start_s + self.target.seconds - start_s, self.target)
        arm = uniform(rng, LOUDSPEAKER_REACH_M), 0, uniform(rng, LOUDSPEAKER_HEIGHT_M)
        yield Source(
            role="robot",
            files=tuple(utterance.file for utterance in said),
            text=" ".join(utterance.text for utterance in said),
            start_s=start_s,
            level_db=round(self.level_db + uniform(rng, self.recipe.own_voice_db), 3),
            position=point(turned(arm, rng.uniform(0, 360))),
            delay_s=uniform(rng, PLAYBACK_DELAY_S),
            distortion=uniform(rng, DISTORTION),
        )
