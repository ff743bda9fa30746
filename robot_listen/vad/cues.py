"""What the track VAD is told about one track in one step. No cue depends on the level."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_listen.dsp.geometry import height, peak_from
from robot_listen.dsp.kernel import kernel
from robot_listen.frontend.analysis import Analysis
from robot_listen.localisation.tracker import Estimate
from robot_listen.units import Floats, log_odds

CUES = 40
MASK, PEAK, SHARE, VOICE, STRENGTH, HAS_RIVAL = 0, 12, 13, 21, 27, 33  # the places of some


class Rival(NamedTuple):
    """The other open track that is most surely speaking."""

    estimate: Estimate
    confidence: float
    speaking: float  # a probability
    apart_deg: float
    signature_fit: float  # of this track's bins to the rival's spatial signature


def step_cues(analysis: Analysis, excess: float, bins: float) -> list[float]:
    """Those that all tracks share."""
    geometry = analysis.geometry
    return [
        log_odds(analysis.probability) / 3,
        log_odds(analysis.reference_probability) / 3,
        min(analysis.reference_snr_db, 40) / 10 - 1,
        _compressed(float(analysis.speech.sum()) / 10),
        excess,
        _compressed(bins),
        math.log(max(int(np.count_nonzero(analysis.gains)), 1) / 4),
        math.log(geometry.radius_m / 0.08),
        geometry.line_deg is not None,
        analysis.newness,
        analysis.ignoring,
        3 * analysis.babble,
    ]


def track_cues(
    maps: Sequence[Floats], azimuth_deg: float, estimate: Estimate, own: Sequence[float], rival: Rival | None
) -> list[float]:
    """`maps`: of the track's share, of the whole step, and of the last few steps. In the robot's axes.
    `own`: the beam's VAD, its kind, and the amounts of direct speech, signature fit, signature and age."""
    voice, is_webrtc, direct, signature_fit, signature_frames, steps, wave_fit, excess = own

    cues = [cue for directions in maps for cue in _map_cues(directions, azimuth_deg)]
    cues += [
        log_odds(voice) / 3,
        is_webrtc,
        _compressed(direct),
        signature_fit,
        _compressed(signature_frames),
    ]
    cues += [_compressed(steps), _compressed(estimate.strength), _compressed(estimate.lead)]
    cues += [(estimate.lead + 0.01) / (estimate.strength + 0.1), abs(estimate.elevation_deg) / 45]
    cues += [math.log(wave_fit + 0.02) + 1.5, 4 * excess]
    if rival is None:
        return cues + [0.0] * 7
    strength, up = _compressed(rival.estimate.strength), abs(rival.estimate.elevation_deg) / 45
    apart = min(rival.apart_deg, 90) / 45
    return [*cues, 1.0, rival.speaking, rival.confidence, strength, up, apart, rival.signature_fit]


def _compressed(amount: float) -> float:
    return 0.5 * math.log(max(amount, 0) + 0.03)


@kernel
def _map_cues(directions: Floats, azimuth_deg: float) -> tuple[float, float, float]:
    """The peak's height, the share of that at the track's bearing, and how far off the peak is."""
    peak, off_deg = peak_from(directions, azimuth_deg)
    share = height(directions, azimuth_deg) / (peak + 0.01)
    return (
        0.5 * math.log(peak + 0.03),
        2 * share - 1,
        math.log(1 + off_deg / 5) - 1 if peak > 0.01 else 0,
    )
