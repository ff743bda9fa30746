"""Plans as `replay` does, but takes mono and stereo audio for one microphone when no array is given."""

from collections.abc import Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import groupby

from msgspec.structs import replace

from replay.batch.planning import plan
from replay.batch.sources import config_for
from replay.batch.tasks import Task
from replay.datasets.audio_files import open_clip
from replay.datasets.bags import is_bag
from replay.datasets.discovery import Entry
from replay.datasets.takes import TakeFinder
from robot_listen.arrays import load_array
from robot_listen.config import Config
from robot_listen.errors import ListenError


def plan_transcription(
    entries: Sequence[Entry], config: Config, *, yaw: bool, explicit_keys: Set[str]
) -> list[Task]:
    mono_config, tasks = replace(config, array=load_array("mono")), []
    for is_mono, group in groupby(entries, partial(_defaults_to_mono, config, TakeFinder())):
        group_config = mono_config if is_mono else config
        tasks += plan(list(group), group_config, paced=False, yaw=yaw, explicit_keys=explicit_keys)
    return tasks


def _defaults_to_mono(config: Config, finder: TakeFinder, entry: Entry) -> bool:
    if config.array is not None:
        return False
    try:
        array = config_for(entry.path, config).array or load_array()
        if is_bag(entry.path):
            from replay.datasets.bags.reader import open_bag

            with open_bag(entry.path, config.bag, array) as bag:
                channels = bag.format.channels
        else:
            with open_clip(entry.path) as clip:
                channels = clip.channels
    except ListenError:  # a recording, or a fault that is reported when the clip is read
        return False
    with suppress(ListenError):
        # part1.wav to part4.wav are four clips. Only ch1.wav to ch4.wav and the like are one array's.
        if (take := finder.find(entry.path, array)) and take.labelled:
            return False
    return channels <= 2 and channels != array.channel_count
