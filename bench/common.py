"""What the benchmarks share: the program, a scratch store, a clock, and made-up fabrics."""

import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("NETPLACE_BUILD", SOURCE / "build" / "release"))
NETPLACE = str(BUILD / "bin" / "netplace")


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="netplace-bench-") as folder:
        yield Path(folder)


def run(*command: object) -> str:
    """Runs a command that must succeed, and returns what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} exited {done.returncode}: {done.stderr}")
    return done.stdout


def netplace(db: object, *arguments: object) -> str:
    return run(NETPLACE, *arguments, "--db", db)


@contextmanager
def serving(db: object, *flags: object, program: object = NETPLACE) -> Iterator[tuple[str, int]]:
    """A server on loopback: its URL and its process id."""
    command = [program, "serve", "--listen", "127.0.0.1:0", "--db", db, *flags]
    with tempfile.NamedTemporaryFile() as log, \
            subprocess.Popen(list(map(str, command)), stderr=log) as server:
        try:
            while not (urls := re.findall(r"Listening on (\S+)\n", Path(log.name).read_text())):
                if server.poll() is not None:
                    raise RuntimeError(Path(log.name).read_text())
                time.sleep(0.01)
            yield urls[0], server.pid
        finally:
            server.terminate()


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def figure(value: float) -> str:
    """To three significant digits."""
    return f"{float(f'{value:.3g}'):,g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown a row at a time."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = [figure(c) if isinstance(c, float) else str(c) for c in row]
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def rented_tree(host_count: int, seed: int) -> dict[str, Any]:
    """Topology JSON: pods of partly rented racks, with names that tell nothing of the wiring."""
    chance = random.Random(seed)
    racks: list[int] = []
    while sum(racks) < host_count:
        racks.append(min(chance.randrange(8, 29), host_count - sum(racks)))
    switches: dict[str, Any] = {}
    names = iter(chance.sample(range(host_count), host_count))
    parents = {}
    pod = room = 0
    for rack, size in enumerate(racks):
        if room == 0:
            pod, room = pod + 1, chance.randrange(5, 12)
            switches[f"pod{pod}"] = {"parent": "core", "mbit": 4_000_000}
        room -= 1
        switches[f"rack{rack}"] = {"parent": f"pod{pod}", "mbit": 800_000}
        parents.update({next(names): f"rack{rack}" for _ in range(size)})
    hosts = {f"gpu{i:05}": {"parent": parents[i], "mbit": 200_000} for i in range(host_count)}
    return {"hosts": hosts, "switches": switches}


def store_tree(db: object, folder: Path, tree: dict[str, Any], *flags: object) -> None:
    (folder / "tree.json").write_text(json.dumps(tree))
    netplace(db, "import", folder / "tree.json", *flags)


def write_matrix(path: Path, host_count: int, seed: int) -> None:
    """A square CSV of random Gbit/s."""
    chance = random.Random(seed)
    names = [f"gpu{number:05}" for number in range(host_count)]
    rates = [f"{chance.uniform(80, 400):.6g}" for _ in range(99991)]
    with path.open("w") as out:
        print("host", *names, sep=",", file=out)
        for name in names:
            print(",".join([name, *chance.choices(rates, k=host_count)]), file=out)
