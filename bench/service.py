"""`netplace serve` on a durable PostgreSQL, asked by wrk on the same machine to place 64 of 1,024
hosts at fast effort. Every placement is recorded. Memory is the server's resident set after
each stretch, in one process that answers over 100,000 requests. With NETPLACE_BASELINE set to
another build of netplace, the two take turns first, and the ratio of their rates is shown.

Then a hold is renewed again and again, while three clients at once reserve an all-to-all of 1,024
of 1,280 hosts that have 8 rails and one slow pair."""

import json
import os
import re
import statistics
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.common import (NETPLACE, netplace, print_table, rented_tree, run, scratch, serving,
                          store_tree)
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


def timed(url: str, body: object, method: str = "POST") -> tuple[float, Any]:
    """The milliseconds that an answer took, and the answer, which may be a refusal."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.perf_counter()
    try:
        reply = direct.open(urllib.request.Request(url, json.dumps(body).encode(), method=method))
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        text = reply.read()
    return (time.perf_counter() - start) * 1e3, json.loads(text)


def store_rails(db: str, folder: Path) -> None:
    hosts = {f"h{host}": {"gpus": 8, "rails": [{"parent": f"leaf{host // 32}-{rail}", "mbit": 400e3}
                                               for rail in range(8)]} for host in range(1280)}
    switches = {f"leaf{unit}-{rail}": {"parent": "spine", "mbit": 6400e3}
                for unit in range(40) for rail in range(8)}
    store_tree(db, folder, {"hosts": hosts, "switches": switches}, "--cluster", "rails")
    (folder / "pair.csv").write_text("from,to,gbit\nh3,h700,40\nh700,h3,40\n")
    netplace(db, "import", folder / "pair.csv", "--merge", "--cluster", "rails")


def renew_beside_searches() -> Iterator[list[object]]:
    job: dict[str, Any] = {"nodes": 1024, "ep": 8192, "alltoall_bytes": "64MiB", "effort": "fast",
                           "reserve": True}
    with scratch() as folder, Postgres(durable=True) as postgres:
        store_rails(postgres.url(), folder)
        store_tree(postgres.url(), folder, rented_tree(16, 1), "--cluster", "small")
        netplace(postgres.url(), "tenant", "set", "over", "--max-hosts", 100)
        with serving(postgres.url()) as (origin, _), ThreadPoolExecutor() as pool:
            small, rails = (f"{origin}/v1/clusters/{name}/placements"
                            for name in ("small", "rails"))
            held = timed(small, {"nodes": 2, "reserve": True, "ttl": "10s"})[1]["id"]
            for tenant in "over", "within":
                asked = [pool.submit(timed, rails, {**job, "tenant": tenant}) for _ in range(3)]
                renewals: list[float] = []
                while not renewals or not all(search.done() for search in asked):
                    took, record = timed(f"{small}/{held}/renew", {})
                    if record["state"] != "held":
                        raise RuntimeError(record)
                    renewals.append(took)
                    time.sleep(0.01)
                times, answers = zip(*(search.result() for search in asked))
                placed = [answer["id"] for answer in answers if "id" in answer]
                for number in placed:
                    timed(f"{rails}/{number}", {}, "DELETE")
                yield [f"{tenant} its quota", len(placed), max(times), max(renewals),
                       timed(rails, {**job, "reserve": False})[0]]


def report(seed: int, seconds: int, least_requests: int) -> None:
    if baseline := os.environ.get("NETPLACE_BASELINE"):
        print_table(["Clients", "Baseline's requests/s", "This build's", "Ratio"],
                    compare(baseline, seed, seconds))
    print_table(["Clients", "Hosts reserved", "Requests/s", "p50, ms", "p99, ms",
                 "Requests so far", "Memory, MiB"], measure(seed, seconds, least_requests))
    print_table(["The tenant is", "Placed", "Slowest of the three, ms", "Slowest renewal, ms",
                 "One search alone, ms"], renew_beside_searches())


def main() -> None:
    report(seed=1, seconds=8, least_requests=100_000)
