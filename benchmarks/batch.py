"""`replay` beside the usual stack: accuracy, time and memory of whole processes."""

from benchmarks.bench import PRODUCT, cost_of, show
from replay.scoring.metric import score_clips, summarise


def run(bench):
    out, clips = bench.scratch / "rows.tsv", {label.name: [label.path] for label in bench.labels}
    replay = [
        *PRODUCT,
        "replay",
        *(label.path for label in bench.labels),
        "--array",
        bench.array_file,
        "--out",
        out,
    ]

    def measure(command):
        out.unlink(missing_ok=True)  # `replay` would not replace the usual stack's rows
        cost, figures = cost_of(command), summarise(score_clips(bench.labels, out))
        return [
            figures["mae_deg"],
            100 * figures["wer"],
            cost.cpu_s,
            cost.wall_s,
            cost.peak_mb,
        ], out.read_bytes()

    def beside(name, ours, theirs):
        return [
            name,
            *(f"{a:.1f} ({a / b:.2f})" if b else f"{a:.1f}" for a, b in zip(ours, theirs, strict=True)),
        ]

    rows = []
    for asr in dict.fromkeys(["none", bench.asr]):
        peer = measure(bench.peer(clips, asr, out))[0]
        one, solution = measure([*replay, "--asr", asr, "--jobs", "1"])
        rows += [[f"usual stack, {asr}", *peer], beside(f"robot-listen, {asr}", one, peer)]
    fast = measure([*replay, "--asr", asr, "--jobs", "1", "--config", "fast"])[0]
    two, parallel = measure([*replay, "--asr", asr, "--jobs", "2"])
    rows += [beside("--config fast", fast, peer), beside("--jobs 2", two, peer)]
    columns = ["", "Mean error, deg", "WER, %", "CPU s", "Wall s", "Peak MB"]
    show(f"{len(clips)} clips; in brackets, the share of the usual stack's figure", columns, rows)
    print(f"--jobs 2 is {one[3] / two[3]:.2f} times as fast as one job; same output: {parallel == solution}")
