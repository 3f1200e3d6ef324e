"""Clusters with something to see, for the report and the web page."""

import sys

from tests.ops.test_accept import RACKS
from tests.support.topologies import numbered

MARKUP = "<img src=x onerror=document.title=1>&'"
LONG = "training-cluster-us-east-{}-h100.compute.internal"


def store_checks(test):
    """The cluster lab, measured on four days. r0h1 is slow on the second alone, r1h2 from the third
    on, and on the fourth all uplinks have fallen together."""
    test.netplace("import", test.write("tree.json", numbered(4, 6, uplink=400)), "--db", "draft.db")
    snapshot = test.netplace_json("export", "--db", "draft.db")
    snapshot["evidence"] = {"loaded": True, "held_out_flows": 40, "held_out_error": 0.02}
    snapshot["hosts"][3]["labels"] = {"note": MARKUP, "pool": "vision"}
    for day, slow, uplink in (1, {}, 400), (2, {"r0h1": 50}, 400), (3, {"r1h2": 25}, 400), \
            (4, {"r1h2": 25}, 120):
        snapshot["created"] = date = f"2026-12-0{day}T06:00:00Z"
        links = [(port, slow.get(host["name"], 100))
                 for host, port in zip(snapshot["hosts"], snapshot["fabric"]["ports"])]
        links += [(switch, uplink) for switch in snapshot["fabric"]["switches"][1:]]
        for link, gbit in links:
            link.update(up_gbit=gbit, down_gbit=gbit, origin="measured", measured_at=date)
        test.netplace("import", test.write("snapshot.json", snapshot), "--cluster", "lab")


def store_rails(test):
    """The cluster rails: 16 hosts with long names and 4 rails. Rail 2 of the third is slow, the
    sixth is unreachable, and leaf1-3 has a slow uplink."""
    hosts = {LONG.format(f"{host:02}"): {"gpus": 4, "rails": [
        {"parent": f"leaf{host // 8}-{rail}", "mbit": 100e3 if (host, rail) == (2, 2) else 400e3,
         "latency_us": 2} for rail in range(4)]} for host in range(16)}
    hosts[LONG.format("05")]["health"] = "unreachable"
    switches = {f"leaf{unit}-{rail}": {"parent": "spine", "mbit": 3200e3, "latency_us": 3}
                for unit in range(2) for rail in range(4)}
    switches["leaf1-3"]["mbit"] = 800e3
    test.netplace("import", test.write("rails.json", {"hosts": hosts, "switches": switches}),
                  "--cluster", "rails")


def store_acceptances(test):
    """The cluster rented, which passes, and then fails for a slow NIC of n3."""
    for slow, status in ({}, 0), ({"n3 1 in": 50}, 4):
        test.write("rates", {"nic": 97, "uplink": 388} | slow)
        test.netplace("accept", "--cluster=rented", "--hosts=n[0-7]", "--seed=1", "--engine=exec",
                      f"--engine-command={sys.executable} {test.write('racks.py', RACKS)}",
                      "--nic-rate=100Gbit/s", status=status)


def store_torus(test):
    torus = {"size": [4, 4, 4], "broken": ["1-2-3"], "busy": ["0-0-0"], "mbit": 400e3}
    test.netplace("import", test.write("torus.json", {"torus": torus}), "--cluster", "pod")
