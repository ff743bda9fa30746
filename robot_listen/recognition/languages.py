"""The codes that `language` takes, and whether a recogniser knows them."""

import re
from collections.abc import Collection

from robot_listen.errors import ListenError

AUTO, ENGLISH = "auto", "en"
ENGLISH_WHISPER_TOKENS = 51864
_WHISPERS = """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr ht
    hu hy id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps
    pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh
"""
_REST_OF_ISO_639_1 = """
    aa ab ae ak an av ay bi bm ce ch co cr cu cv dv dz ee eo ff fj fy ga gd gn gv ho hz ia ie ig ii ik io iu
    jv kg ki kj kl kr ks ku kv kw ky lg li lu mh na nb nd ng nr nv ny oj om or os pi qu rm rn rw sc se sg sm
    ss st ti tn to ts tw ty ug ve vo wa wo xh za zu
"""
WHISPER_LANGUAGES = frozenset(_WHISPERS.split())
CODES = WHISPER_LANGUAGES | set(_REST_OF_ISO_639_1.split())


def check_language(
    language: str, known: Collection[str] | None = None, model: str = "The recogniser"
) -> None:
    """`known`: the languages of the model, if it tells."""
    if language != AUTO and language not in CODES:
        likely = re.split(r"[\W_]", language.strip().lower())[0]
        remedy = likely if likely in {AUTO, *CODES} else "an ISO 639-1 code such as de or zh, or auto"
        raise ListenError(f"{language[:40]!r} is no code for a language. Use {remedy}.")
    if known is None or language in known or (language == AUTO and len(known) > 1):
        return
    if set(known) == {ENGLISH}:
        raise ListenError(
            f"{model} knows only English, and the language is {language}. "
            "Choose a multilingual one, such as whisper-base or whisper-small."
        )
    raise ListenError(f"{model} does not know the language {language}. It knows {' '.join(sorted(known))}.")
