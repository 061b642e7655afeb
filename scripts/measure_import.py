"""Time and peak memory of importing small images: python scripts/measure_import.py 10000 100000"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmark.datasets.importing.dataset import Source, collect

SIDE = 32


def write(folder: Path, count: int) -> None:
    (folder / "photos").mkdir()
    rng = np.random.default_rng(0)
    for number in range(count):
        pixels = rng.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"photos/{number}.png", compress_level=0)
    rows = "".join(f"{number}.png,class {number % 10}\n" for number in range(count))
    (folder / "labels.csv").write_text(f"file,label\n{rows}")


def measure(folder: Path) -> tuple[float, float]:
    """CPU seconds, and the megabytes that it adds to the process's peak."""
    before_kb, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    collect(Source(folder / "photos", folder / "labels.csv", SIDE), folder / "cache")
    added_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kb
    return time.process_time() - started, added_kb / 1000


if __name__ == "__main__":
    for images in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch), images)
            for when in ("first", "cached"):
                with ProcessPoolExecutor(1) as fresh:
                    seconds, megabytes = fresh.submit(measure, Path(scratch)).result()
                print(f"{images:,} images, {when}: {seconds:.1f} CPU s, {megabytes:.0f} MB")
