"""`robot-listen replay`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from replay.datasets import SOLUTION_NAME
from robot_listen.cli.bag_options import (
    AudioTopicOption,
    BagFormatOption,
    ClockwiseOption,
    HeadJointOption,
    ImuTopicOption,
    OdometryTopicOption,
    apply_bag_options,
)
from robot_listen.cli.options import (
    ArrayOption,
    AsrOption,
    ConfigOption,
    GrammarOption,
    LanguageOption,
    NoYawOption,
    PeopleOption,
    SoundOption,
    StopWordOption,
    VocabularyOption,
    VoicesOption,
    WakeWordOption,
    with_conversation,
)
from robot_listen.cli.paced import play
from robot_listen.errors import ListenError

DEFAULT_SOLUTION = Path(SOLUTION_NAME)
MAX_JOBS = 256


def replay(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            help="Audio files, folders, a test.tsv, a Clarity folder, a ROS 2 bag or a recording.",
        ),
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE.tsv", help=f"One row for each clip. Default: {DEFAULT_SOLUTION}.")
    ] = None,
    events: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Write every event.")] = None,
    enhanced: Annotated[
        Path | None, Option(metavar="DIR", help="Write each utterance's cleaned audio, and index.tsv.")
    ] = None,
    jobs: Annotated[
        int | None,
        Option(min=1, max=MAX_JOBS, metavar="N", help="Worker processes. Default: one for each core."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the clips on this Dask cluster.")
    ] = None,
    no_partials: Annotated[
        bool, Option("--no-partials", help="Leave partial texts out of --events, which is much faster.")
    ] = False,
    no_yaw: NoYawOption = False,
    realtime: Annotated[
        bool, Option("--realtime", help="Play at the speed of the audio and publish the events.")
    ] = False,
    dashboard: Annotated[bool, Option("--dashboard", help="Play in real time on the dashboard.")] = False,
    publish: Annotated[
        str | None, Option(metavar="ADDRESS", help="Play in real time and publish the events here.")
    ] = None,
    config: ConfigOption = None,
    array: ArrayOption = None,
    asr: AsrOption = None,
    language: LanguageOption = None,
    vocabulary: VocabularyOption = None,
    wake_words: WakeWordOption = None,
    stop_words: StopWordOption = None,
    grammar: GrammarOption = None,
    voices: VoicesOption = False,
    people: PeopleOption = None,
    sound: SoundOption = False,
    audio_topic: AudioTopicOption = None,
    sample_format: BagFormatOption = None,
    odometry_topic: OdometryTopicOption = None,
    imu_topic: ImuTopicOption = None,
    head_joint: HeadJointOption = None,
    head_joint_clockwise: ClockwiseOption = False,
) -> None:
    """Listen to recorded clips and write a row for each: the talker's bearing and words."""
    from replay.batch.capacity import replay_jobs
    from replay.batch.clips import hear_clip
    from replay.batch.cluster import run_on_cluster
    from replay.batch.enhanced_index import INDEX_NAME
    from replay.batch.planning import plan
    from replay.batch.run import run_batch
    from replay.batch.workers import run_locally
    from replay.datasets.discovery import files_of, find_clips
    from replay.datasets.outputs import check_folder, check_outputs, make_private
    from replay.datasets.overwriting import check_enhanced, check_unmodified
    from replay.datasets.privacy import is_private
    from robot_listen.config import load_config_with_keys
    from robot_listen.recognition.models import ensure_model

    if scheduler and jobs:
        raise ListenError(
            "With --scheduler the cluster decides how many workers there are. Leave out --jobs."
        )
    settings, explicit_keys = load_config_with_keys(config, array, asr)
    # Only these options can be given with their default value.
    explicit_keys |= {key for key, value in (("language", language), ("vocabulary", vocabulary)) if value}
    entries = find_clips(paths)
    settings = with_conversation(
        settings, language, vocabulary, wake_words, voices, people, sound, stop_words, grammar
    )
    settings = apply_bag_options(
        settings,
        audio_topic=audio_topic,
        format=sample_format,
        odometry_topic=odometry_topic,
        imu_topic=imu_topic,
        head_joint=head_joint,
        head_joint_clockwise=head_joint_clockwise,
    )
    paced = realtime or dashboard or bool(publish)
    if out is None and (enhanced or not paced):
        out = DEFAULT_SOLUTION
    inputs = [*filter(None, [*paths, config, vocabulary, grammar]), *files_of(entries)]
    index = enhanced and enhanced / INDEX_NAME
    check_outputs([out, events, index], inputs)
    for output in (out, events, index):
        check_unmodified(output)
    # The clock changes no final, so a paced replay's rows come from a second pass at full speed.
    choices = {"yaw": not no_yaw, "events": bool(events) and not paced, "partials": not no_partials}
    tasks = []
    if out:
        tasks = plan(
            entries, settings, paced=paced, enhanced=enhanced, explicit_keys=explicit_keys, **choices
        )
    if enhanced:
        check_folder(enhanced)
        check_enhanced((task.enhanced for task in tasks if task.enhanced), inputs)
    if paced:
        if events and is_private((entry.path for entry in entries), events):
            make_private(events)
        play(
            paths,
            settings,
            dashboard=dashboard,
            publish=publish,
            events=events,
            yaw=not no_yaw,
            partials=not no_partials,
            explicit_keys=explicit_keys,
        )
        events = None
    if out is None:
        return
    if scheduler:
        run = partial(run_on_cluster, hear_clip, address=scheduler)
    else:
        for name in {task.config.asr for task in tasks}:
            ensure_model(name)
        run = partial(run_locally, hear_clip, jobs=replay_jobs(tasks, jobs))
    if failed := run_batch(tasks, run, out, events, index):
        raise ListenError(f"{failed} of {len(tasks)} clips had a problem, named above. All rows are written.")
