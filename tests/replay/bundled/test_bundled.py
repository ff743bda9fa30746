import soundfile

from replay.bundled import FOLDER
from tests.support.scenes import TEXTS


def test_the_audio_stays_under_two_megabytes():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*.flac")) < 2_000_000


def test_the_tables_name_every_file():
    assert set(TEXTS) == {path.stem for path in (FOLDER / "speech").glob("*.flac")}
    sample = FOLDER / "sample"
    clips = sorted(path.relative_to(sample).as_posix() for path in sample.rglob("*.flac"))
    for table in ("test.tsv", "val.tsv"):
        rows = (sample / table).read_text(encoding="utf-8").splitlines()
        assert [row.split("\t")[0] for row in rows] == ["audio", *clips]


def test_speech_is_mono_and_scenes_have_four_channels():
    for path in FOLDER.rglob("*.flac"):
        info = soundfile.info(path)
        assert (info.samplerate, info.channels) == (16_000, 1 if path.parent.name == "speech" else 4)
