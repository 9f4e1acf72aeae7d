"""A low-rank fit from Parquet on two one-thread Dask workers, beside two local threads.

    python -m benchmarks.cluster [--rows 10000000] [--rank 1000]

The rows are generated into a temporary folder, at 72 bytes each. Needs Linux.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import gramian as gm
from benchmarks.measure import in_own_process, peak_gigabytes
from gramian.solvers.moments import Scatter

COLUMNS = list("abcdefgh")
ROWS_PER_FILE = 250_000
_WARM_UP_ROWS = 30_000


def generate(rows, seed):
    """Friedman's first regression problem, with three columns of noise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(size=(rows, len(COLUMNS))), columns=COLUMNS)
    signal = table.eval("10 * sin(3.14159 * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e")
    return table.assign(y=signal + rng.normal(size=rows))


def timed_fit(read, rank, warm_up):
    """Seconds to read and fit, after a small fit that loads the compiled code, and the model."""
    model = gm.KernelRidge(rank=rank, n_jobs=2, random_state=0)
    model.fit(warm_up[COLUMNS], warm_up.y)
    start = time.perf_counter()
    table = read()
    model.fit(table[COLUMNS], table.y)
    return time.perf_counter() - start, model


def on_threads(folder, rank):
    seconds, model = timed_fit(lambda: pd.read_parquet(folder), rank, generate(_WARM_UP_ROWS, 0))
    return seconds, model, {"the process": peak_gigabytes()}, []


def on_workers(folder, rank):
    import dask.dataframe as dd
    import psutil
    from distributed import Client, LocalCluster

    product, traffic = Scatter.__call__, []

    def counted(scatter, vectors):
        """Every byte on the loopback interface: tasks, results, heartbeats and TCP headers."""
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        result = product(scatter, vectors)
        traffic.append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before)
        return result

    def read():
        traffic.clear()
        return dd.read_parquet(folder)

    addresses = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", **addresses
        ) as cluster,
        Client(cluster) as client,
        mock.patch.object(Scatter, "__call__", counted),
    ):
        warm_up = dd.from_pandas(generate(_WARM_UP_ROWS, 0), npartitions=8)
        seconds, model = timed_fit(read, rank, warm_up)
        peaks = {"the larger worker": max(client.run(peak_gigabytes).values())}
        return seconds, model, peaks | {"client and scheduler": peak_gigabytes()}, traffic


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rank", type=int, default=1000)
    options = parser.parse_args()
    starts = range(0, options.rows, ROWS_PER_FILE)
    with tempfile.TemporaryDirectory() as folder:
        for part, start in enumerate(starts):
            table = generate(min(ROWS_PER_FILE, options.rows - start), seed=2 + part)
            table.to_parquet(Path(folder) / f"{part:06}.parquet")
        results = {
            "Two local threads": in_own_process(on_threads, folder, options.rank),
            "Two one-thread workers": in_own_process(on_workers, folder, options.rank),
        }
    test, predictions = generate(20_000, seed=1), []
    print(f"{options.rows:,} rows in {len(starts)} Parquet files, rank={options.rank}\n")
    print("| Where | Read and fit | Ratio | Iterations | Test RMSE | Peak memory |")
    print("|---|--:|--:|--:|--:|---|")
    for name, (seconds, model, peaks, _) in results.items():
        predictions.append(model.predict(test[COLUMNS]))
        error = np.sqrt(np.mean((predictions[-1] - test.y) ** 2))
        ratio = seconds / results["Two local threads"][0]
        memory = ", ".join(f"{size:.2f} GB ({process})" for process, size in peaks.items())
        figures = f"{seconds:.1f} s | {ratio:.2f} | {model.n_iter_} | {error:.4f}"
        print(f"| {name} | {figures} | {memory} |")
    print(f"\nThe predictions differ by at most {np.abs(np.subtract(*predictions)).max():.1g}.")
    if traffic := results["Two one-thread workers"][-1]:
        # The scheduler may also copy partitions to an idle worker, in any number of iterations.
        print(f"The iterations sent {', '.join(f'{sent / 1e6:.2f}' for sent in traffic)} MB.")
        print(f"The least is {min(traffic) / len(starts) / 1e3:.1f} kB a partition.")


if __name__ == "__main__":
    main()
