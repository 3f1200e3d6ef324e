"""The adaptive probe against a sweep of one-second iperf3 tests, in N-1 rounds.

Emulated: real agents and TCP over shaped links, timed from start to exit. "Floor" is the N-1
seconds that a sweep takes at best, and "error" the median over all pairs against the lone-pair
rate. Simulated: the kinds of cluster in tests/support/kinds.c, with slow and dead ports. A loaded
round counts as 0.25 s on paper, and processor time includes the simulator's. Every true group
counts, whether or not its uplink can be filled. "Step" is that of a placement made from what was
found, over one made from the true wiring, both priced on the true wiring's first rail.
"""

import csv
import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bench.common import BUILD, NETPLACE, netplace, print_table, run, scratch
from bench.sweep import sweep
from tools.fabric import QUEUES, Fabric

STAGES = 8
HASH_DRAWS = 10
CLUSTERS = [("roce", 64), ("roce", 1024), ("rail-only", 256), ("infiniband", 1024),
            ("top-of-rack", 256), ("cloud", 128), ("cloud", 1024), ("rates-only", 256),
            ("rates-only", 1024), ("deep-queues", 1024), ("deep-queues", 16384), ("regions", 128),
            ("flat", 256)]


def error_percent(fabric: Fabric, cells: Iterable[tuple[str, str, float]]) -> float:
    return 100 * statistics.median(abs(gbit / fabric.lone_pair_gbit(sender, receiver) - 1)
                                   for sender, receiver, gbit in cells)


def probe(fabric: Fabric, db: Path) -> tuple[dict[str, Any], float]:
    start = time.perf_counter()
    found = run(*fabric.control, NETPLACE, "probe", *fabric.flags, "--db", db, "--format", "json")
    return json.loads(found), time.perf_counter() - start


def way_up(links: dict[str, Any], name: str) -> list[str]:
    parent = links.get(name, {}).get("parent")
    return [name, *way_up(links, parent)] if parent else []


def groups(tree: dict[str, Any]) -> set[frozenset[frozenset[str]]]:
    """Each as the two sides that its uplink parts."""
    links, hosts = {**tree["hosts"], **tree["switches"]}, frozenset(tree["hosts"])
    below = [frozenset(host for host in hosts if switch in way_up(links, host))
             for switch in tree["switches"]]
    return {frozenset([side, hosts - side]) for side in below if 1 < len(side) < len(hosts) - 1}


def exported(db: Path, *flags: str) -> dict[str, Any]:
    return dict(json.loads(netplace(db, "export", "--format", "topology", *flags)))


def against_a_sweep(fabric: Fabric, name: str) -> list[object]:
    with fabric, scratch() as folder:
        found, ours = probe(fabric, folder / "db")
        rows = csv.DictReader(netplace(folder / "db", "export", "--format", "csv").splitlines())
        our_error = error_percent(fabric, [(row["host"], host, float(row[host])) for row in rows
                                           for host in fabric.hosts if host != row["host"]])
        start = time.perf_counter()
        their_error = error_percent(fabric, sweep(fabric))
        theirs = time.perf_counter() - start
    return [name, found["hosts"], len(found["links"]), found["rounds"], ours, theirs, theirs / ours,
            (found["hosts"] - 1) / ours, our_error, their_error]


def emulated(fabric: Fabric, name: str) -> list[object]:
    with fabric, scratch() as folder:
        found, seconds = probe(fabric, folder / "db")
        true, seen = groups(fabric.topology()), groups(exported(folder / "db"))
    return [name, found["hosts"], found["rounds"], seconds, len(true), len(true - seen),
            len(seen - true), len({fault["host"] for fault in found["faults"]} ^ set(fabric.slow))]


def step_seconds(tree: dict[str, Any], order: list[str]) -> float:
    """A step of 1 Gbit down the pipeline and back, and 1 Gbit round each stage's ring. A flow is
    one stream, and takes one member of a hashed link."""
    links = {**tree["hosts"], **tree["switches"]}
    above = {host: set(way_up(links, host)) for host in order}
    dice = random.Random(1)

    def draw(pairs: list[tuple[int, int]]) -> float:
        load: Counter[tuple[str, bool, int]] = Counter()
        for sender, receiver in pairs:
            up, down, hashed = above[order[sender]], above[order[receiver]], dice.getrandbits(32)
            load.update((link, link in up, hashed % links[link]["members"]) for link in up ^ down)
        return max(float(count * links[link]["members"] / links[link]["mbit"])
                   for (link, _, _), count in load.items())

    def phase(pairs: list[tuple[int, int]]) -> float:
        return statistics.mean(draw(pairs) for _ in range(HASH_DRAWS))

    width = len(order) // STAGES
    ring = [(rank, rank - rank % width + (rank + 1) % width) for rank in range(len(order))]
    return 2 * phase([(rank, rank + width) for rank in range(len(order) - width)]) + phase(ring)


def placed(db: Path, cluster: str, nodes: int) -> list[str]:
    hostfile = netplace(db, "place", "--cluster", cluster, "--nodes", nodes, "--pp", STAGES,
                        "--pipeline-bytes", "2GiB", "--allreduce-bytes", "1GiB")
    return [line.split()[0] for line in hostfile.splitlines()]


def simulated() -> Iterator[list[object]]:
    for kind, hosts in CLUSTERS:
        with scratch() as folder:
            db = folder / "db"
            found = json.loads(run(BUILD / "bench" / "simulated_probe", kind, hosts, 1, db))
            tree = exported(db, "--cluster", "true")
            steps = [step_seconds(tree, placed(db, cluster, hosts * 3 // 4))
                     for cluster in ("found", "true")]
        yield [kind, hosts, *(found[key] for key in ("rails", "rounds")),
               *(float(found[key]) for key in ("paper_seconds", "seconds", "megabytes")),
               *(found[key] for key in ("groups", "missed", "invented")),
               found["blamed"] + found["overlooked"], steps[0] / steps[1]]


def main() -> None:
    print_table(["Fabric", "Hosts", "Links found", "Rounds", "Seconds", "Sweep's", "Times faster",
                 "Than its floor", "Error %", "Sweep's"], [
        against_a_sweep(Fabric([8] * 8, nic=40, uplink=80, slow=2), "8 racks"),
        against_a_sweep(Fabric([5] * 6, uplink=40, pods=3, pod_uplink=25), "3 pods of 2 racks"),
        against_a_sweep(Fabric([4] * 3, nic=1000, uplink=1000), "3 racks at 1 Gbit/s"),
        against_a_sweep(Fabric([24]), "flat")])
    racks = [5, 4, 6, 5]
    print_table(["Uplinks", "Hosts", "Rounds", "Seconds", "Groups", "Missed", "Invented",
                 "Hosts misjudged"], [
        *(emulated(Fabric(racks, queue=queue, slow=1), queue) for queue in QUEUES),
        emulated(Fabric(racks, uplink=100, members=2), "hashed over 2"),
        emulated(Fabric([4] * 4, uplink=200, members=4, queue="fair"), "non-blocking, over 4"),
        emulated(Fabric([4] * 3, nic=1000, uplink=1000, queue="policer"), "policer at 1 Gbit/s")])
    print_table(["Kind", "Hosts", "Rails", "Rounds", "Seconds on paper", "Processor's", "MB",
                 "Groups", "Missed", "Invented", "Hosts misjudged", "Step"], simulated())
