"""Options that several commands share. Pass them to `robot_listen.config.load_config`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_listen.errors import ListenError

if TYPE_CHECKING:
    from robot_listen.config import Config

ConfigOption = Annotated[
    Path | None, Option("--config", metavar="FILE.toml", help="A settings file, or 'fast' for small boards.")
]
ArrayOption = Annotated[
    str | None, Option("--array", metavar="PRESET|FILE.toml", help="The microphone array.")
]
AsrOption = Annotated[
    str | None,
    Option(
        "--asr",
        metavar="NAME|PATH",
        help="auto, none, fastconformer, a .nemo file, whisper-base.en (any size), a model folder, "
        "a server's URL or module:Class.",
    ),
]
LanguageOption = Annotated[
    str | None, Option("--language", metavar="CODE", help="Such as de, or auto. Default: en.")
]
VocabularyOption = Annotated[
    Path | None, Option("--vocabulary", metavar="FILE", help="Names and phrases to expect, one a line.")
]
WakeWordOption = Annotated[
    list[str] | None, Option("--wake-word", metavar="PHRASE", help="What the robot is called. Repeatable.")
]
StopWordOption = Annotated[
    list[str] | None,
    Option("--stop-word", metavar="PHRASE", help="Reported at once, from anyone. Repeatable."),
]
GrammarOption = Annotated[
    Path | None, Option("--grammar", metavar="FILE.yaml", help="Intents, as Home Assistant's templates.")
]
VoicesOption = Annotated[bool, Option("--voices", help="Tell people apart by their voices.")]
PeopleOption = Annotated[
    Path | None, Option("--people", metavar="DIR", help="Name the people whom `enrol` stored here.")
]
NoYawOption = Annotated[
    bool, Option("--no-yaw", help="Ignore the yaw of a bag, a recording, CLIP.yaw.tsv or Clarity's _hr.wav.")
]
SoundOption = Annotated[bool, Option("--sound", help="Put each talker's cleaned audio among the events.")]


def with_conversation(
    config: "Config",
    language: str | None,
    vocabulary: Path | None,
    wake_words: list[str] | None,
    voices: bool,
    people: Path | None,
    sound: bool,
    stop_words: list[str] | None = None,
    grammar: Path | None = None,
) -> "Config":
    """`config` with those of these options that were given."""
    from robot_listen.config import load_grammar, read_phrases, with_options

    for option, value in (("--wake-word", wake_words), ("--stop-word", stop_words), ("--grammar", grammar)):
        if value and config.asr == "none":
            raise ListenError(f"{option} takes a recogniser. Leave out {option} or --asr none.")
    given: dict[str, object] = {
        "language": language,
        "wake_words": wake_words,
        "stop_words": stop_words,
        "grammar": grammar and load_grammar(grammar),
        "voices": voices,
        "sound": sound,
    }
    given["people"] = people and str(people.expanduser().resolve())
    changes = {name: value for name, value in given.items() if value}
    if vocabulary:
        changes["vocabulary"] = read_phrases(vocabulary)
    return with_options(config, changes)
