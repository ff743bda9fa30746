"""How Whisper's decoding depends on the language."""

from robot_listen.recognition.languages import ENGLISH

# Whisper has few tokens for these languages' scripts, and spells them byte by byte.
BYTEWISE = {"am", "as", "bn", "bo", "gu", "hi", "hy", "ka", "km", "kn", "lo", "ml", "mr", "my", "ne"}
BYTEWISE |= {"pa", "sa", "si", "ta", "te", "th", "yi"}
# Left alone, it mixes simplified and traditional characters. It follows the script of the sentence before.
PROMPTS = {"zh": "我们说普通话。"}
# In noise, it takes Spanish for Galician and French for Breton. Few people speak those.
WIDELY_SPOKEN = {"ar", "bn", "de", "en", "es", "fa", "fr", "hi", "id", "it", "ja", "ko", "pl", "pt", "ru"}
WIDELY_SPOKEN |= {"th", "tr", "uk", "ur", "vi", "zh"}
WIDELY_SPOKEN_ODDS = 3.0


def tokens_per_s(language: str) -> int:
    """More than anyone says."""
    return 6 if language == ENGLISH else 40 if language in BYTEWISE else 12


def likeliest(detected: list[tuple[str, float]]) -> str:
    """`detected`: each language's token, such as <|de|>, and its probability."""
    odds = {token.strip("<|>"): probability for token, probability in detected}
    return max(odds, key=lambda code: odds[code] * (WIDELY_SPOKEN_ODDS if code in WIDELY_SPOKEN else 1))
