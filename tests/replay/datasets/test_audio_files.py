import contextlib
import itertools
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from replay.datasets.audio_files import CutShort, open_clip
from replay.datasets.discovery import find_clips
from replay.datasets.microphones import checking_microphones
from robot_listen import load_array
from robot_listen.errors import ListenError
from tests.support.fuzzing import quick
from tests.support.listening import in_room
from tests.support.scenes import free_field, speech

SAMPLES = np.random.default_rng(0).integers(-9000, 9000, (20_000, 4)) / 32768


def read(path, array="ring16"):
    with open_clip(path) as clip:
        blocks = checking_microphones(clip.blocks(3000), load_array(array), clip.rate, path)
        return np.concatenate(list(blocks))


def written(path, samples=SAMPLES, rate=16_000, **options):
    soundfile.write(os.fsencode(path), samples, rate, **options)
    return path


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        ("a.wav", "PCM_16"),
        ("Küche 1.WAV", "PCM_24"),
        ("a.wav", "PCM_32"),
        ("a.wav", "FLOAT"),
        ("录音.FLAC", "PCM_16"),
        ("a.flac", "PCM_24"),
    ],
)
def test_every_format_gives_the_same_samples(tmp_path, name, subtype):
    np.testing.assert_array_equal(read(written(tmp_path / name, subtype=subtype)), SAMPLES)


@pytest.mark.parametrize(
    ("riff", "data"), [(0, 0), (36, 0), (836, 800), (2**31 + 36, 2**31), (2**32 - 1, 2**32 - 1)]
)
def test_a_wav_whose_header_was_never_finished_is_read_whole(tmp_path, riff, data):
    path = written(tmp_path / "a.wav")
    wav = path.read_bytes()
    path.write_bytes(wav[:4] + riff.to_bytes(4, "little") + wav[8:40] + data.to_bytes(4, "little") + wav[44:])
    np.testing.assert_array_equal(read(path), SAMPLES)


def test_a_flac_without_its_length_is_read_whole(tmp_path):
    path = written(tmp_path / "a.flac")
    path.write_bytes(path.read_bytes()[:22] + bytes(4) + path.read_bytes()[26:])
    np.testing.assert_array_equal(read(path), SAMPLES)


def test_a_tag_after_the_samples_is_not_audio(tmp_path):
    path = written(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + b"ID3" + bytes(200))
    np.testing.assert_array_equal(read(path), SAMPLES)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.rf64"])
def test_a_truncated_file_gives_what_it_has_and_says_so(tmp_path, name):
    path, blocks = written(tmp_path / name), []
    np.testing.assert_array_equal(read(path), SAMPLES)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with open_clip(path) as clip, pytest.raises(CutShort, match=r"at 0\.8 s"):
        blocks.extend(clip.blocks(5000))
    heard = np.concatenate(blocks)
    assert len(heard) > 12_000
    np.testing.assert_array_equal(heard, SAMPLES[: len(heard)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "no file"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("not audio at all"), "not recognised"),
        (lambda path: written(path, SAMPLES[:0]), "no audio"),
        (lambda path: written(path, SAMPLES * 2**23, subtype="FLOAT"), "far over full scale"),
        (lambda path: written(path, rate=4000), "4000 Hz"),
        (lambda path: written(path, np.zeros((10, 65))), "65 channels"),
        (lambda path: written(path, SAMPLES[:, [0, 0, 0, 0]]), "one microphone"),
        (lambda path: written(path, SAMPLES[:, :1] * [1, 0.5, -0.7, 0] + [0, 0.1, 0, 0]), "one microphone"),
        (lambda path: written(path, SAMPLES * [0, 1, 0, 0]), "only on channel 1"),
    ],
)
def test_unusable_audio_is_refused_with_its_cause(tmp_path, make, message):
    make(tmp_path / "a.wav")
    with pytest.raises(ListenError, match=message):
        read(tmp_path / "a.wav")


def test_silence_shared_hum_and_one_dead_microphone_are_not_copies(tmp_path):
    hum = 0.9 * np.sin(2 * np.pi * 50 * np.arange(20_000) / 16_000)[:, None]
    for samples in (SAMPLES * 0, hum + SAMPLES / 1000, SAMPLES * [1, 1, 0, 1]):
        assert len(read(written(tmp_path / "a.wav", samples))) == 20_000


@pytest.mark.parametrize("level", [1, 0.01])
def test_copies_are_found_through_an_editors_dither(tmp_path, level):
    copies = np.pad(SAMPLES[:, [0, 0, 0, 0]] * level, [(9000, 9000), (0, 0)])
    dither = np.random.default_rng(1).triangular(-1, 0, 1, copies.shape) / 32768
    with pytest.raises(ListenError, match="one microphone"):
        read(written(tmp_path / "a.wav", copies + dither))


@pytest.mark.parametrize("level", [1e-4, 1e-7])
def test_microphones_under_the_level_of_dither_are_not_copies(tmp_path, level):
    assert len(read(written(tmp_path / "a.wav", SAMPLES[:18_002] * level, subtype="FLOAT"))) == 18_002


@pytest.mark.parametrize("dither", [0, 1])
@pytest.mark.parametrize(("order", "named"), [("0101", "2 is a copy of channel 0"), ("0011", "1 is a copy")])
def test_stereo_spread_over_four_channels_is_refused(tmp_path, order, named, dither):
    quiet_at_first = SAMPLES * np.repeat([1e-3, 1], [5000, 15_000])[:, None]
    noise = dither * np.random.default_rng(1).triangular(-1, 0, 1, SAMPLES.shape) / 32768
    with pytest.raises(ListenError, match=f"channel {named}"):
        read(written(tmp_path / "a.wav", quiet_at_first[:, list(map(int, order))] + noise))


