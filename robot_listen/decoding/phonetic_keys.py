"""A rough phonetic key for a word in Latin letters, so that two spellings can be compared by sound."""

import re
from functools import lru_cache

# In order. Capitals are sounds with no letter of their own: S as in "ship", C "chip", T "thin".
RULES = [
    (re.compile(pattern), sound)
    for pattern, sound in (
        ("^[kg](?=n)|^w(?=r)|^p(?=[sn])|(?<=[aeiou])gh(?![aeiou])|(?<=m)b$", ""),
        ("sch|sh|zh|[st]i(?=on)", "S"),
        ("ch(?=[lr])", "k"),
        ("t?ch", "C"),
        ("th", "T"),
        ("ph", "f"),
        ("(?<=[a-z])h(?![aeiouy])|(?<=[bdgkrw])h", ""),
        ("qu", "kw"),
        ("x", "ks"),
        ("c(?=[eiy])", "s"),
        ("[cq]", "k"),
        ("dg|dj", "j"),
        (r"([^aeiou0-9])\1", r"\1"),
    )
]
HIATUS = re.compile("(?<=[ieu])(?=[ao]$)(?<!^.e)")  # "Antonio" and "Antonia" end in two vowels
SILENT_E = re.compile("(?<=[^aeiou])e$")  # in English and French, after another syllable
VOWELS = re.compile("(?:[aeiou]|y(?![aeiou]))+(?:w(?![aeiou]))?")
DIGRAPHS = {"ee": "i", "ea": "i", "ie": "i", "y": "i", "oo": "u", "ou": "u", "ew": "u", "ai": "e", "ay": "e"}
# Sounds that are easily taken for each other.
FAMILIES = {
    sound: str.upper(mark)
    for mark, family in zip("abdefg", ("aeiou", "pbtdkg", "fvTh", "szSCj", "mn", "lrwy"), strict=True)
    for sound in family
}


@lru_cache(maxsize=65536)
def compute_word_key(word: str, language: str) -> str:
    """Two characters a sound, its family and itself: in an edit distance, a near sound then costs half."""
    letters = word.replace("'", "")
    for pattern, sound in RULES:
        letters = pattern.sub(sound, letters)
    if language in ("en", "fr") and len(VOWELS.findall(letters)) > 1:
        letters = SILENT_E.sub("", letters)
    parts = (VOWELS.sub(_reduce_vowels, part) for part in HIATUS.split(letters))
    return "".join(FAMILIES.get(sound, sound) + sound for sound in "".join(parts))


def compute_key(spoken_text: str, language: str) -> str:
    return "".join(compute_word_key(word, language) for word in spoken_text.split())


def _reduce_vowels(vowels: re.Match[str]) -> str:
    return DIGRAPHS.get(vowels[0], vowels[0][0].replace("y", "i"))
