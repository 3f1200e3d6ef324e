"""Whole commands against each database, with writes that wait for the disk. The matrix is a square
CSV of random bandwidths. The history is made up: hourly checks of 256 hosts that each have eight
GPUs and 6 kB of facts, in which every port is measured again and a snapshot keeps 16 runs."""

from collections.abc import Iterator
from pathlib import Path

from bench.common import (BUILD, netplace, print_table, rented_tree, run, scratch, seconds,
                          store_tree, write_matrix)
from tests.support.postgres import Postgres

PLACE = ("place", "--nodes", 64, "--effort", "fast")


def measure(db: str, folder: Path, seed: int, hours: int) -> Iterator[float]:
    def timed(cluster: str, *command: object, repeats: int = 9) -> float:
        return 1e3 * seconds(lambda: netplace(db, *command, "--cluster", cluster), repeats)

    yield timed("matrix", "import", folder / "matrix.csv", "--metric", "bandwidth", "--unit",
                "Gbit/s", repeats=3)
    for hosts in (5120, 20480):
        store_tree(db, folder, rented_tree(hosts, seed), "--cluster", "tree")
        yield timed("tree", *PLACE)
    store_tree(db, folder, rented_tree(256, seed), "--cluster", "history")
    for more_hours in (24, hours - 24):
        run(BUILD / "tests" / "fill_history", db, more_hours)
        yield timed("history", *PLACE)


def report(seed: int, hours: int) -> None:
    tasks = ["import a 2,048 x 2,048 CSV", "place 64 of 5,120", "place 64 of 20,480",
             "place 64 of 256, after 24 checks", f"place 64 of 256, after {hours:,} checks"]
    with scratch() as folder, Postgres(durable=True) as postgres:
        write_matrix(folder / "matrix.csv", 2048, seed)
        print_table(["Command", "SQLite, ms", "PostgreSQL, ms"],
                    zip(tasks, measure(str(folder / "netplace.db"), folder, seed, hours),
                        measure(postgres.url(), folder, seed, hours)))


def main() -> None:
    report(seed=1, hours=365 * 24)
