"""Languages other than English. The speech is espeak-ng's."""

import io
import json
import shutil
import subprocess

import pytest
import soundfile
import soxr

from replay.scoring.metric import character_error_rate
from robot_listen import load_recogniser
from robot_listen.errors import ListenError
from robot_listen.recognition import models
from robot_listen.recognition.languages import WHISPER_LANGUAGES
from robot_listen.recognition.models import model_path, resolve_asr
from robot_listen.recognition.protocol import Request
from robot_listen.recognition.text_normalisation import as_label
from robot_listen.recognition.whisper.language_habits import likeliest
from robot_listen.units import RATE
from tests.support.scenes import TEXTS, samples_of

SENTENCES = {
    "de": "Guten Tag, ich möchte bitte ein Glas Wasser und eine Tasse Kaffee.",
    "es": "Buenos días, quiero un vaso de agua y una taza de café, por favor.",
}


@pytest.fixture(scope="module")
def whisper():
    return load_recogniser("whisper-base", language="de")


def spoken(language):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")
    command = ["espeak-ng", "-v", language, "-s", "140", "--stdout", SENTENCES[language]]
    samples, rate = soundfile.read(io.BytesIO(subprocess.check_output(command)), dtype="float32")
    return soxr.resample(0.5 * samples, rate, RATE)


@pytest.mark.parametrize("language", SENTENCES)
def test_a_language_is_transcribed_whether_it_is_given_or_found(whisper, language):
    given, found = (
        whisper.transcribe_request(Request(spoken(language), code)) for code in (language, "auto")
    )
    assert character_error_rate([(SENTENCES[language], given.text)]) < 0.2
    assert (found.text, found.language) == (given.text, language)


def test_auto_finds_english_and_keeps_the_vocabulary(whisper):
    heard = whisper.transcribe_request(Request(samples_of("sentence-3"), "auto", ("Lybrary",)))
    assert (heard.text, heard.language) == (TEXTS["sentence-3"].replace("library", "Lybrary"), "en")


@pytest.mark.parametrize(("galician", "chosen"), [(0.55, "es"), (0.9, "gl")])
def test_a_rarer_language_must_be_clearly_likelier(galician, chosen):
    assert likeliest([("<|gl|>", galician), ("<|es|>", 1 - galician)]) == chosen


def test_the_table_of_languages_is_the_models_own(whisper):
    assert whisper.languages == WHISPER_LANGUAGES - {"yue"}
    assert len(json.loads((model_path("whisper-base") / "config.json").read_bytes())["lang_ids"]) == 99


@pytest.mark.parametrize("has_nemo", [False, True])
@pytest.mark.parametrize("language", ["de", "auto"])
def test_asr_auto_takes_a_model_that_knows_the_language(monkeypatch, has_nemo, language):
    monkeypatch.setattr(models, "nemo_is_installed", lambda: has_nemo)
    assert resolve_asr("auto", paced=True, language=language) == "whisper-base"
    assert resolve_asr("auto", paced=False, language=language) == "whisper-small"


@pytest.mark.parametrize(
    ("name", "language", "message"),
    [
        ("whisper-small.en", "de", "only English.*whisper-base"),
        ("whisper-base.en", "auto", "only English"),
        ("fastconformer", "ja", "only English"),
        ("whisper-base", "zu", "does not know the language zu"),
        ("auto", "german", "ISO 639-1"),
        ("none", "xx", "ISO 639-1"),
        ("http://127.0.0.1:9/v1", "", "ISO 639-1"),
        ("auto", "zh-CN", r"Use zh\."),
        ("auto", "DE", r"Use de\."),
    ],
)
def test_a_language_that_cannot_be_heard_is_refused_before_any_download(monkeypatch, name, language, message):
    monkeypatch.setattr(models, "nemo_is_installed", lambda: True)
    monkeypatch.setattr(models, "ensure_model", pytest.fail)
    with pytest.raises(ListenError, match=message):
        load_recogniser(name, language=language)


def test_an_english_model_in_a_folder_is_known_for_one(recogniser):
    with pytest.raises(ListenError, match="only English"):
        resolve_asr(str(model_path("whisper-base.en")), paced=True, language="de")
    with pytest.raises(ListenError, match="only English"):
        recogniser.transcribe_request(Request(samples_of("command-0"), "de"))


@pytest.mark.parametrize(
    ("written", "language", "label"),
    [
        ("Dr. Müller, 50 Euro!", "de", "dr müller 50 euro"),
        ("« L\u2019été », à 8 h.", "fr", "l'été à 8 h"),
        ("「おはよう」と言います。", "ja", "おはよう と言います"),
        ("नमस्ते, दुनिया।", "hi", "नमस्ते दुनिया"),
        ("น้ำดื่ม", "th", "น้ำดื่ม"),
    ],
)
def test_a_row_gets_no_english_words_and_loses_no_vowel_sign(written, language, label):
    assert as_label(written, language) == label


def test_characters_are_counted_without_spaces_or_punctuation():
    assert (
        character_error_rate([("你好。世界", "你好 世间"), ("Guten Tag!", "gutentag"), ("", "x")]) == 1 / 12
    )
