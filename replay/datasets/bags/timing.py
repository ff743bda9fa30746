"""Relates a bag's clock to the sample count, through delivery jitter, clock drift and lost messages."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

NS_PER_S = 10**9
LOOK_AHEAD_NS = 2 * NS_PER_S  # of audio. Messages that catch up within it were delayed, not lost
MIN_GAP_NS = NS_PER_S // 4  # a smaller loss shifts the clock, and does not end an utterance


class AudioMessage(NamedTuple):
    start_ns: int  # of its first sample on the bag's clock, plus any delivery delay
    pcm: bytes


class AlignedMessage(NamedTuple):
    pcm: bytes
    lost_ns: int  # of audio before it
    offset_ns: int  # its time on the bag's clock, less the duration of the PCM before it


def align_messages(messages: Iterable[AudioMessage], bytes_per_s: int) -> Iterator[AlignedMessage]:
    """Delivery only adds delay, so the true offset is the minimum over the following messages."""
    window: deque[tuple[int, bytes]] = deque()  # (position_ns, pcm)
    minima: deque[tuple[int, int]] = deque()  # (position_ns, offset_ns), both ascending
    byte_count, end_ns, previous_offset_ns = 0, 0, None

    def pop_message() -> AlignedMessage:
        nonlocal previous_offset_ns
        position_ns, pcm = window.popleft()
        while minima[0][0] < position_ns:
            minima.popleft()
        offset_ns = minima[0][1]
        jump_ns = 0 if previous_offset_ns is None else offset_ns - previous_offset_ns
        previous_offset_ns = offset_ns
        # The last messages have too few successors to tell a delay from a loss.
        is_gap = jump_ns >= MIN_GAP_NS and end_ns - position_ns >= MIN_GAP_NS
        return AlignedMessage(pcm, jump_ns if is_gap else 0, offset_ns)

    for message in messages:
        offset_ns = message.start_ns - end_ns
        while minima and minima[-1][1] >= offset_ns:
            minima.pop()
        minima.append((end_ns, offset_ns))
        window.append((end_ns, message.pcm))
        byte_count += len(message.pcm)
        end_ns = byte_count * NS_PER_S // bytes_per_s
        while len(window) > 1 and end_ns - window[1][0] > LOOK_AHEAD_NS:
            yield pop_message()
    while window:
        yield pop_message()
