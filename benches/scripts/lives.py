"""Traces in which openb's jobs arrive at random and end, and a way to tune and replay on them."""

import json
import math
import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import instances

# The GPU time asked for over the capacity, at which each pod list makes jobs wait.
LOADS = {"default": 0.93, "cpu250": 0.88, "gpushare100": 0.88, "gpuspec33": 0.80, "multigpu50": 0.90}
DAY_S, MEAN_RUN_S = 86_400, 14_400
# The mean and the deviation of the logarithm of a job's limit over its run time.
LIMIT_ERRORS = {"users": (1.4, 0.7), "exact": (0.0, 0.0)}


@dataclass(frozen=True)
class Waits:
    mean_s: float
    longest_s: float


@dataclass(frozen=True)
class Life:
    """One pod list on every tenth node. Its files lie in `folder`, and `limits` is one of LIMIT_ERRORS or empty."""

    folder: Path
    pod_list: str
    limits: str

    def trace(self, seed: int, days: int) -> Path:
        path = self.folder / f"{self.pod_list}-{seed}-{days}-{self.limits}.csv"
        if path.exists():
            return path
        pods, draws, limits = instances.pods(self.pod_list), random.Random(seed), random.Random(f"limits {seed}")
        gpus_per_job = sum(pod.gpu_milli for pod in pods) / len(pods) / instances.WHOLE_MILLI
        jobs_per_s = LOADS[self.pod_list] * sum(machine.gpus for machine in machines()) / gpus_per_job / MEAN_RUN_S
        lines, submit_s = ["cpu,memory_mib,gpus,models,submit,duration,time_limit"], draws.expovariate(jobs_per_s)
        while submit_s < days * DAY_S:
            run_s, pod = 1 + int(draws.lognormvariate(math.log(MEAN_RUN_S) - 0.5, 1.0)), draws.choice(pods)
            error = LIMIT_ERRORS.get(self.limits)
            limit_s = max(run_s, int(run_s * limits.lognormvariate(*error))) if error else ""
            request = f"{pod.cpu_milli}m,{pod.memory_mib},{pod.gpu_milli / instances.WHOLE_MILLI},{pod.models}"
            lines.append(f"{request},{int(submit_s)},{run_s},{limit_s}")
            submit_s += draws.expovariate(jobs_per_s)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    def tune(self, history: Path, out: Path, *flags: str) -> None:
        self.run("tune", f"--history={history}", f"--out={out}", *flags)

    def replay(self, trace: Path, *flags: str) -> Waits:
        figures = self.run("simulate", f"--jobs={trace}", "--backend=cpu", *flags)["runs"][0]
        return Waits(figures["mean_wait_s"], figures["longest_wait_s"])

    def run(self, *words: str) -> dict:
        binary = os.environ.get("SWARMFIT_BINARY", "target/release/swarmfit")
        command = [binary, *words, f"--nodes={self.folder / 'nodes.csv'}", "--json"]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return json.loads(done.stdout)


def machines() -> list[instances.Machine]:
    return instances.cluster()[::10]


def lives(folder: Path, limits: str = "") -> list[Life]:
    instances.write(folder, machines(), [])
    return [Life(folder, pod_list, limits) for pod_list in LOADS]
