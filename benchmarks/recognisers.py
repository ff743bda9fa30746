"""Times what `--asr URL` and `--asr module:Class` add. The server and the class both answer at once."""

import http.client
import io
import statistics
import time
import timeit
from functools import partial

import numpy as np
import soundfile
import urllib3

from benchmarks.bench import show
from robot_listen import load_recogniser
from robot_listen.recognition.protocol import Request, Transcript
from robot_listen.units import RATE
from tests.support.transcription_server import Handler, transcription_server


class Instant:
    def transcribe(self, samples):
        return Transcript("words")


class Unread(Handler):
    """The tests' handler takes far longer to parse a form than the client does to send it."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.answer(self)


def post(connection, samples):
    wav = io.BytesIO()
    soundfile.write(wav, samples, RATE, "PCM_16", format="WAV")
    body, kind = urllib3.encode_multipart_formdata({"model": "any", "file": ("a.wav", wav.getvalue())})
    connection.request("POST", "/v1/audio/transcriptions", body, {"Content-Type": kind})
    connection.getresponse().read()


def median_ms(call):
    return 1000 * statistics.median(timeit.repeat(call, timer=time.thread_time, number=1, repeat=200))


def main():
    with transcription_server() as server:
        server.RequestHandlerClass, rows = Unread, []
        connection = http.client.HTTPConnection(*server.server_address)
        remote, own = load_recogniser(server.url), load_recogniser("benchmarks.recognisers:Instant")
        for seconds in (1, 27):
            samples = np.random.default_rng(0).uniform(-0.5, 0.5, seconds * RATE).astype(np.float32)
            calls = [
                partial(remote.transcribe_request, Request(samples)),
                partial(post, connection, samples),
                partial(own.transcribe_request, Request(samples)),
                partial(own.transcribe, samples),
            ]
            rows.append([f"{seconds} s", *map(median_ms, calls)])
    show(
        "The client's median CPU ms for one utterance",
        ["", "URL", "A bare POST", "module:Class", "A direct call"],
        rows,
    )


if __name__ == "__main__":
    main()
