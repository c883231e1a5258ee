"""What moves win: on snapshots beside two general solvers, and over a cluster's life.

usage: moves.py small SEED...    20 moves on every tenth node, in 1 s
       moves.py large SEED...    200 moves on all nodes, in 5 s
       moves.py tenfold SEED...  2,000 moves on ten copies of that, in 50 s
       moves.py copies SEED...   200 moves on ten copies of the small one, in 5 s
       moves.py lives [FLAG...]  replays in which every job is movable

With RIVALS=1, `small` and `large` also run CP-SAT and Rebalancer (pip install ortools rebalancer, on Python 3.12 or
later). POD_LISTS picks workloads, as `default,gpuspec33`.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import instances
import lives
from snapshots import Snapshot, snapshot

# Each size's moves, its time limit, and that of the rivals.
SIZES = {"small": (20, 1, 60), "large": (200, 5, 120), "tenfold": (2000, 50, 0), "copies": (200, 5, 0)}
JUDGE_SEEDS, JUDGE_DAYS = range(11, 17), 3


def started_gpus(folder: Path, moment: Snapshot, *flags: str) -> tuple[float, float]:
    """The GPUs that a checked answer starts, and the seconds that it took."""
    binary, answer = os.environ.get("SWARMFIT_BINARY", "target/release/swarmfit"), folder / "answer.json"
    files = [f"--nodes={folder / 'nodes.csv'}", f"--jobs={folder / 'jobs.csv'}"]
    began = time.perf_counter()
    subprocess.run([binary, "solve", *files, f"--out={answer}", *flags], check=True, stdout=subprocess.DEVNULL)
    elapsed_s, rules = time.perf_counter() - began, [flag for flag in flags if "time-limit" not in flag]
    subprocess.run([binary, "check", *files, f"--placements={answer}", *rules], check=True, stdout=subprocess.DEVNULL)
    jobs, placements = moment.running + moment.waiting, json.loads(answer.read_text())["placements"]
    return sum(jobs[int(row["job"][1:])].shape.gpu_milli for row in placements) / instances.WHOLE_MILLI, elapsed_s


def on_snapshots(folder: Path, size: str, seeds: list[int]) -> None:
    moves, limit_s, rivals_s = SIZES[size]
    print("| workload | seed | with no move | with moves | s | CP-SAT | Rebalancer |\n|---|---|---|---|---|---|---|")
    for pod_list in os.environ.get("POD_LISTS", "default,gpushare100,gpuspec33,multigpu50").split(","):
        for seed in seeds:
            moment = snapshot(pod_list, seed, lives.machines() if size in ("small", "copies") else instances.cluster())
            moment = moment.times(10 if size in ("tenfold", "copies") else 1)
            moment.write(folder)
            flags = ["--defragment", f"--max-moves={moves}", f"--time-limit={limit_s}"]
            cells = [started_gpus(folder, moment)[0], *started_gpus(folder, moment, *flags)]
            if os.environ.get("RIVALS") and rivals_s:
                from move_rivals import cp_sat, rebalancer

                cells += [rival(moment, moves, rivals_s) / instances.WHOLE_MILLI for rival in (cp_sat, rebalancer)]
            print(f"| {pod_list} | {seed} | {' | '.join(f'{cell:,.2f}' for cell in cells)} |", flush=True)


def replay(life: lives.Life, seed: int, flags: list[str]) -> tuple[float, int]:
    """The mean wait weighted by GPUs, and the moves."""
    header, *rows = life.trace(seed, JUDGE_DAYS).read_text(encoding="utf-8").splitlines()
    trace, out = life.folder / f"movable-{seed}.csv", life.folder / f"out-{seed}.csv"
    lines = [f"name,{header},movable", *(f"{number},{row},true" for number, row in enumerate(rows))]
    trace.write_text("\n".join(lines) + "\n", encoding="utf-8")
    moves = life.run("simulate", f"--jobs={trace}", f"--out={out}", "--backend=cpu", *flags)["runs"][0]["moves"]
    waits_s = dict[int, float]()
    with open(out, newline="", encoding="utf-8") as file:
        for row in (row for row in csv.DictReader(file) if row["start_s"]):
            waits_s.setdefault(int(row["job"]), float(row["start_s"]) - float(row["submit_s"]))
    gpus = [float(rows[job].split(",")[2]) for job in waits_s]
    return statistics.fmean(waits_s.values(), gpus), moves


def on_lives(folder: Path, flags: list[str]) -> None:
    seeds, means = JUDGE_SEEDS[: int(os.environ.get("SEEDS", len(JUDGE_SEEDS)))], list[tuple[float, float]]()
    for life in lives.lives(folder):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            runs = [run.result() for run in [pool.submit(replay, life, seed, flags) for seed in seeds]]
        means.append((statistics.mean(run[0] for run in runs), statistics.mean(run[1] for run in runs)))
    cells = " | ".join(f"{wait_s:,.0f} ({moves:,.0f})" for wait_s, moves in means)
    wait_s, moves = statistics.geometric_mean(mean[0] for mean in means), sum(mean[1] for mean in means)
    print(f"| `{' '.join(flags)}` | {cells} | {wait_s:,.0f} ({moves:,.0f}) |")


def main(what: str = "", *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if what in SIZES and arguments:
            on_snapshots(Path(folder), what, [int(seed) for seed in arguments])
        elif what == "lives":
            on_lives(Path(folder), list(arguments))
        else:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
