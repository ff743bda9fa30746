"""The schema and reader of a grammar: Home Assistant's sentence templates, in YAML."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import yaml
from msgspec import Meta, field

from robot_listen.errors import ListenError
from robot_listen.text_files import read_text, reading

MAX_MB = 1

Text = str | int | float
Value = str | int | float | bool | list[str]


class _Mapping(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Fields that are typed `Any` serve Home Assistant, and are ignored here."""


class ListValue(_Mapping, frozen=True):
    text: Text = field(name="in")
    out: Value | None = None
    context: Any = None
    metadata: Any = None


class Range(_Mapping, frozen=True):
    start: int = field(name="from")
    stop: int = field(name="to")
    step: Annotated[int, Meta(ge=1)] = 1
    multiplier: float | None = None
    fractions: Literal["halves", "tenths"] | None = None
    type: Any = None
    digits: Any = None
    words: Any = None


class SlotList(_Mapping, frozen=True):
    values: tuple[Text | ListValue, ...] = ()
    range: Range | None = None
    wildcard: bool = False


class SentenceBlock(_Mapping, frozen=True):
    sentences: Annotated[tuple[Text, ...], Meta(min_length=1)]
    slots: dict[str, Value] = {}
    lists: dict[str, SlotList] = {}
    expansion_rules: dict[str, str] = {}
    response: Any = None
    metadata: Any = None
    settings: Any = None


class IntentDefinition(_Mapping, frozen=True):
    data: Annotated[tuple[SentenceBlock, ...], Meta(min_length=1)]


class GrammarFile(_Mapping, frozen=True):
    intents: Annotated[dict[str, IntentDefinition], Meta(min_length=1)]
    language: Annotated[str, Meta(pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]+)*$")] = "en"
    lists: dict[str, SlotList] = {}
    expansion_rules: dict[str, str] = {}
    skip_words: tuple[str, ...] = ()
    responses: Any = None
    settings: Any = None


class _Loader(yaml.SafeLoader):
    """Scalars follow JSON: YAML 1.1 would make booleans of yes and off, and numbers of 007 and 1:30."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # Nested aliases could expand past any size limit.
            raise yaml.MarkedYAMLError(
                problem="use `expansion_rules`, not an alias", problem_mark=self.get_mark()
            )
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if str(key.value) in keys:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} repeats", problem_mark=key.start_mark
                )
            keys.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "bool": "true|false",
    "null": "null|",
    "int": "0|-?[1-9][0-9]{0,17}",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_grammar(path: Path) -> GrammarFile:
    text = read_text(path, MAX_MB)
    try:
        with reading(path):
            return msgspec.convert(yaml.load(text, _Loader), GrammarFile)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ListenError(
            f"{path}{line}: {error.problem}. Indent with spaces, and quote each template."
        ) from error
    except yaml.YAMLError as error:
        raise ListenError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except msgspec.ValidationError as error:
        raise ListenError(f"{path}: {error}. Quote each template. docs/grammar.md lists the keys.") from error
