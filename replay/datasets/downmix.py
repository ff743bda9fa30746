"""Makes one microphone of a stereo recording whose geometry is unknown."""

from collections.abc import Iterable, Iterator

import numpy as np

from robot_listen.capture.pieces import Piece

INVERTED_CORRELATION = -0.5  # below it, the channels would cancel in a sum


def downmix_stereo(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Blocks (samples, 2) become (samples, 1): the mean, with the right channel's polarity corrected."""
    covariance = np.zeros((2, 2))
    for piece in pieces:
        if not isinstance(piece, np.ndarray):
            yield piece
            continue
        block = np.nan_to_num(piece, posinf=0, neginf=0)
        centred = block - block.mean(axis=0, dtype=np.float64)
        covariance += centred.T @ centred
        is_inverted = covariance[0, 1] < INVERTED_CORRELATION * np.sqrt(covariance[0, 0] * covariance[1, 1])
        yield block @ np.array([[0.5], [-0.5 if is_inverted else 0.5]], np.float32)
