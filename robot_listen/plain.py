"""Keeps transcripts and file names from acting on a terminal or breaking a line."""

JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and in Indic scripts


def plain(text: object) -> str:
    """`text` with every control or other unprintable character replaced by a space."""
    return "".join(one if one.isprintable() or one in JOINERS else " " for one in str(text))
