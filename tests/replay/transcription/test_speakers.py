from types import SimpleNamespace

from replay.transcription.speakers import label_speakers


def make_final(azimuth_deg, voice=None, person=None, duration_s=6.0, world_deg=None, confidence=0.9):
    bearing = {"azimuth_deg": azimuth_deg, "azimuth_world_deg": world_deg, "azimuth_confidence": confidence}
    return SimpleNamespace(
        start=0.0, end=duration_s, evidence=duration_s, voice=voice, person=person, **bearing
    )


def get_numbers(finals, by_voice=False):
    return [label and label.removeprefix("Speaker ") for label in label_speakers(finals, by_voice=by_voice)]


def test_direction_decides_across_zero_and_in_the_world_frame():
    finals = [make_final(357), make_final(90), make_final(4), make_final(200, world_deg=92)]
    assert get_numbers([*finals, make_final(115, confidence=0.2), make_final(130)]) == list("121233")
    assert get_numbers([]) == []


def test_dominant_voice_links_two_directions_and_a_short_one_does_not():
    finals = [make_final(0, 1), make_final(90, 2), make_final(180, 1), make_final(270, 2, duration_s=1.0)]
    assert get_numbers(finals) == list("1213")


def test_by_voice_separates_people_in_one_direction():
    finals = [
        make_final(0, 5),
        make_final(0, 7),
        make_final(0),
        make_final(90, 5),
        make_final(90, duration_s=1),
    ]
    assert get_numbers(finals, by_voice=True) == ["1", "2", None, "1", "1"]


def test_name_extends_to_the_speakers_unnamed_utterances():
    finals = [
        make_final(0, duration_s=1),
        make_final(0, 1, "Ada"),
        make_final(90),
        make_final(90, 3, "Bo", 2),
    ]
    assert get_numbers(finals) == ["Ada", "Ada", "1", "Bo"]
