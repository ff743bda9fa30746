"""Compiles sentence templates, which `hassil` parses, into a `Graph`."""

import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

from hassil import expression as syntax
from hassil.parse_expression import parse_sentence
from hassil.parser import ParseError
from hassil.util import is_template

from robot_listen.decoding.graph import END, FINAL_NODE, START_NODE, Graph, GraphBuilder, Output
from robot_listen.decoding.spoken_form import list_spoken_forms, spell_out, split_terms
from robot_listen.errors import ListenError
from robot_listen.grammar_file import GrammarFile, ListValue, Range, SlotList
from robot_listen.recognition.words import is_unspaced

FILLERS = ("please", "um", "uh", "er", "erm", "ah", "hmm", "mm", "thanks", "thank you")  # English
MAX_RANGE_VALUES, MAX_PERMUTED_ITEMS = 10_001, 6


@dataclass(frozen=True, eq=False)
class Grammar:
    graph: Graph
    language: str
    skip_words: frozenset[str]  # in spoken form; they may stand anywhere in a sentence


def compile_grammar(
    file: GrammarFile,
    wake_words: Sequence[str] = (),
    intents: Sequence[str] | None = None,
    lists: Mapping[str, Sequence[str]] | None = None,
) -> Grammar:
    """`intents`: only these. `lists`: plain values that replace those of the file's lists."""
    blocks = [(name, block) for name, intent in file.intents.items() for block in intent.data]
    list_names = {*file.lists, *(name for _, block in blocks for name in block.lists)}
    for kind, names, known in (("intent", intents, file.intents), ("list", lists, list_names)):
        if unknown := sorted(set(names or ()).difference(known)):
            raise ListenError(
                f"The grammar has no {kind} {unknown[0]!r}. It has: {', '.join(sorted(known))}."
            )
    language = file.language.replace("_", "-").split("-")[0].lower()
    skippable = (*wake_words, *file.skip_words, *(FILLERS if language == "en" else ()))
    skip_words = sorted({form for phrase in skippable for form in list_spoken_forms(phrase, language)})

    builder = GraphBuilder()
    head, tail = builder.add_text(START_NODE, " "), builder.add_node()
    for name, block in blocks:
        if intents is not None and name not in intents:
            continue
        rules, slot_lists = file.expansion_rules | block.expansion_rules, file.lists | block.lists
        compiler = _TemplateCompiler(builder, language, rules, {**slot_lists, **(lists or {})})
        start = builder.add_arc(head, builder.add_node(), output=Output(None, name))
        for slot, value in block.slots.items():
            start = builder.add_arc(start, builder.add_node(), output=Output(slot, value))
        for template in map(str, block.sentences):
            try:
                builder.add_arc(builder.add_text(compiler.add_template(start, template), " "), tail)
            except (ListenError, RecursionError) as error:
                cause = (
                    "its rules or lists refer to themselves" if isinstance(error, RecursionError) else error
                )
                raise ListenError(f"Intent {name!r}, template {template[:200]!r}: {cause}.") from None
    builder.add_arc(tail, FINAL_NODE, END)
    for node in (head, tail):
        loop = builder.add_arc(node, builder.add_node())
        for phrase in skip_words:
            builder.add_arc(builder.add_text(loop, f"{phrase} "), node)
    return Grammar(builder.build(), language, frozenset(skip_words))


