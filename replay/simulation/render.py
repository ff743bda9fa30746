"""Turns one scene's description into what each microphone hears."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import signal

from replay.datasets import clarity
from replay.simulation import ambisonics, measured, motion, sounds
from replay.simulation.description import Description, Room, Scene, Source
from replay.simulation.rooms import OpenArray, Paths, Receiver, Response, diffuse_response
from replay.simulation.weighting import better_ear_snr_db
from robot_listen.errors import ListenError
from robot_listen.units import Doubles, Floats

# A cross-fade between poses this close stands for the motion: it loses 0.2 dB at 8 kHz, 8 cm from the axis.
POSE_STEP_DEG = 2.0
RUMBLE_HZ = 40  # images are all in phase at 0 Hz, and would pile up there
PEAK = 0.95
PLAYBACK_PEAK = 0.5


@dataclass
class Rendering:
    target: Floats  # (microphones, samples): the talkers
    interference: Floats  # (microphones, samples): all else
    playback: Floats  # (samples,): what the robot sent to its loudspeaker
    spans: dict[Source, tuple[float, float]]  # the seconds between which each talker, and the robot, speaks


def make_receiver(description: Description) -> Receiver:
    rate, order = description.rate, description.order
    if description.array is None:
        microphones = np.array(clarity.MICROPHONES)
        if description.head:
            return ambisonics.Ambisonic(microphones, measured.head_decoder(description.head, order), rate)
    else:
        microphones = np.array(description.array.mounted_positions)
        microphones -= microphones.mean(axis=0)
        if description.style == "contest":
            return OpenArray(microphones, rate)
    decoder = ambisonics.sphere_decoder(microphones, order, rate, rigid=description.array is None)
    return ambisonics.Ambisonic(microphones, decoder, rate)


def check(scene: Scene) -> None:
    """Finds what would stop the rendering or falsify a label, without the cost of rendering."""
    for index, source in enumerate(scene.sources):
        place, length_s = f"{scene.name}, source {index}", sounds.played_seconds(source)
        if source.role == "talker" and source.start_s + length_s > scene.seconds + 1e-3:
            raise ListenError(f"{place} talks past the end of the scene. Start earlier, or raise `seconds`.")
        for name in source.voice_samples:
            if not sounds.file_seconds(name):
                raise ListenError(f"{place} has {name} among its `voice_samples`. Give a file of speech.")
        if source.response:
            sounds.file_seconds(source.response)
        elif source.position:
            first, last = motion.circled_deg(source, length_s, scene.listener, np.array([0, scene.seconds]))
            steps = np.linspace(first, last, 1 + math.ceil(abs(last - first) / POSE_STEP_DEG))
            points = np.array(
                [scene.listener.position, *(motion.position(source, scene.listener, s) for s in steps)]
            )
            if not ((points > 0) & (points < scene.room.size)).all():
                raise ListenError(f"{place} or the listener is outside the room at some time. Move it.")
            if math.dist(*points[:2]) < 0.02 or (
                source.role == "talker" and math.dist(*points[:2, :2]) < 0.02
            ):
                raise ListenError(f"{place} is at the listener or straight above, with no bearing. Move it.")


def render(scene: Scene, receiver: Receiver, tail: int = 0) -> Rendering:
    """`tail` adds samples after the scene's end."""
    rate = receiver.rate
    shape = len(receiver.microphones), round(scene.seconds * rate) + tail
    result = Rendering(
        np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape[1], np.float32), {}
    )
    for index, source in enumerate(scene.sources):
        sound, start = _dry(scene, index, rate), round(source.start_s * rate)
        if source.role == "robot":
            result.playback[start : start + len(sound)] += PLAYBACK_PEAK * sound[: shape[1] - start]
            sound = sounds.through_loudspeaker(sound, source, rate)
        if source.role in ("talker", "robot"):
            if not sound.any():
                raise ListenError(
                    f"{source.files[0]} is silent, so it cannot be speech. Remove or replace it."
                )
            begin, end = sounds.spoken_span(sound, rate)
            result.spans[source] = source.start_s + begin, min(source.start_s + end, scene.seconds)
        heard = _Hearing(scene, index, scene.room, receiver).play(sound, shape[1])
        (result.target if source.role == "talker" else result.interference)[:, start:][
            :, : heard.shape[1]
        ] += heard
    if scene.sensor_noise_db is not None:
        hiss = np.random.default_rng(scene.seed).standard_normal(shape, np.float32)
        result.interference += hiss * 10 ** (scene.sensor_noise_db / 20)
    if scene.snr_db is not None:
        excess_db = weighted_snr_db(scene, result, receiver) - scene.snr_db
        if not abs(excess_db) < 100:
            raise ListenError(
                f"{scene.name}: all is silent but the talker, so no SNR can be set. Change its noise."
            )
        result.interference *= 10 ** (excess_db / 20)
    if (peak := np.abs(result.target + result.interference).max()) > PEAK:
        result.target *= PEAK / peak
        result.interference *= PEAK / peak
    return result


