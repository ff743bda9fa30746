"""Templates give intents and slots, from text alone and from CTC scores."""

import itertools

import numpy as np
import pytest
from hassil import Intents, recognize
from hassil.sample import sample_intents
from msgspec import to_builtins

from replay.bundled import FOLDER
from robot_listen import ListenError
from robot_listen.config import load_grammar
from robot_listen.decoding.grammar import compile_grammar
from robot_listen.decoding.intents import decode_intent
from robot_listen.decoding.search import TokenScores, search_graph

GRAMMAR = """
language: en
intents:
  lock: {data: [{sentences: ["lock [the] {door}"]}]}
  lights: {data: [{sentences: ["turn ({state};[the] light[s])"], slots: {domain: light}}]}
  heat: {data: [{sentences: ["set it to {degrees} degrees", "go to table five", "what['s] {1..20:n}%"]}]}
  answer: {data: [{sentences: [yes], slots: {value: true}}, {sentences: [no], slots: {value: false}}]}
  dial: {data: [{sentences: ["[it is] {digits:number}"]}]}
  spell: {data: [{sentences: ["{letters:name}"]}]}
  visit: {data: [{sentences: ["visit {host}"]}]}
lists:
  door: {values: [{in: "[front] door", out: front}, back door]}
  state: {values: [on, off]}
  degrees: {range: {from: -10, to: 60, fractions: halves}}
  host: {values: []}
"""


def load_text(tmp_path, text):
    (tmp_path / "grammar.yaml").write_text(text, encoding="utf-8")
    return load_grammar(tmp_path / "grammar.yaml")


def match_text(grammar, text):
    intent = decode_intent(grammar, text, None, None, None)
    return intent and intent[:2]


@pytest.fixture(scope="module")
def grammar_file(tmp_path_factory):
    return load_text(tmp_path_factory.mktemp("grammar"), GRAMMAR)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Lock the door.", ("lock", {"door": "front"})),
        ("Hey Jarvis, um, lock the, uh, back door, please.", ("lock", {"door": "back door"})),
        ("turn the lights off", ("lights", {"domain": "light", "state": "off"})),
        ("Turn on light", ("lights", {"domain": "light", "state": "on"})),
        ("Set it to -5°.", ("heat", {"degrees": -5})),
        ("set it to twenty one point five degrees", ("heat", {"degrees": 21.5})),
        ("Go to table 5.", ("heat", {})),
        ("What's 15%?", ("heat", {"n": 15})),
        ("Yes, please.", ("answer", {"value": True})),
        ("No.", ("answer", {"value": False})),
        ("It is 55, 18, 20, 6.", ("dial", {"number": "5518206"})),
        ("double five eighteen twenty six oh", ("dial", {"number": "5518260"})),
        ("007", ("dial", {"number": "007"})),
        ("S-M-I-T-H.", ("spell", {"name": "SMITH"})),
        ("b double e", ("spell", {"name": "BEE"})),
        ("Unlock the door.", None),
        ("Don't lock the door.", None),
        ("Lock the door tomorrow.", None),
        ("Hey Charles, lock the door.", None),
        ("Set it to 61 degrees.", None),
        ("Hello.", None),
        ("Please.", None),
        ("visit", None),
    ],
)
def test_text_is_matched(grammar_file, text, expected):
    assert match_text(compile_grammar(grammar_file, ("Hey Jarvis",)), text) == expected


def test_intents_are_narrowed_and_lists_filled(grammar_file):
    grammar = compile_grammar(grammar_file, intents=["visit"], lists={"host": ["Dr. Müller (HR)", "Ada"]})
    assert match_text(grammar, "visit doctor muller hr") == ("visit", {"host": "Dr. Müller (HR)"})
    assert match_text(grammar, "yes") is None


def test_every_sampled_sentence_parses_as_in_hassil():
    file = load_grammar(FOLDER / "orders.yaml")
    source = to_builtins(file) | {"language": "en"}
    intents, grammar = Intents.from_dict(source), compile_grammar(file)
    sentences = [sentence for _, sentence in sample_intents(intents)]
    assert len(sentences) > 400
    for sentence in sentences:
        expected = recognize(sentence, intents)
        slots = {name: entity.value for name, entity in expected.entities.items()}
        assert match_text(grammar, sentence) == (expected.intent.name, slots)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_equals_exhaustive_viterbi(tmp_path, seed):
    file = load_text(
        tmp_path, 'intents: {x: {data: [{sentences: ["[a] {w}"]}]}}\nlists: {w: {values: [ab, b b, aa]}}'
    )
    graph, tokens = compile_grammar(file).graph, (" a", " b", "a", "b", " ab", "")
    log_probs = np.log(np.random.default_rng(seed).dirichlet(np.ones(6), 5)).astype(np.float32)
    best = {}
    for path in itertools.product(range(6), repeat=5):
        text = "".join(tokens[token] for token, _ in itertools.groupby(path))
        if text.startswith(" ") and (parse := graph.parse(text[1:])):
            best[parse[1]["w"]] = max(best.get(parse[1]["w"], -np.inf), log_probs[range(5), path].sum())
    paths = search_graph(graph, TokenScores(log_probs, tokens), 3)
    assert {graph.parse(text)[1]["w"]: score for score, text in paths} == pytest.approx(best, abs=1e-4)


def build_grammar(template, rest=""):
    return f'intents:\n  x:\n    data:\n      - sentences: ["{template}"]\n{rest}'


@pytest.mark.parametrize(
    ("text", "error_message"),
    [
        (build_grammar("go (left"), "brackets"),
        (build_grammar("go {where}"), "not in `lists`"),
        (build_grammar("<go>"), "not in `expansion_rules`"),
        (build_grammar("<a>", "expansion_rules: {a: 'go <a>'}"), "refer to themselves"),
        (build_grammar("play {song}", "lists: {song: {wildcard: true}}"), "wildcard"),
        (build_grammar("{n}", "lists: {n: {range: {from: 0, to: 1000000000}}}"), "10,001 values"),
        (build_grammar("(a;b;c;d;e;f;g)"), "permutation"),
        (
            build_grammar("<r0>", "expansion_rules:\n  r30: go\n")
            + "".join(f"  r{n}: <r{n + 1}> <r{n + 1}>\n" for n in range(30)),
            "500,000 characters",
        ),
        (build_grammar("go", "        requires_context: {domain: light}"), "requires_context"),
        (build_grammar("go", "  x: {data: [{sentences: [stop]}]}"), "line 5: the key 'x' repeats"),
        (build_grammar("go", "lists: {a: &a {values: [b]}, c: *a}"), "alias"),
        (build_grammar("go", "\tlists: {}"), "line 5"),
        (build_grammar("go", "language: English"), "language"),
        ("", "Expected `object`"),
    ],
)
def test_a_grammar_that_cannot_be_decoded_is_refused(tmp_path, text, error_message):
    with pytest.raises(ListenError, match=f"grammar.yaml.*{error_message}"):
        load_text(tmp_path, text)
