"""Whether cost grows faster than the work: one long file and many short ones, without a recogniser."""

from itertools import cycle, islice

import soundfile

from benchmarks.bench import PRODUCT, cost_of, show

SHORT_S = 2


def run(bench):
    array, out, rows = bench.array, bench.scratch / "scale.tsv", []
    # Read one at a time: a child's peak memory counts from this process's.
    paths, first = [label.path for label in bench.labels[:20]], soundfile.info(bench.labels[0].path)
    clip_s = first.duration
    inputs = {f"one file of {minutes} min": (1, round(60 * minutes / clip_s), -1) for minutes in (6, 60)}
    inputs |= {f"{count} clips of {SHORT_S} s": (count, 1, SHORT_S * array.rate) for count in (1, 200, 2000)}
    for name, (files, parts, frames) in inputs.items():
        folder, sounds = bench.scratch / name, cycle(paths)
        folder.mkdir()
        for number in range(files):
            with soundfile.SoundFile(folder / f"{number}.flac", "w", array.rate, first.channels) as file:
                for path in islice(sounds, parts):
                    file.write(soundfile.read(path, frames, dtype="int16")[0])
        options = ["--array", bench.array_file, "--asr", "none", "--jobs", "1", "--out", out]
        ours = cost_of([*PRODUCT, "replay", folder, *options])
        theirs = cost_of(bench.peer({path.name: [path] for path in folder.iterdir()}, "none", out))
        rows.append([name, ours.cpu_s, theirs.cpu_s, ours.peak_mb, theirs.peak_mb])
    show("replay --asr none", ["", "CPU s", "Usual stack", "Peak MB", "Usual stack"], rows)
