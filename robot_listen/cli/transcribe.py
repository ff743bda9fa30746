"""`robot-listen transcribe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
    LanguageOption,
    NoYawOption,
    PeopleOption,
    VocabularyOption,
    with_conversation,
)
from robot_listen.errors import ListenError


def transcribe(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", help="Audio files, ROS 2 bags, recordings, directories or a test.tsv."),
    ],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Ends in .txt, .srt, .vtt or .json. Default: text on standard output."),
    ] = None,
    voices: Annotated[
        bool, Option("--voices", help="Tell speakers apart by voice, for people who move or share a bearing.")
    ] = False,
    people: PeopleOption = None,
    config: ConfigOption = None,
    array: ArrayOption = None,
    asr: AsrOption = None,
    language: LanguageOption = None,
    vocabulary: VocabularyOption = None,
    no_yaw: NoYawOption = False,
    audio_topic: AudioTopicOption = None,
    sample_format: BagFormatOption = None,
    odometry_topic: OdometryTopicOption = None,
    imu_topic: ImuTopicOption = None,
    head_joint: HeadJointOption = None,
    head_joint_clockwise: ClockwiseOption = False,
) -> None:
    """Write all that was said in a recording, by speaker and with times."""
    from replay.datasets.discovery import files_of, find_clips
    from replay.datasets.outputs import check_outputs
    from replay.datasets.overwriting import check_unmodified
    from replay.transcription.inputs import plan_transcription
    from replay.transcription.run import assign_outputs, write_transcripts
    from robot_listen.config import load_config_with_keys
    from robot_listen.recognition.models import ensure_model

    settings, explicit_keys = load_config_with_keys(config, array, asr)
    # Only these options can be given with their default value.
    explicit_keys |= {key for key, value in (("language", language), ("vocabulary", vocabulary)) if value}
    settings = with_conversation(settings, language, vocabulary, None, voices, people, False)
    settings = apply_bag_options(
        settings,
        audio_topic=audio_topic,
        format=sample_format,
        odometry_topic=odometry_topic,
        imu_topic=imu_topic,
        head_joint=head_joint,
        head_joint_clockwise=head_joint_clockwise,
    )
    entries = find_clips(paths)
    tasks = plan_transcription(entries, settings, yaw=not no_yaw, explicit_keys=explicit_keys)
    outputs = assign_outputs(tasks, out)
    check_outputs(outputs, [*filter(None, [*paths, config, vocabulary]), *files_of(entries)])
    for path in outputs:
        check_unmodified(path)
    for name in {task.config.asr for task in tasks}:
        ensure_model(name)
    if failure_count := write_transcripts(outputs, by_voice=settings.voices):
        raise ListenError(f"{failure_count} of {len(tasks)} clips had a problem, named above.")