def render_reference(scene: Scene, receiver: Receiver, tail: int = 0) -> Floats:
    """(microphones, samples): the first talker alone, without the room."""
    talker = scene.talkers[0]
    index, total = scene.sources.index(talker), round(scene.seconds * receiver.rate) + tail
    heard = _Hearing(scene, index, None, receiver).play(_dry(scene, index, receiver.rate), total)
    start = round(talker.start_s * receiver.rate)
    return np.pad(
        heard * min(1, PEAK / np.abs(heard).max()), ((0, 0), (start, total - start - heard.shape[1]))
    )


def talker_samples(scene: Scene, rate: int) -> slice:
    """From the start of the first talker's sound to its end."""
    start = round(scene.talkers[0].start_s * rate)
    return slice(start, start + round(sounds.played_seconds(scene.talkers[0]) * rate))


def weighted_snr_db(scene: Scene, rendering: Rendering, receiver: Receiver) -> float:
    # On the head, the microphones furthest to the left and right are the front pair.
    ears = [receiver.microphones[:, 1].argmax(), receiver.microphones[:, 1].argmin()]
    span = talker_samples(scene, receiver.rate)
    return better_ear_snr_db(rendering.target[ears, span], rendering.interference[ears, span], receiver.rate)


def _dry(scene: Scene, index: int, rate: int) -> Floats:
    return sounds.dry_sound(scene.sources[index], rate, np.random.default_rng([scene.seed, index, 1]))


class _Hearing:
    """One source's way to the microphones, while it and the listener move. Without a room it is direct."""

    def __init__(self, scene: Scene, index: int, room: Room | None, receiver: Receiver) -> None:
        self.source, self.listener, self.receiver, self.room = (
            scene.sources[index],
            scene.listener,
            receiver,
            room,
        )
        self.seed = int(np.random.default_rng([scene.seed, index, 2]).integers(2**32))

    def play(self, sound: Floats, total: int) -> Floats:
        """(microphones, samples) at the source's level, from its start until it has died away or `total`."""
        rate = self.receiver.rate
        sound, count = sounds.high_pass(sound, RUMBLE_HZ, rate), total - round(self.source.start_s * rate)
        if self.source.position is None:
            response = diffuse_response(self.receiver.microphones, rate, self.seed)
            # Looped, so that the field is already built up when the source starts.
            lead_in = np.pad(sound, (response.shape[1], 0), "wrap")
            heard = _convolved(lead_in, response, response.shape[1], response.shape[1] + count)
        else:
            heard = np.zeros((len(self.receiver.microphones), count), np.float32)
            for first, weights, response in self._poses(count):
                begin = first + self.receiver.lead
                piece = _convolved(sound, response, begin, begin + len(weights))
                heard[:, first : first + piece.shape[1]] += piece * weights[: piece.shape[1]]
        level = sounds.active_rms(heard, rate)
        return heard * (10 ** (self.source.level_db / 20) / level) if level else heard

    def _poses(self, count: int) -> Iterator[tuple[int, Floats, Floats]]:
        """For each pose: the first sample that it shapes, its share of each sample, and its response."""
        seconds = self.source.start_s + np.arange(count) / self.receiver.rate
        headings = motion.heading_deg(self.listener, seconds)
        circled = motion.circled_deg(self.source, sounds.played_seconds(self.source), self.listener, seconds)
        travel = np.abs(headings - headings[0])
        if self.source.walk_deg_s:
            travel += np.abs(circled)
        steps = math.ceil(travel[-1] / POSE_STEP_DEG)
        progress = travel / travel[-1] * steps if steps else travel
        place = None
        for pose in range(steps + 1):
            first, at, last = np.searchsorted(progress, [pose - 1 + 1e-9, pose - 1e-9, pose + 1 - 1e-9])
            if circled[at] != place:
                place = circled[at]
                facing = self._response(motion.position(self.source, self.listener, place))
            weights = (1 - np.abs(progress[first:last] - pose)).astype(np.float32)
            yield first, weights, facing(headings[at])

    def _response(self, position: Doubles) -> Response:
        if self.source.response and self.room:
            assert isinstance(self.receiver, ambisonics.Ambisonic)
            field = measured.read_field(self.source.response, self.receiver.rate)
            return self.receiver.decode(field, self.listener.view_deg)
        return self.receiver.response(Paths(self.room, position, np.array(self.listener.position), self.seed))


def _convolved(sound: Floats, response: Floats, begin: int, end: int) -> Floats:
    """Samples `begin` to `end` of the convolution, or fewer where it ends, from only the input they need."""
    first = max(0, begin - response.shape[1] + 1)
    if first >= len(sound):
        return np.zeros((len(response), 0), np.float32)
    return np.asarray(
        signal.oaconvolve(sound[None, first:end], response, axes=1)[:, begin - first : end - first]
    )
