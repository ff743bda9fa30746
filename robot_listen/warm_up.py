"""Loads or compiles every numba kernel, so that none stalls the stream once audio flows."""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from robot_listen.arrays import Array
from robot_listen.dsp.direction import Direction
from robot_listen.dsp.geometry import geometry_of, height, peak_from
from robot_listen.dsp.stft import STEP, Stft
from robot_listen.enhancement.excerpt import ArrayExcerpt
from robot_listen.enhancement.talker_sound import TalkerSound
from robot_listen.frontend.analysis import Analyser
from robot_listen.frontend.echo import YOUNG_STEPS, EchoCanceller
from robot_listen.frontend.history import Moment
from robot_listen.localisation.association import fits_to
from robot_listen.recognition.jobs import Hints
from robot_listen.settings import RecognitionSettings, Settings, VadSettings
from robot_listen.units import Spectra
from robot_listen.vad.talkers import Talkers

if TYPE_CHECKING:
    from robot_listen.decoding.grammar import Grammar


@cache
def warm_up(array: Array, vad: VadSettings, recognition: RecognitionSettings) -> None:
    geometry, mics = geometry_of(array), len(array.positions)
    hiss = np.random.default_rng(0).standard_normal((mics, STEP), np.float32)
    analysis = Analyser(geometry).process(Stft(mics).process(hiss))
    if array.loopback is not None:
        _warm_up_echo(mics, analysis.spectra)
    talkers, ahead = Talkers(geometry, Settings(vad=vad)), Direction(0.0, 0.0)
    talkers.process(0, replace(analysis, probability=1.0, clear_since=1), 0.0)
    height(analysis.directions, 0.0)
    peak_from(analysis.directions, 0.0)
    fits_to(analysis.unit, analysis.whitened([geometry.steering(ahead)]))
    moment = Moment(0.0, 0.0, hiss, analysis.speech, analysis.gains, 0.0, {1: ahead})
    ArrayExcerpt(geometry, recognition, (moment,) * 4, 0, 0, ahead).clean()
    TalkerSound(geometry, 0, [moment]).process([moment], ahead)


def warm_up_hints(hints: Hints, grammar: "Grammar | None") -> None:
    """Indexing 10,000 phrases, or compiling the search, would delay the first final by seconds."""
    if phrases := hints.wake_words + hints.stop_words + hints.vocabulary:
        from robot_listen.decoding.vocabulary import build_phrase_list

        build_phrase_list(phrases, hints.language)
    if grammar:
        from robot_listen.decoding.search import score_characters, search_graph

        search_graph(grammar.graph, score_characters(""), 1)


def _warm_up_echo(mics: int, spectra: Spectra) -> None:
    """Some kernels run only once the echo is found and the filter has matured."""
    echo, rng = EchoCanceller(mics), np.random.default_rng(0)
    for _ in range(YOUNG_STEPS + 2):
        echo.process(np.tile(rng.standard_normal(STEP, np.float32), (mics + 1, 1)))
    echo.near_end(spectra)