class _TemplateCompiler:
    """Each `add` method extends the graph from `node`, and returns the node at which its paths end."""

    def __init__(
        self,
        builder: GraphBuilder,
        language: str,
        rules: Mapping[str, str],
        lists: Mapping[str, SlotList | Sequence[str]],
    ) -> None:
        self._builder, self._language, self._rules, self._lists = builder, language, rules, lists

    def add_template(self, node: int, template: str) -> int:
        return self._add_expression(node, _parse_template(template))

    def _add_expression(self, node: int, expression: syntax.Expression) -> int:
        builder = self._builder
        if isinstance(expression, syntax.TextChunk):
            return self._add_words(node, expression.original_text)
        if isinstance(expression, syntax.RuleReference):
            if expression.rule_name not in self._rules:
                raise ListenError(f"<{expression.rule_name}> is not in `expansion_rules`")
            # An arc for each reference, so that the size limit also bounds rules that expand to nothing.
            return self.add_template(
                builder.add_arc(node, builder.add_node()), self._rules[expression.rule_name]
            )
        if isinstance(expression, syntax.ListReference):
            return self._add_list(builder.add_arc(node, builder.add_node()), expression)
        if isinstance(expression, syntax.Permutation):
            return self._add_permutation(node, expression.items)
        if isinstance(expression, syntax.Alternative):
            end = builder.add_node()
            for item in expression.items:
                builder.add_arc(self._add_expression(node, item), end)
            return end
        assert isinstance(expression, syntax.Sequence)
        for item in expression.items:
            node = self._add_expression(node, item)
        return node

    def _add_words(self, node: int, text: str) -> int:
        """`text` may be part of a word, as in "light[s]"."""
        builder, position = self._builder, 0
        for start, stop, readings in split_terms(text, self._language):
            written, gap, position = text[start:stop], text[position:start], stop
            if written[0].isalpha() and not is_unspaced(written[0]):
                node = builder.add_text(
                    node, ("'" if gap in ("'", "\u2019") else " " * bool(gap)) + readings[0]
                )
                continue
            node, end = builder.add_text(node, " "), builder.add_node()
            for reading in (*readings, *[written] * (written.isascii() and written.isdigit())):
                builder.add_arc(builder.add_text(node, f"{reading} "), end)
            node = end
        return builder.add_text(node, " " * (position < len(text)))

    def _add_permutation(self, node: int, items: list[syntax.Expression]) -> int:
        if len(items) > MAX_PERMUTED_ITEMS:
            raise ListenError(f"a permutation has {len(items)} items, and the limit is {MAX_PERMUTED_ITEMS}")
        nodes = {frozenset[int](): node}  # by the items that have been said
        for size in range(1, len(items) + 1):
            for subset in map(frozenset, combinations(range(len(items)), size)):
                nodes[subset] = self._builder.add_node()
                for index in sorted(subset, reverse=True):
                    self._builder.add_arc(
                        self._add_expression(nodes[subset - {index}], items[index]), nodes[subset]
                    )
        return nodes[frozenset(range(len(items)))]

    def _add_list(self, node: int, reference: syntax.ListReference) -> int:
        builder, name, slot, end = (
            self._builder,
            reference.list_name,
            reference.slot_name,
            self._builder.add_node(),
        )
        if name in ("digits", "letters") and name not in self._lists:
            node = builder.add_text(node, " ")
            symbols = _list_digits(self._language) if name == "digits" else _list_letters()
            for text, value in symbols:
                builder.add_arc(builder.add_text(node, text), end, output=Output(slot, value, appends=True))
            after = builder.add_arc(builder.add_text(end, " "), builder.add_node())
            builder.add_arc(builder.add_text(end, " "), node)
            builder.add_arc(end, node)  # Written digits need no space between them.
            return after
        for text, is_plain, value in self._list_values(reference):
            if is_plain and not split_terms(text, self._language):
                raise ListenError(f"the value {text!r} of {{{name}}} has no word")
            last = self._add_words(node, text) if is_plain else self.add_template(node, text)
            builder.add_arc(last, end, output=Output(slot, value))
        return end

    def _list_values(self, reference: syntax.ListReference) -> Iterator[tuple[str, bool, Any]]:
        """Each value's text, whether that is plain text or a template, and what the slot gets."""
        name, inline_range = reference.list_name, reference.get_inline_range()
        definition = SlotList(range=Range(*inline_range)) if inline_range else self._lists.get(name)
        if definition is None:
            raise ListenError(
                f"{{{name}}} is not in `lists`. For a list that `expect` fills, write `values: []`"
            )
        if not isinstance(definition, SlotList):
            yield from ((text, True, text) for text in definition)
        elif definition.wildcard:
            raise ListenError(f"{{{name}}} is a wildcard, which cannot be decoded. List its values")
        elif definition.range:
            yield from _list_numbers(definition.range, name)
        else:
            for value in definition.values:
                text, output = (value.text, value.out) if isinstance(value, ListValue) else (value, None)
                if output is None and is_template(str(text)):
                    raise ListenError(
                        f"the value {text!r} of {{{name}}} is a template, so it needs `in` and `out`"
                    )
                yield str(text), not is_template(str(text)), text if output is None else output


@lru_cache(maxsize=4096)
def _parse_template(template: str) -> syntax.Expression:
    try:
        return parse_sentence(template).expression
    except (ParseError, AssertionError):
        raise ListenError(
            f"{template[:200]!r} is no valid template. Check that its brackets pair up"
        ) from None


def _list_numbers(numbers: Range, name: str) -> Iterator[tuple[str, bool, float]]:
    fractions = {None: [0], "halves": [0, 5], "tenths": list(range(10))}[numbers.fractions]
    integers = range(numbers.start, numbers.stop + 1, max(numbers.step, 1))
    if not 0 < len(integers) * len(fractions) <= MAX_RANGE_VALUES:
        raise ListenError(
            f"the range {{{name}}} must have 1 to {MAX_RANGE_VALUES:,} values. Use {{digits}} for more"
        )
    for integer in integers:
        for tenths in fractions:
            text = f"{integer}.{tenths}" if tenths else str(integer)
            value = float(text) if tenths else integer
            yield text, True, value if numbers.multiplier is None else value * numbers.multiplier


def _list_digits(language: str) -> Iterator[tuple[str, str]]:
    """Larger groups first, so that "twenty six" is 26 and not 206."""
    for number in range(99, -1, -1):
        yield f" {spell_out(str(number), language)} ", str(number)
    yield from ((digit, digit) for digit in string.digits)
    if language == "en":
        names = [(spell_out(digit, language), digit) for digit in string.digits] + [("oh", "0"), ("o", "0")]
        for prefix, count in (("", 1), ("double ", 2), ("triple ", 3)):
            yield from ((f" {prefix}{name} ", digit * count) for name, digit in names)


def _list_letters() -> Iterator[tuple[str, str]]:
    yield from ((" double u ", "W"), (" zed ", "Z"), (" zee ", "Z"))
    for letter in string.ascii_lowercase:
        yield from ((f" {letter} ", letter.upper()), (f" double {letter} ", 2 * letter.upper()))
