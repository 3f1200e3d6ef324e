"""`cloud acquire` of 256 instances, keeping 192, against the tests' mock clouds on loopback, which
answer every call after 50 ms. "Cloud steps" are launching, tagging and releasing, the mock's own
processor time included; "one by one" is what those calls would take in turn. Waiting is listing
them and starting an agent for each, here all on one machine. The probe is cut short and not
counted."""

import importlib
from collections.abc import Iterator

from bench.common import print_table

LATENCY_S = 0.05


def rows(nodes: int, spare: int) -> Iterator[list[object]]:
    harness = importlib.import_module("tests.cloud.harness")
    for provider in harness.PROVIDERS:
        with harness.Customer(provider, nodes + spare) as user:
            user.cloud.latency = LATENCY_S
            seconds = user.json(*user.acquire(nodes, spare))["seconds"]
            calls = len(user.cloud.requests)
            assert len(user.cloud.alive()) == nodes
        yield [provider.name, calls, seconds["launch"] + seconds["keep"], calls * LATENCY_S,
               seconds["wait"]]


def main() -> None:
    header = ["Provider", "Calls", "Cloud steps, s", "One by one, s", "Waiting, s"]
    print_table(header, rows(192, 64))
