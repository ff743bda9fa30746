"""Finds what is wrong with a device's samples, and words it. A stream that opens proves nothing."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from robot_listen.arrays import Array, load_array
from robot_listen.dsp.stft import Stft
from robot_listen.frontend.alive import COPIED, DEAD, FAULT_NAMES
from robot_listen.frontend.channels import ChannelMonitor
from robot_listen.frontend.intake import Intake
from robot_listen.units import Floats

CLIPPED_LEVEL, CLIPPED_SHARE = 0.999, 0.001

ALL_SILENT = "Every microphone is silent. Unmute the device, and check that its firmware gives raw channels."
XVF3800_SILENT = (
    "Every microphone is silent, which on an XVF3800 usually means that its capture controls are off. With "
    "N from `arecord -l`, run `amixer -c N cset numid=8 on,on,on,on,on,on`, then "
    "`amixer -c N cset numid=10 60,60,60,60,60,60`, then `sudo alsactl store`. The numbers are those of "
    "firmware 2.0.8: `amixer -c N controls` lists yours."
)
ALL_COPIES = (
    "One signal is copied to all channels, so bearings mean nothing. "
    "Choose the array's own device, with the firmware that gives raw channels."
)
COPY_REMEDY = "Check --array, and choose the array's own device: ALSA's plug layer copies channels."
REMEDIES = {
    "hissing": "Check the microphone, its connector and its gain.",
    "humming": "Check the shield and the ground of its cable.",
    "crackling": "Check its cable and connector.",
}
USUAL_REMEDY = "Check the microphone and the array's `channels`."


class Survey:
    """The listener's own watch over the microphones, without the rest of a listener."""

    def __init__(self, array: Array, rate: int) -> None:
        self._mics = len(array.positions)
        self._intake, self._stft = Intake(array, rate), Stft(self._mics)
        self.monitor = ChannelMonitor(self._mics)
        self.sounding_steps = self.distinct_steps = 0
        self.faults: dict[int, str] = {}  # by device channel, when there last was a signal
        self._channels = array.microphone_channels

    def add(self, block: Floats) -> None:
        """`block`: (samples, device channels)"""
        for _ in self.steps(block):
            pass

    def steps(self, block: Floats) -> Iterator[Floats]:
        """As `add`, and gives each step (mics, STEP)."""
        for step in self._intake.steps(block):
            self.monitor.process(self._stft.process(step[: self._mics]))
            self.sounding_steps += not self.monitor.silent
            self.distinct_steps += self.monitor.distinct
            if not self.monitor.silent:
                self.faults = self.monitor.faults(self._channels)
            yield step[: self._mics]


def diagnose(samples: Floats, array: Array) -> list[str]:
    """Each fault of the microphones in `samples` (samples, device channels), with its remedy."""
    survey, channels = Survey(array, array.rate), array.microphone_channels
    survey.add(samples)
    shares = np.mean(np.abs(samples[:, channels]) >= CLIPPED_LEVEL, axis=0)
    clipped = np.compress(shares > CLIPPED_SHARE, channels).tolist()
    faults = survey.monitor.faults(channels)
    found = describe_faults(
        {channel: why for channel, why in faults.items() if channel not in clipped}, array
    )
    if clipped:
        found.append(f"{_name(clipped)} clipping. Lower the capture gain with alsamixer.")
    return found


def describe_faults(faults: Mapping[int, str], array: Array) -> list[str]:
    """A line with a remedy for each kind of fault in a listener's `faults`."""
    kinds = {why: [channel for channel in faults if faults[channel] == why] for why in faults.values()}
    if len(kinds.get(FAULT_NAMES[DEAD], ())) == len(array.positions):
        return [XVF3800_SILENT if _is_xvf3800(array) else ALL_SILENT]
    lines = []
    for why, channels in kinds.items():
        if not why.startswith(FAULT_NAMES[COPIED]):
            lines.append(f"{_name(channels)} {why}. {REMEDIES.get(why, USUAL_REMEDY)}")
        elif len(channels) + 1 < len(array.positions):
            lines.append(f"{_name(channels)} {why}. {COPY_REMEDY}")
        else:
            lines.append(ALL_COPIES)
    return lines


def _is_xvf3800(array: Array) -> bool:
    """By its name or, as through a sound server, by its layout."""
    preset = load_array("respeaker-xvf3800")
    return "xvf3800" in (array.device or "").lower() or array.positions == preset.positions


def _name(channels: Sequence[int]) -> str:
    return (
        f"Channel {channels[0]} is" if len(channels) == 1 else f"Channels {', '.join(map(str, channels))} are"
    )
