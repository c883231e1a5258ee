"""What a topology gains, and what rules between pods cost.

usage: rules.py [spans] [pods]

`spans` lays shifted copies of a trace over each other on a real network. `pods` needs GNU time.
"""

import csv
import heapq
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import growth

BINARY = os.environ.get("SWARMFIT_BINARY", "target/release/swarmfit")
SEEDS = range(1, 1 + int(os.environ.get("SEEDS", "3")))
NODE_GPUS = 8
LOAD = 0.85
# A pod of the network, and a leaf switch in it.
Leaf = tuple[str, str]


@dataclass(frozen=True, order=True)
class Job:
    submit_s: int
    duration_s: int
    workers: int
    gpus: int


@dataclass(frozen=True)
class Start:
    wait_s: float
    nodes: list[int]


def table(path: Path) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def overlaid(trace: list[dict[str, str]], cluster_gpus: int, seed: int) -> list[Job]:
    """As many copies as stay within the load, each rotated by a random time."""
    rows = [(int(row["submission_time"]), int(row["duration"]), int(row["num_gpu"])) for row in trace]
    period_s, draws = max(row[0] for row in rows), random.Random(seed)
    copies = int(LOAD * cluster_gpus * period_s / sum(duration_s * gpus for _, duration_s, gpus in rows))
    return sorted(
        Job((submit_s + shift_s) % period_s, duration_s, max(1, gpus // NODE_GPUS), min(gpus, NODE_GPUS))
        for shift_s in [draws.randrange(period_s) for _ in range(copies)]
        for submit_s, duration_s, gpus in rows
    )


def replay(folder: Path, jobs: list[Job], flags: list[str], terms: growth.Row) -> list[Start]:
    rows = (
        growth.whole(str(n), job.gpus)
        | {"workers": job.workers, "submit": job.submit_s, "duration": job.duration_s}
        | (terms if job.workers > 1 else {})
        for n, job in enumerate(jobs)
    )
    growth.write(folder / "jobs.csv", rows)
    files = [f"--{name}={folder / name}.csv" for name in ("nodes", "jobs", "out")]
    subprocess.run([BINARY, "simulate", "--backend=cpu", *files, *flags], check=True, capture_output=True)
    starts: dict[int, Start] = {}
    for row in table(folder / "out.csv"):
        start = Start(float(row["start_s"]) - float(row["submit_s"]), [])
        starts.setdefault(int(row["job"]), start).nodes.append(int(row["node"]))
    return [starts[n] for n in range(len(jobs))]


class BestFitTree:
    """Kueue's method: the tightest domain on the lowest level that has one, and within it the roomiest parts."""

    def __init__(self, leaves: list[Leaf], sizes: set[int]) -> None:
        self.paths = [((), leaf[:1], leaf, (*leaf, str(node))) for node, leaf in enumerate(leaves)]
        self.levels = [sorted({path[level] for path in self.paths}) for level in range(3)]
        self.children: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
        for domain in sorted({domain for path in self.paths for domain in path[1:]}):
            self.children[domain[:-1]].append(domain)
        self.free = [0] * len(leaves)
        self.room = {size: Counter[tuple[str, ...]]() for size in sizes}
        for node in range(len(leaves)):
            self.add(node, NODE_GPUS)

    def add(self, node: int, gpus: int) -> None:
        for size, room in self.room.items():
            for domain in self.paths[node]:
                room[domain] += (self.free[node] + gpus) // size - self.free[node] // size
        self.free[node] += gpus

    def choose(self, job: Job) -> list[int]:
        room = self.room[job.gpus]
        for level in reversed(self.levels) if room[()] >= job.workers else []:
            if enough := [domain for domain in level if room[domain] >= job.workers]:
                return list(self.fill(min(enough, key=room.__getitem__), job.workers, room))
        return []

    def fill(self, domain: tuple[str, ...], workers: int, room: Counter[tuple[str, ...]]) -> Iterator[int]:
        if domain not in self.children:
            yield from [int(domain[-1])] * workers
            return
        parts = sorted(self.children[domain], key=room.__getitem__)
        while workers:
            part = next((part for part in parts if room[part] >= workers), parts[-1])
            parts.remove(part)
            yield from self.fill(part, min(workers, room[part]), room)
            workers -= min(workers, room[part])


def replay_best_fit(jobs: list[Job], leaves: list[Leaf]) -> list[Start]:
    """In order of arrival, where a job that does not fit lets later ones pass."""
    tree, starts = BestFitTree(leaves, {job.gpus for job in jobs}), dict[int, Start]()
    queues: dict[tuple[int, int], deque[int]] = defaultdict(deque)
    events = [(job.submit_s, True, n) for n, job in enumerate(jobs)]
    while events:
        now_s, arrives, n = heapq.heappop(events)
        if arrives:
            queues[jobs[n].workers, jobs[n].gpus].append(n)
        for node in [] if arrives else starts[n].nodes:
            tree.add(node, jobs[n].gpus)
        unblocked = [queue for queue in queues.values() if queue]
        while unblocked:
            queue = min(unblocked, key=lambda queue: queue[0])
            job = jobs[queue[0]]
            if nodes := tree.choose(job):
                for node in nodes:
                    tree.add(node, -job.gpus)
                heapq.heappush(events, (now_s + job.duration_s, False, queue[0]))
                starts[queue.popleft()] = Start(now_s - job.submit_s, nodes)
            if not nodes or not queue:
                unblocked.remove(queue)
    return [starts[n] for n in range(len(jobs))]


def spans(folder: Path) -> None:
    data = Path(os.environ["SWARMFIT_DATA"])
    leaves = [(host["PSW"], host["ASW"]) for host in table(data / "lingjun/topo.csv")]
    machine: growth.Row = {"cpu": 96, "memory_mib": 786_432, "gpus": NODE_GPUS}
    growth.write(
        folder / "nodes.csv",
        ({"name": n, **machine, "labels": f"pod={pod}|leaf={pod}-{leaf}"} for n, (pod, leaf) in enumerate(leaves)),
    )
    largest_leaf = max(Counter(leaves).values())
    print("| seed | method | gangs under one leaf | mean wait |\n|---|---|---|---|")
    for seed in SEEDS:
        jobs = overlaid(table(data / "itp/cluster04.csv"), NODE_GPUS * len(leaves), seed)
        for method, starts in {
            "no topology": replay(folder, jobs, [], {}),
            "`prefer_same`": replay(folder, jobs, [], {"prefer_same": "leaf"}),
            "`--topology pod,leaf`": replay(folder, jobs, ["--topology=pod,leaf"], {}),
            "level-by-level best fit": replay_best_fit(jobs, leaves),
        }.items():
            gangs = [start.nodes for start in starts if 1 < len(start.nodes) <= largest_leaf]
            compact = statistics.fmean(len({leaves[node] for node in nodes}) == 1 for nodes in gangs)
            wait_s = statistics.fmean(start.wait_s for start in starts)
            print(f"| {seed} | {method} | {compact:.1%} | {wait_s:.1f} s |", flush=True)


def export(has_rules: bool, running_of_ten: int) -> Iterator[dict[str, object]]:
    """5,000 nodes, and 5,000 sets of 30 equal pods. With rules, a sixth keep apart and a sixth spread."""
    host, zone, draws = "kubernetes.io/hostname", "topology.kubernetes.io/zone", random.Random(1)
    amounts = {"cpu": "96", "memory": "768Gi", "pods": "110", "nvidia.com/gpu": "8"}
    for n in range(5000):
        metadata = {"name": f"n{n}", "labels": {host: f"n{n}", zone: f"z{n % 5}"}}
        yield {"kind": "Node", "metadata": metadata, "status": {"allocatable": amounts, "capacity": amounts}}
    for app in range(5000):
        labels = {"app": f"a{app}"}
        selector = {"labelSelector": {"matchLabels": labels}}
        requests = {"cpu": str(draws.randint(1, 4)), "memory": f"{draws.randint(1, 32)}Gi"}
        requests |= {"nvidia.com/gpu": "1"} if app % 5 == 0 and app % 25 > 0 else {}
        spec: dict[str, object] = {"containers": [{"name": "main", "resources": {"requests": requests}}]}
        if has_rules and app % 6 == 0:
            required = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": host} | selector]}
            spec["affinity"] = {"podAntiAffinity": required}
        if has_rules and app % 6 == 1:
            spread = {"maxSkew": 1, "topologyKey": zone, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [spread | selector]
        for replica in range(30):
            node = {"nodeName": f"n{(app + 167 * replica) % 5000}"} if app // 30 % 10 < running_of_ten else {}
            metadata = {"name": f"a{app}-{replica}", "namespace": "apps", "labels": labels}
            yield {"kind": "Pod", "metadata": metadata, "spec": spec | node}


def pods(folder: Path) -> None:
    print("| pods that wait | no rules | a third with rules | ratio |\n|---|---|---|---|")
    for running_of_ten in (9, 0):
        times_s = []
        for has_rules in (False, True):
            items = list(export(has_rules, running_of_ten))
            (folder / "nodes.csv").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
            words = ["solve", "--backend=cpu", f"--out={folder / 'out.csv'}"]
            cost = growth.measure(BINARY, folder, words, folder / "nodes.csv")
            times_s.append(cost.elapsed_s if cost else float("inf"))
        plain_s, ruled_s = times_s
        print(f"| {100 - 10 * running_of_ten}% | {plain_s:.2f} s | {ruled_s:.2f} s | {ruled_s / plain_s:.1f}x |")


def main(*names: str) -> None:
    parts = {part.__name__: part for part in (spans, pods)}
    with tempfile.TemporaryDirectory() as folder:
        for name in names or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
