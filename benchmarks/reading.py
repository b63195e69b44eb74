"""Time and peak memory of read_table on a clean 1 GB CSV, beside polars.read_csv."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import rareboost as rb

ROWS = 250_000  # written again and again until the file is large enough
READERS = {"polars.read_csv": "pl.read_csv", "rb.read_table": "rb.read_table"}
# Each read has a process to itself, so that its peak memory is its own.
SCRIPT = """
import resource, sys, time
import polars as pl, rareboost as rb
read = {reader}
start = time.perf_counter()
frame = read(sys.argv[1])
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(frame.height, seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))
"""


def tables(rows: int) -> dict[str, pl.DataFrame]:
    rng = np.random.default_rng(0)
    numbers = pl.DataFrame({f"x{j}": rng.normal(size=rows).round(5) for j in range(20)})
    labels = {f"c{j}": rng.choice(["north", "south", "east", "west"], rows) for j in range(4)}
    return {
        "20 numbers, 4 categories": numbers.hstack(pl.DataFrame(labels)),
        "payments: a date, 3 numbers, 4 categories": pl.DataFrame(rb.datasets.make_payments(rows)),
    }


def write(frame: pl.DataFrame, path: Path, size: float) -> None:
    header, _, rows = frame.write_csv().encode().partition(b"\n")
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < size:
            file.write(rows)


def measure(reader: str, path: Path) -> list[float]:
    command = [sys.executable, "-c", SCRIPT.format(reader=reader), str(path)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [float(figure) for figure in output.split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a 5 MB file, read once")
    quick = parser.parse_args().quick
    size, repeats = (5e6, 1) if quick else (1e9, 2)
    print(f"A clean CSV of {size / 1e6:,.0f} MB, best of {repeats}. Polars leaves dates as text.\n")
    print("| Columns | Figure | polars.read_csv | rb.read_table | rareboost / Polars |")
    print("| - | - | - | - | - |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "clean.csv"
        for name, frame in tables(ROWS // 25 if quick else ROWS).items():
            write(frame, path, size)
            runs = [[measure(r, path) for r in READERS.values()] for _ in range(repeats)]
            peer, own = np.min(runs, axis=0)
            assert peer[0] == own[0], "the readers disagree on the number of rows"
            for i, figure in ((1, "seconds"), (2, "peak MB")):
                cells = f"{peer[i]:,.1f} | {own[i]:,.1f} | {own[i] / peer[i]:.2f}"
                print(f"| {name} | {figure} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
