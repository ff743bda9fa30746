"""A pipe's bytes are decoded correctly or refused."""

import io
import os
import subprocess

import numpy as np
import pytest
import soundfile

from robot_listen import ListenError, load_array
from robot_listen.capture import pcm
from robot_listen.capture.pipe import PipeInput
from tests.support.running import need, until
from tests.support.scenes import free_field, speech

RING = load_array("ring16")
SCENE = free_field(speech(0)[0], 70, lead_s=0.6)
SCENE_24_BIT = (SCENE * 2**23).astype("<i4")


def decode_bytes(data, sample_format="s16le", decoder=None):
    decoder = decoder or pcm.PcmDecoder(RING, sample_format)
    reads = [data[start : start + 4000] for start in range(0, len(data), 4000)]
    return np.concatenate([block for chunk in (*reads, b"") for block in decoder.blocks(chunk)])


def encode_file(samples, container, subtype=None, endian=None):
    file = io.BytesIO()
    soundfile.write(file, samples, RING.rate, subtype, endian, container)
    return file.getvalue()


@pytest.mark.parametrize("peak", [0.02, 0.9])
@pytest.mark.parametrize("sample_format", ["s16le", "s24le", "s32le", "f32le"])
def test_big_endian_samples_are_refused(sample_format, peak):
    data = encode_file(SCENE * peak / SCENE.max(), "RAW", pcm.SUBTYPES[sample_format], "BIG")
    with pytest.raises(ListenError, match=f"not {sample_format} audio"):
        decode_bytes(data, sample_format)


@pytest.mark.parametrize(
    ("make_data", "sample_format", "cause"),
    [
        (lambda: encode_file(SCENE[:, :2], "MP3"), "s16le", "neither raw PCM nor WAV"),
        (lambda: b"ID3\4" + bytes(100), "s16le", "neither raw PCM nor WAV"),
        (lambda: encode_file(SCENE[:, :2], "MP3")[1000:], "s16le", "compressed"),
        (lambda: encode_file(SCENE, "WAV", endian="BIG"), "s16le", "neither raw PCM nor WAV"),
        (lambda: (SCENE * 2**15).tobytes(), "f32le", "outside -1 to 1"),
        (lambda: encode_file(SCENE * 2**15, "WAV", "FLOAT"), "s16le", "outside -1 to 1"),
        (lambda: (SCENE_24_BIT & 0xFFFFFF).tobytes(), "s32le", "--format s24_32le"),
    ],
)
def test_other_encodings_are_refused(make_data, sample_format, cause):
    with pytest.raises(ListenError, match=cause):
        decode_bytes(make_data(), sample_format)


@pytest.mark.parametrize("gain", [0, 1e-3, 1, 100])
@pytest.mark.parametrize("offset", [0, 0.002])
@pytest.mark.parametrize("sample_format", ["s16le", "s24le", "s32le", "f32le"])
def test_silent_quiet_clipped_and_offset_audio_is_accepted(sample_format, gain, offset):
    samples = np.clip(SCENE * gain + offset, -0.999, 0.999)
    decoder = pcm.PcmDecoder(RING, sample_format)
    decoded = decode_bytes(encode_file(samples, "RAW", pcm.SUBTYPES[sample_format]), decoder=decoder)
    assert (np.abs(decoded - samples).max() < 1e-4, decoder.problem) == (True, None)


def test_noise_in_a_running_stream_is_a_problem_while_it_lasts():
    decoder, audio = pcm.PcmDecoder(RING, "s16le"), encode_file(SCENE, "RAW", "PCM_16")
    decode_bytes(audio + np.random.default_rng(0).bytes(2**17), decoder=decoder)
    assert "full-scale noise" in decoder.problem
    decode_bytes(audio, decoder=decoder)
    assert decoder.problem is None


@pytest.mark.parametrize("mask", [-1, 0xFFFFFF], ids=["sign-extended", "zero-padded"])
@pytest.mark.parametrize(("file_type", "sample_format"), [("wav", "s16le"), ("raw", "s24_32le")])
def test_s24_le_from_arecord(tmp_path, mask, file_type, sample_format):
    need("arecord")
    (tmp_path / "input").write_bytes((SCENE_24_BIT & mask).tobytes())
    device = f'type file slave.pcm {{ type null }} file "/dev/null" infile "{tmp_path}/input"'
    (tmp_path / "alsa.conf").write_text(f"pcm.array {{ {device} }}")
    command = f"arecord -q -D array -c 4 -r 16000 -f S24_LE -d 2 -t {file_type}".split()
    data = subprocess.check_output(command, env=os.environ | {"ALSA_CONFIG_PATH": f"{tmp_path}/alsa.conf"})
    assert np.array_equal(decode_bytes(data, sample_format) * 2**23, SCENE_24_BIT[:32000])


def test_the_stated_format_corrects_a_header_that_declares_32_bits():
    data = encode_file(SCENE_24_BIT & 0xFFFFFF, "WAV", "PCM_32")
    assert np.array_equal(decode_bytes(data, "s24_32le") * 2**23, SCENE_24_BIT)


def test_a_wav_stream_that_stops_at_the_limit_of_arecord_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(pcm, "ARECORD_LIMIT_BYTES", 2 * SCENE.size)
    (tmp_path / "input").write_bytes(encode_file(SCENE, "WAV"))
    source = PipeInput(str(tmp_path / "input"), "s16le", RING, lambda: None)
    with pytest.raises(ListenError, match="-t raw"):
        until(lambda: source.read() is None and source.ended)
