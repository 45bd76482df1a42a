"""The peak memory of `tadbench detect`, with its decoder, on generated videos of six minutes and of an hour.

python benchmarks/memory.py RUN
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from inputs import make_video, repeat_video

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        two_minutes = make_video(Path(scratch, "generated.mp4"))
        for minutes in (6, 60):
            video, peak = repeat_video(two_minutes, Path(scratch, "long.mp4"), minutes // 2), 0
            command = ["-P", "-m", "tadbench.harness", "detect", sys.argv[1], video, "--out", Path(scratch, "a.json")]
            process = psutil.Popen([sys.executable, *command], stdout=subprocess.DEVNULL)
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, sum(own.memory_info().rss for own in (process, *process.children())))
                time.sleep(0.05)
            print(f"{minutes} minutes: {peak / 2**20:,.0f} MB, exit status {process.returncode}", flush=True)
