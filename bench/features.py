"""Milliseconds for each feature at three sizes: through the command line (a whole process), HTTP
(requests to a running server) and the C API (one call), where they offer it. Stores are SQLite.
The job takes half of the hosts, in four stages, at fast effort. Each figure is a median of five,
or a single run where that takes over a quarter of a second. A full matrix of ten times the hosts
has a hundred times the cells. `plan` lays a 70B model out on up to 128 hosts of 8 GPUs. The
emulated network has racks of eight hosts at 20 Mbit/s, and real agents."""

import ctypes
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.clients import CommandLine, Http, Library, Options, clients, flags
from bench.common import (NETPLACE, figure, print_table, rented_tree, run, scratch, seconds,
                          write_matrix)
from tools.fabric import Fabric

Work = Callable[[], object] | None
Feature = tuple[str, Work, Work, Work]  # by the command line, HTTP and the C API
Figures = dict[str, list[str | None]]  # for each feature, in that order

MODEL: Options = {"gpu": "h100", "gpus-per-node": 8, "parameters": "70B", "global-batch": 1024,
                  "seq-length": 8192}


def job_on(host_count: int) -> Options:
    return {"nodes": host_count // 2, "pp": 4, "allreduce-bytes": "2GiB", "pipeline-bytes": "1GiB",
            "effort": "fast"}


def importing(name: str, file: Path, cli: CommandLine, web: Http, lib: Library,
              **options: str) -> Feature:
    query = "".join(f"?{key}={value}" for key, value in options.items())
    return (name, partial(cli, "import", file, **options),
            partial(web, "POST", f"snapshots{query}", file.read_bytes()),
            partial(lib, "import", file, **options))


def exporting(kind: str, cli: CommandLine, web: Http, lib: Library) -> Feature:
    return (f"export {kind}", partial(cli, "export", format=kind),
            partial(web, "GET", f"snapshots/1?format={kind}"), partial(lib, "export", format=kind))


def posting(name: str, route: str, options: Options, cli: CommandLine, web: Http,
            lib: Library) -> Feature:
    return (name, partial(cli, name, **options), partial(web, "POST", route, options),
            partial(lib, name, **options))


def reading(job: Options, cli: CommandLine, web: Http, lib: Library) -> Iterator[Feature]:
    yield "show", partial(cli, "show"), partial(web, "GET", "summary"), partial(lib, "show")
    yield ("diff", partial(cli, "diff", 1, 2), partial(web, "GET", "snapshots/2/diff?against=1"),
           partial(lib, "diff", snapshot=2, against=1))
    yield ("place", partial(cli, "place", **job), partial(web, "POST", "placements", job),
           partial(lib.rank, "np_session_place", job, lib.session))
    loaded = lib.make("np_session_load", lib.session)
    yield "place on a loaded map", None, None, partial(lib.rank, "np_map_place", job, loaded)
    lib.functions.np_map_free(loaded)
    asked = job | {"history": 2}
    yield posting("diagnose", "diagnosis", asked, cli, web, lib)
    yield posting("report", "report", asked, cli, web, lib)


def booking(job: Options, cli: CommandLine, web: Http, lib: Library) -> Iterator[Feature]:
    def hold_by_command() -> None:
        held = json.loads(cli("place", **job, reserve=True, format="json"))["id"]
        cli("reservation", "renew", held)
        cli("reservation", "release", held)

    def hold_by_http() -> None:
        held = json.loads(web("POST", "placements", job | {"reserve": True}))["id"]
        web("POST", f"placements/{held}/renew")
        web("DELETE", f"placements/{held}")

    def hold_by_library() -> None:
        held = lib.rank("np_session_place", job | {"reserve": True}, lib.session)
        lib.call("np_session_renew", lib.session, held, None)
        lib.call("np_session_release", lib.session, held)

    yield "reserve, renew and release", hold_by_command, hold_by_http, hold_by_library
    order = cli.db.with_name("hostfile")
    order.write_text(cli("place", **job))
    placed = json.loads(web("POST", "placements", job))
    failed, listed = {"exclude": placed["hosts"][3]}, {"order_list": ",".join(placed["hosts"])}
    yield ("repair", partial(cli, "repair", order=order, **job, **failed),
           partial(web, "POST", f"placements/{placed['id']}/repair", failed),
           partial(lib.rank, "np_session_repair", job | failed | listed, lib.session,
                   ctypes.c_int64(0)))


def administering(cli: CommandLine, web: Http, lib: Library) -> Iterator[Feature]:
    def token_by_command() -> None:
        cli("token", "revoke", json.loads(cli("token", "create", format="json"))["id"])

    def token_by_http() -> None:
        web("DELETE", f"/v1/tokens/{json.loads(web('POST', '/v1/tokens', {}))['id']}")

    yield ("set a tenant", partial(cli, "tenant", "set", "vision", "--max-hosts=8"),
           partial(web, "PUT", "/v1/tenants/vision", {"max_hosts": 8}),
           partial(lib, "tenant set", "vision", max_hosts=8))
    # The first token ends anonymous access.
    web.token = json.loads(web("POST", "/v1/tokens", {"role": "admin"}))["token"]
    yield "create and revoke a token", token_by_command, token_by_http, None


