"""Whole `netplace place` processes against Scotch's `scotch_gmap`, which maps the job's graph onto
the hosts of the largest groups. Fabrics are made-up pods of partly rented racks with a quarter more
hosts than the job needs, imported as a known topology. A step is priced here, apart from netplace,
as the sum of each phase's fullest link: once with balanced uplinks, and once with each flow drawn
to one of an uplink's NIC-speed members. A gain is the other order's step over netplace's."""

import math
import random
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bench.common import netplace, print_table, rented_tree, run, scratch, seconds, store_tree

GIB = 1 << 30
DRAWS = 10
Flow = tuple[int, int, float]


class Job(NamedTuple):
    nodes: int
    stages: int
    experts: int

    def flags(self) -> list[object]:
        return ["--nodes", self.nodes, "--pp", self.stages, "--ep", self.experts,
                "--allreduce-bytes", "3GiB", "--pipeline-bytes", "2GiB",
                "--alltoall-bytes", "6GiB" if self.experts > 1 else "0"]

    def phases(self) -> list[list[Flow]]:
        width = self.nodes // self.stages
        rings = [range(first, first + width) for first in range(0, self.nodes, width)]
        groups = [range(at, at + self.experts) for at in range(0, self.nodes, self.experts)]
        return [
            [(a, a + width, 2.0 * GIB) for a in range(self.nodes - width)],
            [(a + width, a, 2.0 * GIB) for a in range(self.nodes - width)],
            [(a, b, 6 * GIB / self.experts) for g in groups for a in g for b in g if a != b],
            [(ring[i - 1], ring[i], 6 * GIB * (1 - 1 / width))
             for ring in rings for i in range(width)],
        ]


class Tree:
    def __init__(self, described: dict[str, Any]) -> None:
        self.links = described["hosts"] | described["switches"]
        self.groups: dict[str, tuple[str, str, str]] = {
            host: (self.links[link["parent"]]["parent"], link["parent"], host)
            for host, link in described["hosts"].items()}

    def step(self, job: Job, order: list[str], hashes: random.Random | None = None) -> float:
        total = 0.0
        nic_mbit = self.links[order[0]]["mbit"]
        for flows in job.phases():
            busy: dict[tuple[str, int, int], float] = {}
            for a, b, size in flows:
                for ends in zip(self.groups[order[a]], self.groups[order[b]]):
                    for way, link in enumerate(ends if ends[0] != ends[1] else ()):
                        mbit = self.links[link]["mbit"]
                        members = int(mbit // nic_mbit) if hashes else 1
                        key = link, way, hashes.randrange(members) if hashes else 0
                        busy[key] = busy.get(key, 0) + size * 8e-6 * members / mbit
            total += max(busy.values(), default=0)
        return total

    def hashed_step(self, job: Job, order: list[str]) -> float:
        return sum(self.step(job, order, random.Random(draw)) for draw in range(DRAWS)) / DRAWS

    def largest_first(self, count: int) -> list[str]:
        sizes = Counter(name for path in self.groups.values() for name in path)
        return sorted(self.groups, key=lambda h: [(-sizes[g], g) for g in self.groups[h]])[:count]


def write_scotch_inputs(tree: Tree, job: Job, hosts: list[str], folder: Path) -> None:
    peers: list[Counter[int]] = [Counter() for _ in hosts]
    for a, b, size in (flow for flows in job.phases() for flow in flows):
        peers[a][b] += math.ceil(size / (1 << 24))
        peers[b][a] = peers[a][b]
    lines = ["0", f"{len(hosts)} {sum(map(len, peers))}", "0 010"]
    lines += [" ".join([str(len(row)), *(f"{w} {b}" for b, w in row.items())]) for row in peers]
    (folder / "graph").write_text("\n".join(lines) + "\n")

    # Scotch's trees are regular, so the hosts are some leaves of one with 32 children everywhere.
    leaves = [0]
    for before, host in zip(hosts, hosts[1:]):
        shared = sum(a == b for a, b in zip(tree.groups[before], tree.groups[host]))
        span = 32 ** (2 - shared)
        leaves.append((leaves[-1] // span + 1) * span)
    pods = max(2, leaves[-1] // 1024 + 1)
    (folder / "target").write_text(
        f"sub {len(hosts)} {' '.join(map(str, leaves))}\ntleaf 3 {pods} 16 32 4 32 1\n")


def map_with_scotch(tree: Tree, job: Job, folder: Path) -> tuple[list[str], float]:
    hosts = tree.largest_first(job.nodes)
    write_scotch_inputs(tree, job, hosts, folder)
    mapper = partial(run, "scotch_gmap", "-cb", "-b0", "-Cd", folder / "graph", folder / "target")
    numbers = [int(word) for word in mapper().split()[1:]]
    by_leaf = [rank for _, rank in sorted(zip(numbers[1::2], numbers[::2]))]
    return [host for _, host in sorted(zip(by_leaf, hosts))], seconds(mapper, 7)


def compare(job: Job, efforts: list[str]) -> list[list[object]]:
    with scratch() as folder:
        described = rented_tree(job.nodes * 5 // 4, job.nodes + job.experts)
        store_tree(folder / "db", folder, described)
        tree = Tree(described)
        scotch, scotch_seconds = map_with_scotch(tree, job, folder)
        others = [tree.step(job, order) for order in (tree.largest_first(job.nodes), scotch)]
        scotch_hashed = tree.hashed_step(job, scotch)
        rows: list[list[object]] = []
        for effort in efforts:
            place = partial(netplace, folder / "db", "place", *job.flags(), "--effort", effort)
            output: list[str] = []
            wall = seconds(lambda: output.append(place()), 1 if effort == "thorough" else 7)
            order = output[0].split()[::2]
            step = tree.step(job, order)
            rows.append([*job, effort, *(other / step for other in others),
                         scotch_hashed / tree.hashed_step(job, order), wall, wall / scotch_seconds])
        return rows


def main() -> None:
    plans = [(Job(256, 8, 1), ["fast", "default"]), (Job(1024, 4, 8), ["fast", "default"]),
             (Job(4096, 16, 1), ["fast", "default", "thorough"]),
             (Job(4096, 8, 16), ["fast", "default", "thorough"]),
             (Job(16384, 16, 1), ["fast", "default"])]
    print_table(["Hosts", "Stages", "Experts", "Effort", "Gain on sorted", "Gain on Scotch",
                 "The same, hashed", "Seconds", "Time over Scotch's"],
                (row for job, efforts in plans for row in compare(job, efforts)))
