"""`netplace serve` on a durable PostgreSQL, asked by wrk on the same machine to place 64 of 1,024
hosts at fast effort. Every placement is recorded. Memory is the server's resident set after
each stretch, in one process that answers over 100,000 requests. With NETPLACE_BASELINE set to
another build of netplace, the two take turns first, and the ratio of their rates is shown."""

import json
import os
import re
import statistics
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from bench.common import NETPLACE, print_table, rented_tree, run, scratch, serving, store_tree
from tests.support.postgres import Postgres

REQUEST = {"nodes": 64, "effort": "fast"}
SCRIPT = """wrk.method = "POST"
wrk.body = '%s'
function done(summary, latency)
    local errors = summary.errors
    io.write(string.format("result %%d %%d %%d %%d %%d\\n", summary.requests, summary.duration,
        latency:percentile(50), latency:percentile(99),
        errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
"""


def resident_mib(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def load(url: str, script: Path, clients: int, seconds: int) -> tuple[int, float, float, float]:
    """Requests, their rate, and the median and 99th percentile in ms."""
    printed = run("wrk", "--threads=1", f"--connections={clients}", f"--duration={seconds}",
                  f"--script={script}", url)
    count, microseconds, median, tail, errors = map(int, printed.split("result ")[1].split())
    if errors:
        raise RuntimeError(f"{errors} requests failed")
    return count, count / microseconds * 1e6, median / 1e3, tail / 1e3


def measure(seed: int, seconds: int, least_requests: int) -> Iterator[list[object]]:
    with scratch() as folder, Postgres(durable=True) as postgres:
        (folder / "post.lua").write_text(SCRIPT % json.dumps(REQUEST))
        store_tree(postgres.url(), folder, rented_tree(1024, seed), "--cluster", "bench")
        with serving(postgres.url()) as (origin, process):
            url = f"{origin}/v1/clusters/bench/placements"
            total = 0

            def stretch(clients: int, held: int) -> list[object]:
                nonlocal total
                count, *figures = load(url, folder / "post.lua", clients, seconds)
                total += count
                return [clients, held, *figures, f"{total:,}", resident_mib(process)]

            yield from (stretch(clients, 0) for clients in (1, 8, 16, 32))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(8):
                direct.open(url, json.dumps({**REQUEST, "reserve": True}).encode()).close()
            yield stretch(16, 512)
            while total < least_requests:
                yield stretch(16, 512)


def compare(baseline: str, seed: int, seconds: int) -> Iterator[list[object]]:
    with scratch() as folder, Postgres(durable=True) as postgres:
        (folder / "post.lua").write_text(SCRIPT % json.dumps(REQUEST))
        (folder / "tree.json").write_text(json.dumps(rented_tree(1024, seed)))
        theirs, ours = postgres.new_database(), postgres.new_database()
        for program, db in (baseline, theirs), (NETPLACE, ours):
            run(program, "import", folder / "tree.json", "--cluster", "bench", "--db", db)
        with serving(theirs, program=baseline) as old, serving(ours) as new:
            for clients in 1, 8, 16, 32:
                turns = [[load(f"{origin}/v1/clusters/bench/placements", folder / "post.lua",
                               clients, max(seconds // 3, 1))[1] for origin, _ in (old, new)]
                         for _ in range(3)]
                before, after = (statistics.median(turn[i] for turn in turns) for i in (0, 1))
                yield [clients, before, after, after / before]


def report(seed: int, seconds: int, least_requests: int) -> None:
    if baseline := os.environ.get("NETPLACE_BASELINE"):
        print_table(["Clients", "Baseline's requests/s", "This build's", "Ratio"],
                    compare(baseline, seed, seconds))
    print_table(["Clients", "Hosts reserved", "Requests/s", "p50, ms", "p99, ms",
                 "Requests so far", "Memory, MiB"], measure(seed, seconds, least_requests))


def main() -> None:
    report(seed=1, seconds=8, least_requests=100_000)
