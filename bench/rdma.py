"""The RDMA engine on Soft-RoCE: six guests with two rails each, in two racks, one of them slow.

It is probed over ssh with default flags, and again with one port that is active and passes nothing.
Rates are held against ib_write_bw's on the same pairs, and so is the sender's processor time for
each byte, in user space: with Soft-RoCE the kernel's share is the NIC's work. The guests are
emulated, so the machine must be otherwise idle.
"""

import csv
import json
import re
import subprocess
import time
from pathlib import Path
from typing import Any

from bench.common import BUILD, NETPLACE, netplace, print_table, run, scratch
from bench.probe import exported, groups
from tools.guests import Guests

NIC_MBIT, UPLINK_MBIT = 4, 6
SLOW, SILENT = "guest3", "guest4"
TIMED_BYTES = 4 << 20
TICKS_A_SECOND = 100


def probe(guests: Guests, db: Path) -> tuple[dict[str, Any], float]:
    start = time.perf_counter()
    found = run(*guests.control, NETPLACE, "probe", "--hosts", guests.hostfile, "--db", db,
                "--format", "json")
    return json.loads(found), time.perf_counter() - start


def outcome(name: str, guests: Guests, db: Path) -> list[object]:
    found, seconds = probe(guests, db)
    tree = exported(db)
    tree["hosts"] = {name: host for name, host in tree["hosts"].items() if host.get("parent")}
    true = {frozenset(frozenset(rack) & set(tree["hosts"]) for rack in guests.racks())}
    return [name, found["engine"], found["rounds"], seconds,
            "right" if groups(tree) == true else "wrong",
            " ".join(f"{fault['host']}:{fault['health']}" for fault in found["faults"])]


def rates(guests: Guests, db: Path) -> list[list[object]]:
    ours = {row["host"]: row
            for row in csv.DictReader(netplace(db, "export", "--format", "csv").splitlines())}
    rows: list[list[object]] = []
    for sender, receiver in zip(guests.hosts, guests.hosts[1:] + guests.hosts[:1]):
        gbit, theirs = float(ours[sender][receiver]), guests.write_bw(sender, receiver)
        rows.append([sender, receiver, 1000 * gbit, 1000 * theirs, gbit / theirs])
    return rows


def processor_time(guests: Guests) -> list[list[object]]:
    """Nanoseconds a byte. At this rate the engine's writes are 4 KiB, and ib_write_bw's 64."""
    sender, receiver = guests.racks()[0][:2]
    ticks = "cat /proc/$(pgrep -o netplace-rdma)/stat | cut -d' ' -f14"
    with subprocess.Popen([*guests.control, "env", "NCCL_IB_HCA==rxe0",
                           str(BUILD / "tests" / "drive_agents"), f"{sender},{receiver}"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agents:
        assert agents.stdin and agents.stdout
        agents.stdout.readline()
        before = int(run(*guests.on(sender, ticks)))
        print(json.dumps({"flows": [[0, 1, 0, TIMED_BYTES]]}), file=agents.stdin, flush=True)
        agents.stdout.readline()
        ours = (int(run(*guests.on(sender, ticks))) - before) / TICKS_A_SECOND
    printed = guests.run_write_bw(sender, receiver, TIMED_BYTES)
    theirs = float(re.findall(r"^user (\S+)", printed, re.M)[-1])
    return [["netplace", 1e9 * ours / TIMED_BYTES], ["ib_write_bw", 1e9 * theirs / TIMED_BYTES]]


def main() -> None:
    with Guests([3, 3], rails=2, nic=NIC_MBIT, uplink=UPLINK_MBIT) as guests, scratch() as folder:
        for port in guests.ports[SLOW]:
            guests.fabric.set_rate(port, NIC_MBIT / 4)
        rows = [outcome(f"{SLOW} slow", guests, folder / "db")]
        print_table(["From", "To", "Mbit/s", "ib_write_bw's", "Ratio"],
                    rates(guests, folder / "db"))
        print_table(["Sender", "ns a byte"], processor_time(guests))
        guests.silence(SILENT, 1)
        rows.append(outcome(f"and {SILENT} silent", guests, folder / "silent"))
        print_table(["Faults", "Engine", "Rounds", "Seconds", "Racks", "Blamed"], rows)
