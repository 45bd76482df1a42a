"""`data check` and a short run on real labels, with small generated videos of the real names and lengths.

python benchmarks/full_size.py REFERENCE_DATA EMPTY_FOLDER [thumos14] [mpii-cooking] [activitynet]

It shows that a run gets through a data set of full size, and in what time and memory. Its scores mean nothing.
"""

import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain, cycle, islice
from pathlib import Path

import av

from tadbench.datasets.files import write, write_json
from tadbench.datasets.synthetic.marker import MARKER
from tadbench.datasets.synthetic.sample import Marker
from tadbench.datasets.synthetic.scene import render, write_video
from tadbench.datasets.synthetic.script import Action, Script
from tadbench.harness import read_truth

SETTINGS = ["frames.size=16", "classifier.size=16", "classifier.steps=20", "detector.steps=20", "detector.views=1"]
SETTINGS += ["detector.stages=0", "methods=[]", "curves.thresholds=[]", "curves.sweep=[]"]
Lengths = dict[str, tuple[int, float]]


def thumos14(reference: Path, folder: Path) -> Lengths:
    """All 413 videos."""
    for subset in ("annotation_val", "annotation_test"):
        (folder / subset).symlink_to(reference / "thumos14" / subset)
    with (reference / "thumos14/meta/turn_fps_frames.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    with (reference / "thumos14/meta/afsd_val_video_info.csv").open() as stream:
        rows += [row | {"frames": row["count"]} for row in csv.DictReader(stream)]
    return {f"{row['video']}.mp4": (int(float(row["frames"])), float(row["fps"])) for row in rows}


def mpii_cooking(reference: Path, folder: Path) -> Lengths:
    """All 44 videos, each as long as its last labelled frame."""
    labels = shutil.copy(reference / "mpii_cooking/detectionGroundtruth-1-0.csv", folder)
    rows = sorted(csv.reader(Path(labels).read_text().splitlines()), key=lambda row: int(row[3]))
    return {f"{row[1]}.avi": (int(row[3]), 29.4) for row in rows}


def activitynet(reference: Path, folder: Path) -> Lengths:
    """Every twentieth labelled video of release 1.2."""
    labels = json.loads(
        gzip.decompress((reference / "activitynet/activity_net.v1-2.min-missing-removed.json.gz").read_bytes())
    )
    labels["database"] = dict([item for item in labels["database"].items() if item[1]["annotations"]][::20])
    write(folder / "activity_net.v1-2.min.json", json.dumps(labels))
    return {f"v_{video}.mp4": (round(30 * seconds), 30) for video, seconds in read_truth(folder).durations.items()}


def write_videos(folder: Path, lengths: Lengths) -> None:
    """Repeat one encoded clip up to each length, after an opening of the video's own, so that no two are the same."""
    clip = folder / "clip.mp4"
    write_video(clip, Script(1000, [Action(100, 200, ("Kick",)), Action(500, 700, ("Wave",))], 0), 30, 32, 32)
    with av.open(str(clip)) as source:
        packets = encoded(folder / "plain.mp4", source.decode(video=0))
    for seed, (name, (frames, fps)) in enumerate(lengths.items(), 1):
        images = (av.VideoFrame.from_ndarray(image.copy()) for image in render(Script(2, [], seed), 32, 32))
        opening, tick = encoded(folder / "opening.mp4", images), 1 / Fraction(fps).limit_denominator(1001)
        with av.open(str(folder / "plain.mp4")) as source, av.open(str(folder / name), "w", "mp4") as out:
            stream = out.add_stream_from_template(source.streams.video[0])
            stream.time_base = tick
            for number, (content, is_key) in enumerate(islice(chain(opening, cycle(packets)), frames)):
                packet = av.Packet(content)
                packet.stream, packet.time_base, packet.is_keyframe = stream, tick, is_key
                packet.pts, packet.dts, packet.duration = number, number, 1
                out.mux(packet)


def encoded(path: Path, frames: Iterable[av.VideoFrame]) -> list[tuple[bytes, bool]]:
    """Each packet, and whether it is a key frame. With no B-frames they are in display order, and may end anywhere."""
    with av.open(str(path), "w") as plain:
        encoder = plain.add_stream("libx264", 30, {"bf": "0"}, width=32, height=32)
        plain.mux([packet for frame in (*frames, None) for packet in encoder.encode(frame)])
    with av.open(str(path)) as source:
        return [(bytes(packet), packet.is_keyframe) for packet in source.demux(video=0) if packet.size]


def timed(*arguments: object) -> None:
    """Run a command, and print its time and the peak memory of its largest process."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-P", "-m", "tadbench.harness", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    seconds, status = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    print(f"==> {arguments[:3]}: status {status}, {seconds:.0f} s, {usage.ru_maxrss / 1024:,.0f} MB", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    layouts = {"thumos14": thumos14, "mpii-cooking": mpii_cooking, "activitynet": activitynet}
    for dataset in sys.argv[3:] or layouts:
        data = Path(sys.argv[2], dataset)
        write_json(data / MARKER, Marker(dataset))
        write_videos(data, layouts[dataset](Path(sys.argv[1]).resolve(), data))
        timed("data", "check", dataset, "--data", data)
        options = [word for setting in SETTINGS for word in ("--set", setting)]
        timed("reproduce", dataset, "--data", data, "--recipe", "fast", *options, "--out", f"{data}-run")
