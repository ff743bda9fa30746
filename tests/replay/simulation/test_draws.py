"""Over 1,000 descriptions, each drawn quantity follows the distribution that docs/simulate.md states."""

import math
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from replay.simulation.material import Material
from replay.simulation.recipe import Recipe
from replay.simulation.render import check
from replay.simulation.sets import describe
from replay.simulation.sounds import played_seconds

COUNT = 1000
UNLIKELY = 0.001


def draw(style, clips=COUNT, **choices):
    return describe(style, Recipe(clips=clips, seed=7, test_clips=0, **choices), Material()).scenes


@pytest.fixture(scope="module")
def contest():
    return draw("contest")


@pytest.fixture(scope="module")
def clarity():
    return draw("clarity")


def follows(values, distribution):
    assert stats.kstest(list(values), distribution.cdf).pvalue > UNLIKELY


def uniform(values, low, high):
    values = list(values)
    assert low - 0.003 <= min(values) <= max(values) <= high + 0.003
    follows(values, stats.uniform(low, high - low))


def shares(values, expected):
    counts = Counter(values)
    assert set(counts) == set(expected)
    wanted = [share * counts.total() for share in expected.values()]
    assert stats.chisquare([counts[key] for key in expected], wanted).pvalue > UNLIKELY


def bearing(scene, source, turned=0.0):
    x, y, _ = np.subtract(source.position, scene.listener.position)
    return (math.degrees(math.atan2(y, x)) - scene.listener.heading_deg - turned + 180) % 360 - 180


