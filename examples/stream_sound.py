"""Streams each talker's cleaned audio into a file of its own, while they speak. Run it from a clone.

For a speech-to-speech model, send the pieces there. With a running `robot-listen live --sound`, the same
events come from `subscribe(types=["speech_start", "sound", "speech_end"])`.
"""

import soundfile

from replay.bundled import FOLDER
from robot_listen import Listener, Settings

listener = Listener("ring16", settings=Settings(sound=True))
files = {}


def handle(events):
    for event in events:
        if event.type == "speech_start":
            files[event.utterance] = soundfile.SoundFile(f"utterance-{event.utterance}.wav", "w", 16000, 1)
        elif event.type == "sound":
            files[event.utterance].buffer_write(event.pcm, "int16")
        elif event.type == "speech_end":
            with files.pop(event.utterance) as file:
                print(f"{file.name}: {file.frames / 16000:.1f} s from {event.azimuth_deg:.0f} degrees")


for block in soundfile.blocks(FOLDER / "demo.flac", blocksize=160):
    handle(listener.feed(block))
handle(listener.finish())
