"""The adaptive probe against a sweep of one-second iperf3 tests, in N-1 rounds.

Emulated: real agents and TCP over shaped links, timed from start to exit. "Floor" is the N-1
seconds that a sweep takes at best, and "error" the median over all pairs against the lone-pair
rate. Simulated: pods of partly rented racks, with 5% noise on each sample, other tenants on a tenth
of the uplinks, and idle latency that tells nothing. Time is processor time, the simulator's
included. "Step" is that of a placement made from what was found, over one made from the true
wiring, both priced on the true wiring. With eight rails, one host has a NIC at half its rate.
"""

import csv
import json
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bench.common import BUILD, NETPLACE, netplace, print_table, rented_tree, run, scratch
from bench.sweep import sweep
from tools.fabric import Fabric

STAGES = 8


def error_percent(fabric: Fabric, cells: Iterable[tuple[str, str, float]]) -> float:
    return 100 * statistics.median(abs(gbit / fabric.lone_pair_gbit(sender, receiver) - 1)
                                   for sender, receiver, gbit in cells)


def emulated(fabric: Fabric, name: str) -> list[object]:
    with fabric, scratch() as folder:
        start = time.perf_counter()
        found = json.loads(run(*fabric.control, NETPLACE, "probe", *fabric.flags,
                               "--db", folder / "db", "--format", "json"))
        ours = time.perf_counter() - start
        rows = csv.DictReader(netplace(folder / "db", "export", "--format", "csv").splitlines())
        our_error = error_percent(fabric, [(row["host"], host, float(row[host])) for row in rows
                                           for host in fabric.hosts if host != row["host"]])
        start = time.perf_counter()
        their_error = error_percent(fabric, sweep(fabric))
        theirs = time.perf_counter() - start
    return [name, found["hosts"], len(found["links"]), found["rounds"], ours, theirs, theirs / ours,
            (found["hosts"] - 1) / ours, our_error, their_error]


def step_seconds(tree: dict[str, Any], order: list[str]) -> float:
    """A step of 1 Gbit down the pipeline and back, and 1 Gbit round each stage's ring."""
    links = {**tree["hosts"], **tree["switches"]}

    def way_up(name: str) -> set[str]:
        return {name} | way_up(links[name]["parent"]) if name in links else set()

    def phase(pairs: list[tuple[int, int]]) -> float:
        load: Counter[tuple[str, bool]] = Counter()
        for sender, receiver in pairs:
            up, down = way_up(order[sender]), way_up(order[receiver])
            load.update((link, link in up) for link in up ^ down)
        return max(float(count / links[link]["mbit"]) for (link, _), count in load.items())

    width = len(order) // STAGES
    ring = [(rank, rank - rank % width + (rank + 1) % width) for rank in range(len(order))]
    return 2 * phase([(rank, rank + width) for rank in range(len(order) - width)]) + phase(ring)


def placed(db: Path, cluster: str, nodes: int) -> list[str]:
    hostfile = netplace(db, "place", "--cluster", cluster, "--nodes", nodes, "--pp", STAGES,
                        "--pipeline-bytes", "2GiB", "--allreduce-bytes", "1GiB")
    return [line.split()[0] for line in hostfile.splitlines()]


def simulated() -> Iterator[list[object]]:
    for hosts, rails in (64, 1), (256, 1), (1024, 1), (4096, 1), (16384, 1), (1024, 8):
        with scratch() as folder:
            tree, db = rented_tree(hosts, 1), folder / "db"
            (folder / "tree.json").write_text(json.dumps(tree))
            netplace(db, "import", folder / "tree.json", "--cluster", "true")
            found = json.loads(run(BUILD / "bench" / "simulated_probe", db, "true", "found", 1,
                                   "level", rails))
            steps = [step_seconds(tree, placed(db, cluster, hosts * 3 // 4))
                     for cluster in ("found", "true")]
        yield [hosts, rails, found["rounds"], (hosts - 1) / found["rounds"], found["seconds"],
               found["megabytes"], found["links"], found["missed"], found["invented"],
               len(found["blamed"]), steps[0] / steps[1]]


def main() -> None:
    print_table(["Fabric", "Hosts", "Links found", "Rounds", "Seconds", "Sweep's", "Times faster",
                 "Than its floor", "Error %", "Sweep's"], [
        emulated(Fabric([8] * 8, nic=40, uplink=80, slow=2), "8 racks"),
        emulated(Fabric([5] * 6, uplink=40, pods=3, pod_uplink=25), "3 pods of 2 racks"),
        emulated(Fabric([24]), "flat")])
    print_table(["Hosts", "Rails", "Rounds", "Times fewer", "Seconds", "MB", "Links", "Missed",
                 "Invented", "Hosts blamed", "Step"], simulated())
