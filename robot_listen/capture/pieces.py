"""What a listener is given, in order: blocks of samples, gaps and control messages."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from robot_listen.control import Control
from robot_listen.errors import ListenError
from robot_listen.events import AnyEvent
from robot_listen.plain import plain
from robot_listen.units import Floats

if TYPE_CHECKING:
    from robot_listen.listener import Listener

BLOCK_S = 0.016  # the wait for a block to fill is part of every latency

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gap:
    samples: int  # lost at the input rate; 0 where the stream broke off and the loss is not yet known
    is_channel_order_known: bool = True  # of the audio up to the next gap


Piece = Floats | Gap | Control  # a block is (samples, device channels)


def give(listener: "Listener", piece: Piece) -> list[AnyEvent]:
    if isinstance(piece, Gap):
        return listener.skip(piece.samples, is_channel_order_known=piece.is_channel_order_known)
    if isinstance(piece, Control):
        try:
            listener.control(piece)
        except ListenError as error:  # the people and the voices may differ from when it was recorded
            log.warning(plain(f"Passed over a recorded `{type(piece).__name__.lower()}`. {error}"))
        return []
    return listener.feed(piece)


def length(piece: Piece) -> int:
    """The samples by which `piece` moves the audio clock."""
    if isinstance(piece, Gap):
        return piece.samples
    return 0 if isinstance(piece, Control) else len(piece)
