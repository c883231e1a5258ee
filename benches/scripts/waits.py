"""How long jobs wait on a cluster where they also end, under the baselines, with retuning and after `swarmfit tune`.

usage: waits.py table [BACKEND]            tunes for 20 s on each workload, without and with users' limits
       waits.py budget PLOT.svg [BACKEND]  tunes with ever larger searches; it needs matplotlib
"""

import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lives import LOADS, Life, Waits, lives

HISTORY_SEED, HISTORY_DAYS = 1, 6
JUDGE_SEEDS, JUDGE_DAYS = range(11, 17), 3
# Particles and steps. Swarms of these sizes replay two scenarios in each step.
BUDGETS = [(32, 1), (32, 4), (32, 16), (32, 64), (32, 256), (64, 512)]
SCENARIOS = 2


def judge(life: Life, *flags: str) -> Waits:
    traces = [life.trace(seed, JUDGE_DAYS) for seed in JUDGE_SEEDS]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        waits = list(pool.map(lambda trace: life.replay(trace, *flags), traces))
    return Waits(statistics.mean(w.mean_s for w in waits), statistics.mean(w.longest_s for w in waits))


def tuned(life: Life, *flags: str) -> Waits:
    parameters = life.folder / "tuned.json"
    life.tune(life.trace(HISTORY_SEED, HISTORY_DAYS), parameters, *flags)
    return judge(life, f"--params={parameters}", "--steps=0")


def with_history(life: Life) -> Waits:
    return judge(life, f"--history={life.trace(HISTORY_SEED, HISTORY_DAYS)}")


def print_row(title: str, waits: list[Waits], fgd: list[Waits]) -> float:
    """Gives the geometric mean of the mean waits over fgd's."""
    mean = statistics.geometric_mean(w.mean_s / f.mean_s for w, f in zip(waits, fgd, strict=True))
    longest = statistics.geometric_mean(w.longest_s / f.longest_s for w, f in zip(waits, fgd, strict=True))
    print(f"| {title} | {' | '.join(f'{w.mean_s:,.0f}' for w in waits)} | {mean:.2f}x | {longest:.2f}x |", flush=True)
    return mean


def start_table(workloads: list[Life]) -> list[Waits]:
    print(f"| | {' | '.join(LOADS)} | mean over `fgd` | longest over `fgd` |\n|{'---|' * (len(LOADS) + 3)}")
    fgd = [judge(life, "--policy=fgd") for life in workloads]
    print_row("`fgd`", fgd, fgd)
    return fgd


def table(folder: Path, backend: str = "cpu") -> None:
    plain, flags = lives(folder), ["--time-limit=20", f"--backend={backend}"]
    fgd = start_table(plain)
    print_row("`best-fit`", [judge(life, "--policy=best-fit") for life in plain], fgd)
    print_row("`swarm --steps 0`, untuned", [judge(life, "--steps=0") for life in plain], fgd)
    print_row("`swarm`, with no flags", [judge(life) for life in plain], fgd)
    print_row("`swarm --history`", [with_history(life) for life in plain], fgd)
    print_row("`swarm`, tuned", [tuned(life, *flags) for life in plain], fgd)
    print_row("the same, with users' limits", [tuned(life, *flags) for life in lives(folder, "users")], fgd)


def budget(folder: Path, plot: str, backend: str = "cpu") -> None:
    from matplotlib import pyplot

    workloads = lives(folder)
    fgd, rows, means = start_table(workloads), list[list[Waits]](), list[float]()
    for particles, steps in BUDGETS:
        flags = [f"--particles={particles}", f"--steps={steps}", f"--backend={backend}"]
        rows.append([tuned(life, *flags) for life in workloads])
        means.append(print_row(f"{particles} particles, {steps} steps", rows[-1], fgd))
    flags = ["--particles=32", "--steps=64", f"--backend={backend}"]
    print_row("32 particles, 64 steps, exact limits", [tuned(life, *flags) for life in lives(folder, "exact")], fgd)

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "swarmfit"})
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    replays = [SCENARIOS * particles * steps for particles, steps in BUDGETS]
    for at, pod_list in enumerate(LOADS):
        axes.plot(replays, [row[at].mean_s / fgd[at].mean_s for row in rows], ".-", linewidth=1, label=pod_list)
    axes.plot(replays, means, "ko-", linewidth=2.5, label="geometric mean")
    axes.axhline(1, color="grey", linestyle=":")
    axes.set(xscale="log", ylim=(0, None), xlabel="replays in the search", ylabel="mean wait over fgd's")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(plot, metadata={"Date": None, "Creator": None})


def main(what: str = "", *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if what == "table":
            table(Path(folder), *arguments)
        elif what == "budget" and arguments:
            budget(Path(folder), *arguments)
        else:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