@pytest.mark.parametrize("hiss", [0, 0.3])
def test_two_microphones_are_heard_and_one_alone_is_refused(tmp_path, hiss):
    scene = free_field(speech(1)[0], 30, lead_s=0)
    noise = hiss * np.random.default_rng(1).standard_normal(scene.shape) / 32768
    assert len(read(written(tmp_path / "a.wav", scene * [1, 1, 0, 0] + noise))) == len(scene)
    with pytest.raises(ListenError, match="only on channel 0,"):
        read(written(tmp_path / "a.wav", scene * [1, 0, 0, 0] + noise))


@pytest.mark.parametrize("azimuth_deg", range(0, 360, 45))
@pytest.mark.parametrize("array", ["ring16", "respeaker-hat"])
def test_a_noiseless_source_on_an_axis_is_no_copy(tmp_path, caplog, array, azimuth_deg):
    scene = free_field(speech(azimuth_deg // 45)[0], azimuth_deg, array, snr_db=400)
    assert len(read(written(tmp_path / "a.wav", scene), array)) == len(scene)
    assert not caplog.text


@pytest.mark.parametrize("azimuth_deg", [20, 110, 135, 250, 315])
@pytest.mark.parametrize("order", [[0, 1, 0, 1], [0, 0, 1, 1]])
def test_copies_of_a_talker_in_a_room_are_refused(tmp_path, order, azimuth_deg):
    scene = in_room([(speech(1)[0], azimuth_deg, 0.5)], load_array())
    with pytest.raises(ListenError, match="one microphone"):
        read(written(tmp_path / "a.wav", scene[:, order]))


def test_one_copy_among_enough_microphones_is_heard_and_named(tmp_path, caplog):
    scene = in_room([(speech(1)[0], 110, 0.5)], load_array())
    assert len(read(written(tmp_path / "a.wav", scene[:, [0, 1, 2, 1]]))) == len(scene)
    assert "channel 3 is a copy of channel 1" in caplog.text


def test_a_knock_on_one_microphone_does_not_make_the_others_dead(tmp_path):
    samples = SAMPLES * np.repeat([1e-3, 1e-2], 10_000)[:, None] * [1, 1, 1, 0]
    samples[:3000, 0] = SAMPLES[:3000, 0] * 3
    assert len(read(written(tmp_path / "a.wav", samples))) == 20_000


def test_copies_are_refused_without_waiting_for_the_end():
    endless = itertools.repeat(SAMPLES[:, [0, 1, 0, 1]])
    with pytest.raises(ListenError, match="one microphone"):
        sum(map(len, checking_microphones(endless, load_array(), 16_000, Path("a.wav"))))


@quick
@given(st.sampled_from(["a.wav", "a.flac"]), st.integers(0, 60), st.binary(max_size=4), st.integers(0, 900))
def test_any_damage_gives_audio_or_a_message(tmp_path, name, at, damage, keep):
    path = written(tmp_path / name, SAMPLES[:100])
    whole = path.read_bytes()
    path.write_bytes((whole[:at] + damage + whole[at + len(damage) :])[:keep])
    with contextlib.suppress(ListenError):
        assert read(path).ndim == 2


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def names(*paths):
    return [entry.name for entry in find_clips(paths)]


def test_names_follow_the_data_sets_table_from_any_folder(tmp_path, monkeypatch):
    touch(tmp_path, "data/clips/x/a.flac", "data/clips/x/b.flac")
    (tmp_path / "data/test.tsv").write_text("audio\n./clips/x/a.flac\nclips\\x\\b.flac\n")
    (tmp_path / "link").symlink_to("data/clips/x")
    monkeypatch.chdir(tmp_path / "data/clips/x")
    for given_paths in (["."], [tmp_path / "data"], ["../../test.tsv"], [tmp_path / "link"], ["a.flac", "."]):
        assert names(*given_paths) == ["./clips/x/a.flac", "clips\\x\\b.flac"]


def test_the_contests_layout_needs_no_table(tmp_path):
    touch(tmp_path, "audio/test/a.flac")
    assert names(tmp_path / "audio/test") == names(tmp_path / "audio/test/a.flac") == ["audio/test/a.flac"]


def test_stray_files_are_skipped_and_equal_names_kept_apart(tmp_path):
    touch(tmp_path, "one/a.WAV", "two/a.WAV", "one/._a.WAV", "one/notes.txt", "one/a.yaw.tsv", ".trash/a.wav")
    touch(tmp_path, "one/enhanced/a.WAV.001.wav")
    (tmp_path / "two/loop").symlink_to(tmp_path / "two")
    assert names(tmp_path) == names(tmp_path / "one", tmp_path / "two") == ["one/a.WAV", "two/a.WAV"]


@pytest.mark.parametrize(
    "spelling", ["audio\\é.wav", "C:\\Users\\me\\set\\audio\\é.wav", "audio/e\u0301.wav"]
)
def test_a_table_from_another_system_finds_its_files(tmp_path, spelling):
    touch(tmp_path, "audio/é.wav")
    (tmp_path / "test.tsv").write_text(f"audio\n{spelling}\n", encoding="utf-8")
    [entry] = find_clips([tmp_path / "test.tsv"])
    assert (entry.path.is_file(), entry.name) == (True, spelling)


def test_names_that_are_not_utf_8_stay_apart(tmp_path):
    touch(tmp_path, *map(os.fsdecode, (b"\xe8.wav", b"\xe9.wav")))
    assert names(tmp_path) == [r"\xe8.wav", r"\xe9.wav"]


def test_a_path_without_clips_is_an_error(tmp_path):
    with pytest.raises(ListenError, match="holds no clips"):
        find_clips([tmp_path])
    with pytest.raises(ListenError, match="no file or folder"):
        find_clips([tmp_path / "typo"])
