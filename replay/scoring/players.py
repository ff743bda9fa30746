"""The report's sound, as players that need no file beside the page."""

import base64
import io

import numpy as np
import soundfile

from replay.scoring.rehearing import Rehearing
from robot_listen.events import Final
from robot_listen.units import RATE, Floats

PEAK = 0.7  # raw levels can be too low to hear
COMPRESSION = 0.85  # 32 kbit/s


def players(heard: Rehearing) -> str:
    seconds = len(heard.microphone) / RATE
    title = "The whole clip" if seconds > heard.seconds - 0.1 else f"The first {seconds:.0f} s"
    figures = [_player(f"{title}, on one microphone", heard.microphone, "whole")]
    for comparison in heard.comparisons:
        end = comparison.end
        title = f"{end.start:.1f} to {end.end:.1f} s, from {end.azimuth_deg:.0f}°"
        title += " (best guess)" * isinstance(end, Final)
        figures.append(_player(f"{title}: before cleaning", comparison.before, "before"))
        figures.append(_player(f"{title}: after cleaning", comparison.after, "after"))
    return f'<div class="players">{"".join(figures)}</div>'


def _player(title: str, samples: Floats, style: str) -> str:
    """MP3, which every browser plays."""
    levelled = samples * (PEAK / float(np.abs(samples).max(initial=1e-9)))
    file = io.BytesIO()
    soundfile.write(
        file, levelled, RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=COMPRESSION
    )
    source = f"data:audio/mpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    audio = f'<audio controls aria-label="{title}" src="{source}"></audio>'
    return f'<figure class="{style}"><figcaption>{title}</figcaption>{audio}</figure>'