def test_contest_rooms_and_talkers(contest):
    for axis, side in enumerate([(3.5, 9), (3.5, 9), (2.4, 3.6)]):
        uniform((scene.room.size[axis] for scene in contest), *side)
    for axis in (0, 1):
        uniform(((s.listener.position[axis] - 1) / (s.room.size[axis] - 2) for s in contest), 0, 1)
    assert {scene.listener.position[2] for scene in contest} == {1.2}
    assert {(scene.seconds, len(scene.talkers), scene.listener.turn) for scene in contest} == {(30, 1, None)}
    uniform((scene.room.rt60_s for scene in contest), 0.2, 0.6)
    uniform((scene.listener.heading_deg for scene in contest), 0, 360)
    talkers = [scene.talkers[0] for scene in contest]
    uniform(map(bearing, contest, talkers), -180, 180)
    uniform((talker.position[2] for talker in talkers), 1, 1.8)
    uniform((talker.level_db for talker in talkers), -40, -28)
    uniform((talker.start_s / (30 - played_seconds(talker)) for talker in talkers), 0, 1)
    assert set(Counter(talker.text for talker in talkers).values()) == {COUNT // 10}
    for scene in contest:
        check(scene)


def share_of_reach(scene, source, longest):
    """Where the source stands between 0.7 m and the furthest that it could in its direction."""
    here, arm = (
        np.array(scene.listener.position[:2]),
        np.subtract(source.position, scene.listener.position)[:2],
    )
    walls = np.where(arm > 0, np.array(scene.room.size[:2]) - 0.25, 0.25)
    reach = np.hypot(*arm)
    furthest = min(
        reach * (wall - at) / step for wall, at, step in zip(walls, here, arm, strict=True) if step
    )
    return np.clip((reach - 0.7) / (min(longest, furthest) - 0.7), 0, 1)


def test_contest_distances(contest):
    uniform((share_of_reach(scene, scene.talkers[0], 3.5) for scene in contest), 0, 1)
    noises = [(scene, source) for scene in contest for source in scene.sources[1:] if source.position]
    uniform((share_of_reach(scene, source, 5) for scene, source in noises), 0, 1)
    uniform((bearing(*pair) for pair in noises), -180, 180)


def test_contest_noises(contest):
    def under(scene, sources):
        return scene.talkers[0].level_db - 10 * math.log10(sum(10 ** (s.level_db / 10) for s in sources))

    uniform(
        (under(c, [s for s in c.sources if s.role == "noise" and not s.position]) for c in contest), 8, 25
    )
    far = [(scene, source) for scene in contest for source in scene.sources if source.role == "speech"]
    assert stats.binomtest(len(far), COUNT, 1 / 3).pvalue > UNLIKELY
    uniform((under(scene, [source]) for scene, source in far), 15, 25)
    assert not any(scene.talkers[0].files[0] in source.files for scene, source in far)
    shares((sum(bool(s.position) for s in c.sources[1:]) for c in contest), dict.fromkeys(range(4), 1 / 4))
    points = [(scene, source) for scene in contest for source in scene.sources[1:] if source.position]
    shares((source.role for _, source in points), {"music": 1 / 3, "noise": 2 / 3})
    uniform((under(scene, [source]) for scene, source in points), 0, 15)
    uniform((source.seconds for _, source in points), 2, 15)
    uniform((source.start_s / (30 - source.seconds) for _, source in points), 0, 1)
    uniform((source.position[2] for _, source in points), 0.2, 2.2)


def test_turning_talking_and_walking():
    scenes = draw("contest", turn_deg=(0, 180), own_voice_db=(10, 20), walk_deg_s=(10, 40), steady_noises=1)
    turns, talkers = [s.listener.turn for s in scenes], [s.talkers[0] for s in scenes]
    robots = [scene.sources[-1] for scene in scenes]
    uniform((turn.degrees for turn in turns), -180, 180)
    assert all(s.listener.turn.degrees * bearing(s, s.talkers[0]) >= 0 for s in scenes)
    middles = [
        (turn.start_s + 0.25 - who.start_s) / played_seconds(who)
        for turn, who in zip(turns, talkers, strict=True)
    ]
    uniform(middles, 0.4, 0.6)
    uniform((abs(talker.walk_deg_s) for talker in talkers), 10, 40)
    shares((talker.walk_deg_s > 0 for talker in talkers), {True: 0.5, False: 0.5})
    pairs = list(zip(robots, talkers, strict=True))
    uniform((robot.level_db - talker.level_db for robot, talker in pairs), 10, 20)
    uniform((talker.start_s - robot.start_s for robot, talker in pairs), 2, 4)
    uniform((robot.delay_s for robot in robots), 0.01, 0.08)
    uniform((robot.distortion for robot in robots), 0.4, 0.8)
    uniform((math.hypot(*robot.position[:2]) for robot in robots), 0.05, 0.15)
    uniform((robot.position[2] for robot in robots), -0.25, -0.1)
    for robot, talker in pairs:
        assert talker.text not in robot.text
        assert robot.start_s + played_seconds(robot) >= talker.start_s + played_seconds(talker)
    for scene in scenes[:100]:
        check(scene)


def test_clarity_layouts(clarity):
    layouts = list({scene.listener.position: scene for scene in clarity}.values())
    assert len(layouts) == COUNT // 4
    assert {scene.room.size for scene in clarity} == {(5, 5, 2)}
    uniform((scene.room.rt60_s for scene in layouts), 0.2, 0.4)
    shares((scene.listener.position[2] for scene in layouts), {1.2: 0.5, 1.6: 0.5})
    here, there = np.random.default_rng(0).uniform(1, 4, (2, 40_000, 2))
    there = there[np.hypot(*(here - there).T) >= 1]
    for axis in (0, 1):
        uniform((scene.listener.position[axis] for scene in layouts), 1, 4)
        for index in (0, 1):
            drawn = [scene.sources[index].position[axis] for scene in layouts]
            assert stats.ks_2samp(drawn, there[:, axis]).pvalue > UNLIKELY
    for scene in clarity:
        for source in scene.sources:
            assert math.dist(source.position, scene.listener.position) >= 1
            assert source.position[2] == scene.listener.position[2]


def test_clarity_sources(clarity):
    uniform((scene.snr_db for scene in clarity), -12, 6)
    uniform((scene.talkers[0].start_s for scene in clarity), 1.5, 2)
    shares((len(scene.sources) - 1 for scene in clarity), {2: 0.5, 3: 0.5})
    kinds = ("speech", "music", "noise")
    mixes = {(first, second): 1 / 9 for first in kinds for second in kinds}
    shares(((scene.sources[1].role, scene.sources[2].role) for scene in clarity), mixes)
    for scene in clarity:
        talker, *others = scene.sources
        assert scene.seconds - talker.start_s - played_seconds(talker) == pytest.approx(1, abs=0.001)
        assert {(source.start_s, source.seconds) for source in others} == {(0, scene.seconds)}
        assert len({source.position for source in others}) == len(others)


def test_clarity_turns(clarity):
    before = np.array([bearing(scene, scene.talkers[0]) for scene in clarity])
    after = np.array([bearing(scene, scene.talkers[0], scene.listener.turn.degrees) for scene in clarity])
    follows(abs(before), stats.truncnorm(-2, 2, 25, 5))
    assert 15 <= abs(before).min() <= abs(before).max() <= 35
    uniform(after * np.sign(before), 0, 10)
    shares(before > 0, {True: 0.5, False: 0.5})
    uniform((scene.listener.turn.start_s - scene.talkers[0].start_s for scene in clarity), -0.635, 0.865)
    follows((scene.listener.turn.seconds for scene in clarity), stats.norm(0.2, 0.01))


def test_clarity_turns_of_any_size_end_at_the_talker():
    scenes = draw("clarity", 300, turn_deg=(0, 180))
    uniform((scene.listener.turn.degrees for scene in scenes), -180, 180)
    uniform((abs(bearing(s, s.talkers[0], s.listener.turn.degrees)) for s in scenes), 0, 10)


def test_a_seed_gives_the_same_scenes_however_many_follow(contest, clarity):
    assert draw("contest", 15) == contest[:15]
    assert draw("clarity", 15) == clarity[:15]
    assert describe("contest", Recipe(clips=1, seed=8), Material()).scenes[0].room != contest[0].room


def test_a_still_scene_differs_from_the_turning_one_only_in_the_turn():
    still, turning = (draw("contest", 20, turn_deg=(size, size), steady_noises=1) for size in (0, 90))
    for one, other in zip(still, turning, strict=True):
        assert (one.listener.turn.degrees, abs(other.listener.turn.degrees)) == (0, 90)
        assert replace(other, listener=replace(other.listener, turn=one.listener.turn)) == one