def on_a_tree(folder: Path, host_count: int) -> Iterator[Feature]:
    tree, job = folder / "tree.json", job_on(host_count)
    tree.write_text(json.dumps(rented_tree(host_count, 5)))
    with clients(folder) as (cli, web, lib):
        yield importing("import topology", tree, cli, web, lib)
        yield from (exporting(kind, cli, web, lib) for kind in ("topology", "slurm", "svg"))
        yield ("history", partial(cli, "history"), partial(web, "GET", "history"),
               partial(lib, "history"))
        yield from reading(job, cli, web, lib)
        yield posting("plan", "plan", MODEL | {"nodes": min(host_count // 2, 128)}, cli, web, lib)
        yield from booking(job, cli, web, lib)
        yield from administering(cli, web, lib)
    yield ("simulate 200 jobs",
           partial(run, NETPLACE, "simulate", "--policies=netplace", "--jobs=200",
                   f"--cluster-nodes={host_count}"), None, None)


def on_a_matrix(folder: Path, host_count: int) -> Iterator[Feature]:
    table, own = folder / "matrix.csv", folder / "own.json"
    write_matrix(table, host_count, 5)
    with clients(folder) as (cli, web, lib):
        yield importing("import csv", table, cli, web, lib, unit="Gbit/s")
        own.write_text(cli("export"))
        yield importing("import json", own, cli, web, lib)
        yield from (exporting(kind, cli, web, lib) for kind in ("csv", "json"))
        yield from reading(job_on(host_count), cli, web, lib)


def queued(web: Http, route: str, options: Options) -> None:
    path = f"probes/{json.loads(web('POST', route, options))['id']}"
    while (state := json.loads(web("GET", path))["state"]) in ("queued", "running"):
        time.sleep(0.01)
    if state != "done":
        raise RuntimeError(web("GET", path))


def with_agents(folder: Path, host_count: int, hosts: str, rsh: str) -> Iterator[Feature]:
    launch: Options = {"rsh": rsh, "engine": "tcp"}
    with clients(folder, "--inventory", f"bench={hosts}", *flags(launch)) as (cli, web, lib):
        def measuring(name: str, route: str, options: Options) -> Feature:
            return (name, partial(cli, name, **options, **launch),
                    partial(queued, web, route, options), partial(lib, name, **options, **launch))

        listed = {"hosts": ",".join(Path(hosts).read_text().split())}
        yield measuring("probe", "probes", listed)
        recording = folder / "recording.json"
        recording.write_text(cli("export", format="recording"))
        yield "replay", partial(cli, "replay", recording), None, None
        # On a busy machine links slow down, and a degradation would count as a failure.
        yield measuring("check", "checks", {"tolerance": 90})
        yield measuring("verify", "verifications",
                        {"nodes": host_count // 2, "allreduce-bytes": "64KiB", "effort": "fast"})
        yield measuring("accept", "acceptances", listed | {"nic-rate": "20Mbit/s"})
        yield "doctor", partial(cli, "doctor", hosts=hosts, **launch), None, None
        started = flags({"nodes": host_count // 2, "effort": "fast", "launcher": "ssh", "rsh": rsh})
        yield ("run `true`", partial(run, NETPLACE, "run", "--db", cli.db, *started, "--", "true"),
               None, None)


def milliseconds(work: Callable[[], object]) -> str:
    first = seconds(work, 1)
    return figure(1e3 * (first if first > 0.25 else seconds(work, 5)))


def measure(features: Callable[..., Iterator[Feature]], *arguments: object) -> Figures:
    with scratch() as folder:
        return {name: [work and milliseconds(work) for work in ways]
                for name, *ways in features(folder, *arguments)}


def measure_on_fabric(host_count: int) -> Figures:
    """The hosts can be reached only from inside, so this file runs again there."""
    racks = [min(8, host_count)] * max(host_count // 8, 1)
    with Fabric(racks, nic=20, uplink=40) as fabric:
        figures: Figures = json.loads(run(*fabric.control, sys.executable, "-B", "-m", __name__,
                                          host_count, fabric.hostfile, fabric.rsh))
    return figures


def compare(title: str, measure_at: Callable[[int], Figures], *sizes: int) -> None:
    found = [measure_at(size) for size in sizes]
    print_table([f"{title} of {' / '.join(f'{size:,}' for size in sizes)} hosts", "Command line",
                 "HTTP", "C API"],
                ([name, *(" / ".join(filter(None, way)) for way in zip(*(f[name] for f in found)))]
                 for name in found[0]))


def main() -> None:
    compare("A tree", partial(measure, on_a_tree), 64, 1024, 10240)
    compare("A full matrix", partial(measure, on_a_matrix), 32, 256, 2560)
    compare("An emulated network", measure_on_fabric, 4, 8, 80)


if __name__ == "__main__":
    print(json.dumps(measure(with_agents, int(sys.argv[1]), *sys.argv[2:])))
