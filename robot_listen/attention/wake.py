"""Finds the robot's name in a transcript. The recogniser's side has already spelled it as listed."""

from robot_listen.recognition.words import folded_words


def called(text: str, wake_words: tuple[str, ...]) -> str | None:
    """The first of `wake_words` that `text` holds, as it is listed."""
    if not wake_words:
        return None
    heard = _spaced(text)
    return next((word for word in wake_words if folded_words(word) and _spaced(word) in heard), None)


def _spaced(text: str) -> str:
    return f" {' '.join(folded_words(text))} "
