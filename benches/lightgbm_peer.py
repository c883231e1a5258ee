"""LightGBM's side of predict.rs: trains three quantiles on philly's history features, and times that and inference.

Usage: lightgbm_peer.py PHILLY.csv FOLDER THREADS

Prints the training seconds, the inference seconds and the median's test error. The folder gets the median's
model, every row and its predictions. Building the features is not timed.
"""

import sys
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

WINDOW = 20
REPEATS = 3


def history_features(jobs, keys):
    """Statistics of the last jobs of the same group that ended before each job was submitted."""
    earlier = np.full((len(jobs), WINDOW), -1)
    for members in jobs.groupby(keys).indices.values():
        by_end = members[np.argsort(jobs.end.values[members], kind="stable")]
        ended = np.searchsorted(jobs.end.values[by_end], jobs.submit.values[members])
        back = ended[:, None] - 1 - np.arange(WINDOW)
        earlier[members] = np.where(back >= 0, by_end[np.maximum(back, 0)], -1)
    levels = np.where(earlier >= 0, jobs.level.values[earlier], np.nan)
    since_end = np.where(earlier[:, 0] >= 0, jobs.submit.values - jobs.end.values[earlier[:, 0]], np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a group's first job has no history
        statistics = [statistic(levels, axis=1) for statistic in (np.nanmedian, np.nanmean, np.nanstd)]
        last_five = np.nanmedian(levels[:, :5], axis=1)
    return [levels[:, 0], levels[:, 1], last_five, *statistics, (earlier >= 0).sum(axis=1), since_end]


def read(path):
    jobs = pd.read_csv(path)
    jobs["submit"] = (pd.to_datetime(jobs.timestamp) - pd.Timestamp(0)).dt.total_seconds()
    jobs = jobs[jobs.duration > 0].sort_values("submit", kind="stable").reset_index(drop=True)
    return jobs.assign(end=jobs.submit + jobs.duration, level=np.log1p(jobs.duration))


def fastest(work):
    runs = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = work()
        runs.append(time.perf_counter() - start)
    return min(runs), result


def main(path, folder, threads):
    jobs = read(path)
    history = history_features(jobs, ["cluster"]) + history_features(jobs, ["cluster", "num_gpus"])
    static = [jobs.num_gpus, jobs.submit // 3600 % 24, jobs.submit // 86400 % 7, jobs.cluster.factorize()[0]]
    rows = np.column_stack(history + static).astype(np.float32)
    first_tested = len(jobs) * 7 // 10
    known = jobs.end.values < jobs.submit[first_tested]
    settings = {"objective": "quantile", "learning_rate": 0.05, "num_leaves": 31, "num_threads": threads, "verbose": -1}

    def train():
        data = lightgbm.Dataset(rows[known], jobs.level[known], categorical_feature=[rows.shape[1] - 1])
        return [lightgbm.train(settings | {"alpha": share}, data, 300) for share in (0.1, 0.5, 0.9)]

    train_s, (_, median, _) = fastest(train)
    predict_s, predicted = fastest(lambda: median.predict(rows, num_threads=threads))
    median.save_model(folder / "model.txt")
    rows.tofile(folder / "rows.f32")
    predicted.astype(np.float32).tofile(folder / "predicted.f32")
    print(train_s, predict_s, np.abs(predicted - jobs.level)[first_tested:].mean())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
