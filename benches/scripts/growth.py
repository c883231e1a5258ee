"""How the scheduler's cost grows with its input, and how it keeps a time limit, beside another build.

usage: growth.py [OTHER_BINARY] [tenfold] [philly] [limit]

It needs GNU time. A run that takes more than TIMEOUT_S is given up.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import instances

TIMEOUT_S = int(os.environ.get("TIMEOUT_S", "300"))
NODES_PER_RACK = 10
Row = dict[str, object]


@dataclass(frozen=True)
class Cost:
    elapsed_s: float
    peak_mib: float


def write(path: Path, rows: Iterable[Row]) -> None:
    listed = list(rows)
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({name: None for row in listed for name in row}))
        writer.writeheader()
        writer.writerows(listed)


def write_racks(folder: Path, count: int) -> None:
    node: Row = {"cpu": 96, "memory_mib": 786_432, "gpus": 8, "model": "A100"}
    write(
        folder / "nodes.csv",
        ({"name": f"n{n}", **node, "labels": f"rack=r{n // NODES_PER_RACK}"} for n in range(count)),
    )


def whole(name: str, gpus: int) -> Row:
    return {"name": name, "cpu": 8 * gpus, "memory_mib": 65_536 * gpus, "gpus": gpus}


def long_queue(folder: Path, size: int) -> list[str]:
    """Jobs come twice as fast as 40 nodes serve them."""
    write_racks(folder, 40)
    draws = random.Random(1)
    sizes = draws.choices([1, 2, 4, 8], [6, 2, 1, 1], k=4000 * size)
    jobs = (
        whole(f"j{n}", gpus) | {"submit": 12 * n, "duration": draws.randint(60, 7000)} for n, gpus in enumerate(sizes)
    )
    write(folder / "jobs.csv", jobs)
    return ["simulate", "--backend=cpu"]


def long_queue_by_arrival(folder: Path, size: int) -> list[str]:
    return [*long_queue(folder, size), "--policy=fifo-skip"]


def advice(folder: Path, size: int) -> list[str]:
    """Every node is partly used, and large jobs and rack-bound gangs wait."""
    nodes, draws = 1000 * size, random.Random(1)
    write_racks(folder, nodes)
    jobs = [
        whole(f"r{n}-{gpu}", 1)
        | {"node": f"n{n}", "gpu_indices": gpu, "movable": "true", "start": 0, "duration": draws.randint(60, 90_000)}
        for n in range(nodes)
        for gpu in range(draws.randint(3, 7))
    ]
    for n in range(nodes // 2):
        gang: Row = {"workers": 2, "require_same": "rack"} if n % 4 == 0 else {}
        jobs.append(
            whole(f"w{n}", draws.choice([6, 8])) | gang | {"priority": n % 3, "duration": draws.randint(60, 90_000)}
        )
    write(folder / "jobs.csv", jobs)
    return ["advise"]


def evictions(folder: Path, size: int) -> list[str]:
    """Rack-bound gangs on full nodes: 1,000 on 3,000 at the larger size."""
    nodes = 300 * size
    write_racks(folder, nodes)
    jobs = [whole(f"r{n}-{gpu}", 1) | {"node": f"n{n}", "gpu_indices": gpu} for n in range(nodes) for gpu in range(8)]
    jobs += [
        whole(f"g{n}", 8) | {"workers": 2, "require_same": "rack", "priority": 1 + n % 3} for n in range(nodes // 3)
    ]
    write(folder / "jobs.csv", jobs)
    return ["solve", "--preempt", "--backend=cpu", "--steps=0", f"--out={folder / 'answer.csv'}"]


def terms(folder: Path, size: int) -> list[str]:
    """openb's queue, with priorities, teams and run times."""
    machines, draws = instances.cluster() * size, random.Random(1)
    instances.write(folder, machines, [])
    jobs: Iterable[Row] = (
        {
            "name": f"j{n}",
            "cpu": f"{job.cpu_milli}m",
            "memory_mib": job.memory_mib,
            "gpus": job.gpu_milli / instances.WHOLE_MILLI,
        }
        | {"priority": draws.randrange(3), "team": f"t{draws.randrange(8)}", "duration": draws.randint(60, 90_000)}
        for n, job in enumerate(instances.queue("default", 1, machines))
    )
    write(folder / "jobs.csv", jobs)
    return ["solve", "--backend=cpu", "--steps=0", f"--out={folder / 'answer.csv'}"]


WORKLOADS: dict[str, Callable[[Path, int], list[str]]] = {
    "a replay with a long queue": long_queue,
    "the same under `fifo-skip`": long_queue_by_arrival,
    "`advise`": advice,
    "gangs with evictions": evictions,
    "`solve` with terms": terms,
}


def measure(binary: str, folder: Path, words: list[str], jobs: Path | None = None) -> Cost | None:
    """The quickest of up to three runs that take a second in all."""
    files, peak = [f"--nodes={folder / 'nodes.csv'}", f"--jobs={jobs or folder / 'jobs.csv'}"], folder / "peak"
    command = ["time", "-f", "%M", "-o", str(peak), "timeout", str(TIMEOUT_S), binary, *words, *files]
    times_s = list[float]()
    while len(times_s) < 3 and sum(times_s) < 1:
        began = time.perf_counter()
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        if done.returncode == 124:
            return None
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        times_s.append(time.perf_counter() - began)
    return Cost(min(times_s), int(peak.read_text()) / 1024)


def seconds(cost: Cost | None) -> str:
    return f"{cost.elapsed_s:.2f} s" if cost else f"over {TIMEOUT_S} s"


def tenfold(folder: Path, binaries: list[str]) -> None:
    print("| work | build | once | tenfold | time | memory |\n|---|---|---|---|---|---|")
    for title, workload in WORKLOADS.items():
        costs = []
        for size in (1, 10):
            words = workload(folder, size)
            costs.append([measure(binary, folder, words) for binary in binaries])
        for binary, small, large in zip(binaries, *costs, strict=True):
            ratios = (
                f"{large.elapsed_s / small.elapsed_s:.1f}x | {large.peak_mib / small.peak_mib:.1f}x"
                if small and large
                else " | "
            )
            print(f"| {title} | {binary} | {seconds(small)} | {seconds(large)} | {ratios} |", flush=True)


def philly(folder: Path, binaries: list[str]) -> None:
    write_racks(folder, 80)
    trace = Path(os.environ["SWARMFIT_DATA"], "philly/philly.csv")
    for policy in ("fifo", "fifo-skip", "swarm"):
        words = ["simulate", "--split-large", "--backend=cpu", f"--policy={policy}"]
        print(
            f"| philly, `{policy}` |",
            " | ".join(seconds(measure(b, folder, words, trace)) for b in binaries),
            "|",
            flush=True,
        )


def limit(folder: Path, binaries: list[str]) -> None:
    for title, workload in [("gangs with evictions", evictions), ("`advise`", advice)]:
        words = [word for word in workload(folder, 10) if word != "--steps=0"] + ["--time-limit=1"]
        print(
            f"| {title}, `--time-limit 1` |",
            " | ".join(seconds(measure(b, folder, words)) for b in binaries),
            "|",
            flush=True,
        )


def main(*arguments: str) -> None:
    parts = {part.__name__: part for part in (tenfold, philly, limit)}
    binaries = [os.environ.get("SWARMFIT_BINARY", "target/release/swarmfit"), *(a for a in arguments if a not in parts)]
    with tempfile.TemporaryDirectory() as folder:
        for name in [a for a in arguments if a in parts] or parts:
            parts[name](Path(folder), binaries)


if __name__ == "__main__":
    main(*sys.argv[1:])
