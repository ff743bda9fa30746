"""All the figures for one solution, as the terminal, the JSON and the report show them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from replay.scoring import clarity as clarity_scoring
from replay.scoring.metric import Figures, Scored, by_snr, read_labels, score_clips, summarise, worst
from robot_listen.errors import ListenError

# The title and format of each figure.
HEADINGS = {
    "clips": ("Clips", "{:d}"),
    "score": ("Score", "{:.2f}"),
    "wer": ("WER", "{:.2%}"),
    "cer": ("CER", "{:.2%}"),
    "mae_deg": ("Mean error", "{:.2f}°"),
    "median_deg": ("Median error", "{:.2f}°"),
    "over_20_deg": ("Over 20°", "{:.1%}"),
    "constant_mae_deg": ("Always 0°", "{:.2f}°"),
    "moving_mae_deg": ("Events: mean error", "{:.2f}°"),
    "moving_best_talker_mae_deg": ("Events: best talker", "{:.2f}°"),
    "moving_constant_mae_deg": ("Events: always 0°", "{:.2f}°"),
    "moving_covered": ("Events: covered", "{:.1%}"),
}
GROUP_TITLES = {"by_snr": "SNR", "by_interferers": "Interferers"}
_LEFT_OUT_OF_GROUPS = ("score", "median_deg", "over_20_deg")


@dataclass(frozen=True)
class Scorecard:
    clips: list[Scored]
    figures: Figures
    groups: dict[str, dict[str, Figures]]  # keyed as GROUP_TITLES, then by the group's name
    worst: list[Scored]

    def headline(self) -> list[tuple[str, str]]:
        return [(HEADINGS[key][0], _shown(self.figures, key)) for key in HEADINGS if key in self.figures]

    def tables(self) -> list[list[list[str]]]:
        """A table for each way of grouping, with its header as the first row."""
        keys = [key for key in HEADINGS if key in self.figures and key not in _LEFT_OUT_OF_GROUPS]
        return [
            [[GROUP_TITLES[kind], *(HEADINGS[key][0] for key in keys)]]
            + [[name, *(_shown(figures, key) for key in keys)] for name, figures in groups.items()]
            for kind, groups in self.groups.items()
        ]

    def as_json(self) -> dict[str, object]:
        listed = [
            {
                "audio": clip.label.name,
                "error_deg": round(clip.error_deg, 2),
                "word_errors": clip.edits,
                "words": clip.words,
            }
            for clip in self.worst
        ]
        return {**self.figures, **self.groups, "worst": listed}


def make_scorecard(labels: Path, solution: Path, events: Path | None, worst_count: int) -> Scorecard:
    measure: Callable[[Sequence[Scored]], Figures]
    if clarity_scoring.is_clarity(labels):
        scenes = clarity_scoring.read_scene_labels(labels)
        tracking = clarity_scoring.read_tracking(events, scenes) if events else None
        clips, measure = (
            score_clips(scenes, solution),
            partial(clarity_scoring.summarise_scenes, tracking=tracking),
        )
        mixes = {name: measure(group) for name, group in clarity_scoring.by_interferers(clips).items()}
    elif events:
        raise ListenError(
            "Events are scored only against Clarity scenes, whose truth moves. Leave out --events."
        )
    else:
        clips, measure, mixes = score_clips(read_labels(labels), solution), summarise, {}
    groups = {"by_snr": by_snr(clips, measure), "by_interferers": mixes}
    filled = {kind: group for kind, group in groups.items() if group}
    return Scorecard(clips, measure(clips), filled, worst(clips, worst_count))


def _shown(figures: Figures, key: str) -> str:
    return HEADINGS[key][1].format(figures[key]) if key in figures else "-"
