"""Turns a stream of interleaved PCM, raw or under WAV headers, into blocks of samples."""

import io
import re
import struct
from collections.abc import Iterator

import numpy as np
import soundfile

from robot_listen.arrays import MIN_RATE, Array
from robot_listen.capture.format_check import FormatCheck
from robot_listen.errors import ListenError
from robot_listen.service_settings import SampleFormat
from robot_listen.units import Floats

SUBTYPES: dict[SampleFormat, str] = {
    "s16le": "PCM_16",
    "s24le": "PCM_24",
    "s24_32le": "PCM_32",  # ALSA's S24_LE: the low three of four bytes
    "s32le": "PCM_32",
    "f32le": "FLOAT",
}
WAV_FORMATS: dict[str, SampleFormat] = {
    subtype: name for name, subtype in SUBTYPES.items() if name != "s24_32le"
}
SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4}
# Anywhere, since a writer that restarts sends another. Taken for samples, it would rotate the channels.
WAV_HEADER = re.compile(rb"RIFF....WAVE", re.DOTALL)
HEADER_START = re.compile(rb"R(I(F(F.{0,7})?)?)?\Z", re.DOTALL)
# FLAC, Ogg, RF64, Wave64, big-endian WAV, AIFF, CAF, AU, SPHERE, WavPack, Matroska, MP4 and tagged MP3.
OTHER_HEADERS = re.compile(
    rb"fLaC|OggS|RF64|riff|RIFX|FORM|caff|\.snd|NIST_1A|wvpk|\x1aE\xdf\xa3|....ftyp"
    rb"|ID3[\x02-\x04]|\xff[\xe0-\xff].{11,36}(Xing|Info)",
    re.DOTALL,
)
CHUNK = struct.Struct("<4sI")
FORMAT_CHUNK = struct.Struct("<20xHH")  # the block alignment and the bits of a sample
MAX_HEADER_BYTES = 2**20
FULL_SCALE = 2**23
ARECORD_LIMIT_BYTES = 2**31  # of a WAV stream


def left_justify(data: bytes, sample_format: SampleFormat) -> bytes:
    """Moves each sample to the high bytes of its slot, as `decode_pcm` and `FormatCheck` expect."""
    return (np.frombuffer(data, "<u4") << 8).tobytes() if sample_format == "s24_32le" else data


def decode_pcm(data: bytes, sample_format: SampleFormat, channels: int) -> Floats:
    """(samples, channels) of left-justified, interleaved `data`."""
    layout = MIN_RATE, channels, SUBTYPES[sample_format], "LITTLE", "RAW"  # the rate has no effect
    with soundfile.SoundFile(io.BytesIO(data), "r", *layout) as file:
        samples: Floats = file.read(dtype="float32", always_2d=True)
    return samples


class PcmDecoder:
    """For one writer's stream."""

    def __init__(self, array: Array, sample_format: SampleFormat) -> None:
        self._rate, self._channels = array.rate, array.channel_count
        self._stated_format = self._format = sample_format
        self._check = FormatCheck(array.rate, array.microphone_channels)
        self._wav_bytes: int | None = None  # decoded since the last WAV header
        self._bytes, self._has_begun = b"", False

    @property
    def frame_bytes(self) -> int:
        return SAMPLE_BYTES[SUBTYPES[self._format]] * self._channels

    @property
    def problem(self) -> str | None:
        return self._check.problem

    @property
    def is_at_arecord_limit(self) -> bool:
        return self._wav_bytes is not None and abs(self._wav_bytes / ARECORD_LIMIT_BYTES - 1) < 0.001

    def discard_partial_frame(self) -> None:
        self._bytes = b""

    def blocks(self, more: bytes) -> Iterator[Floats | None]:
        """(samples, channels) for the frames that `more` completes, and None where the stream starts anew.

        Empty `more` is the end, where a partial frame is left over.
        """
        self._bytes += more
        if not self._has_begun and OTHER_HEADERS.match(self._bytes):
            raise ListenError(
                "The input is neither raw PCM nor WAV. Convert it, or give the file to `replay`."
            )
        while header := WAV_HEADER.search(self._bytes):
            yield from self._decode(header.start())
            self._bytes = header.string[header.start() :]
            if not self._read_header():
                return
            if self._has_begun:
                yield None
        undecided = HEADER_START.search(self._bytes, max(0, len(self._bytes) - 11)) if more else None
        yield from self._decode(undecided.start() if undecided else len(self._bytes))
        if not more:
            self._check.flush(self._format)

    def _decode(self, stop: int) -> Iterator[Floats]:
        stop -= stop % self.frame_bytes
        if stop:
            data, self._bytes, self._has_begun = self._bytes[:stop], self._bytes[stop:], True
            if self._wav_bytes is not None:
                self._wav_bytes += stop
            data = left_justify(data, self._format)
            frames = np.frombuffer(data, np.uint8).reshape(stop // self.frame_bytes, self._channels, -1)
            self._check.add(frames, self._format)
            samples = decode_pcm(data, self._format, self._channels)
            samples = np.nan_to_num(samples, copy=False).clip(-1, 1 - 1 / FULL_SCALE)
            # 24 bits, as from a card, so that a recording holds exactly what was heard.
            yield np.floor(samples * np.float32(FULL_SCALE)) / np.float32(FULL_SCALE)

    def _read_header(self) -> bool:
        """False until all of it has come. Its lengths are ignored: a writer to a pipe cannot know them."""
        offset, name, format_offset = len(b"RIFF....WAVE"), b"", 0
        while name != b"data":
            if offset > MAX_HEADER_BYTES:
                raise ListenError("The input's WAV header is over 1 MB. Send raw PCM.")
            if offset + CHUNK.size > len(self._bytes):
                return False
            name, size = CHUNK.unpack_from(self._bytes, offset)
            format_offset = offset if name == b"fmt " else format_offset
            offset += CHUNK.size + (0 if name == b"data" else size + size % 2)
        try:
            found = soundfile.info(io.BytesIO(self._bytes[:offset]))
        except soundfile.SoundFileError as error:
            raise ListenError("The input's WAV header is broken. Send raw PCM.") from error
        if (found.channels, found.samplerate) != (self._channels, self._rate):
            raise ListenError(
                f"The input has {found.channels} channel{'s' * (found.channels != 1)} at {found.samplerate} "
                f"Hz, and the array {self._channels} at {self._rate} Hz. Correct the writer or --array."
            )
        if found.subtype not in SAMPLE_BYTES:
            raise ListenError(f"The input is {found.subtype_info}. Send one of {', '.join(SUBTYPES)}.")
        self._check.flush(self._format)
        self._format = WAV_FORMATS[found.subtype]
        # For S24_LE, arecord declares 24 bits in 4-byte slots, or from version 1.2.14 simply 32 bits.
        block_bytes, sample_bits = FORMAT_CHUNK.unpack_from(self._bytes, format_offset)
        is_24_bit = sample_bits == 24 or self._stated_format == "s24_32le"
        if is_24_bit and block_bytes == 4 * self._channels and self._format != "f32le":
            self._format = "s24_32le"
        self._bytes, self._wav_bytes = self._bytes[offset:], 0
        return True
