"""The usual peer for probing: in each of N-1 rounds, every host runs a one-second iperf3 test to
the host that many places on."""

import json
from collections.abc import Iterator

from tools.fabric import Fabric


def sweep(fabric: Fabric) -> Iterator[tuple[str, str, float]]:
    """Senders, receivers and Gbit/s. A test that fails gets 0."""
    hosts = fabric.hosts
    for host in hosts:
        fabric.run(host, "iperf3 --server --daemon")
    for shift in range(1, len(hosts)):
        pairs = list(zip(hosts, hosts[shift:] + hosts[:shift]))
        fabric.run("control", "".join(
            f"ip netns exec {sender} timeout 20 iperf3 -c {fabric.address[receiver]} -t 1 --json "
            f">{fabric.folder}/sweep-{sender} &\n" for sender, receiver in pairs) + "wait")
        for sender, receiver in pairs:
            result = json.loads((fabric.folder / f"sweep-{sender}").read_text() or "{}")
            received = result.get("end", {}).get("sum_received", {})
            yield sender, receiver, received.get("bits_per_second", 0) / 1e9
