"""Every command, and a home in which each of them succeeds, to break one thing in."""

import atexit
import functools
import hashlib
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.cloud.harness import NO_CLOUD
from tests.cloud.mocks.account import Reply, Server
from tests.support import topologies
from tests.support.isolation import isolate_network
from tests.support.postgres import query
from tests.support.program import NETPLACE, SANITIZED, environment

MEMORY_CAP = 1 << 30
TIME_CAP = 200
AGENTS = "--rsh ./shell --interface lo --engine tcp"
PROBE = f"--cluster live --hosts n[1-2] {AGENTS}"
ACCEPT = "--hosts n[1-2] --engine exec --engine-command ./engine --nic-rate 1Gbit/s"
EXEC = "--provider-command ./provider"


@dataclass(frozen=True)
class Command:
    name: str
    flags: str = ""
    store: str = "reads"  # or "writes", or "none"
    status: int = 0

    @property
    def measures(self):
        return self.store == "writes" and "--cluster live" in self.flags

    @property
    def words(self):
        return [*self.name.split(), *shlex.split(self.flags)]


COMMANDS = [
    Command("accept", f"--cluster live {ACCEPT}", "writes"),
    Command("acceptance list", "--cluster accepted"),
    Command("acceptance show", "1 --cluster accepted"),
    # With no time for a round it is quick and repeatable, and stores a snapshot all the same.
    Command("check", f"{PROBE} --max-time 1ms", "writes", status=1),
    Command("probe", f"{PROBE} --max-time 1ms", "writes"),
    Command("place", f"{PROBE} --max-time 1ms --probe --nodes 2", "writes"),
    Command("cloud acquire", f"{EXEC} {AGENTS} --max-time 1ms --yes --nodes 2 --no-watchdog",
            "writes"),
    Command("cloud discover", f"--provider exec {EXEC} --tag netplace-lease=$LEASE", "none"),
    Command("cloud gc", "--format json", "writes"),
    Command("cloud list"),
    Command("cloud release", "$LEASE", "writes"),
    Command("cluster list"),
    Command("cluster show"),
    Command("complete", "pl", "none"),
    Command("diagnose", "--nodes 2"),
    Command("diff"),
    Command("doctor"),
    Command("export"),
    Command("history"),
    Command("history", "--keep 1w:1w", "writes"),
    Command("host drain", "h3", "writes"),
    Command("host label", "h3 zone=b", "writes"),
    Command("host list"),
    Command("host resume", "h3", "writes"),
    Command("host show", "h3"),
    Command("import", "tree.json", "writes"),
    Command("import", "tree.json --merge", "writes"),
    Command("kubernetes agents", store="none"),
    Command("kubernetes apply"),
    Command("kubernetes renew"),
    Command("place", "--nodes 2"),
    Command("place", "--nodes 2 --reserve", "writes"),
    Command("placement list"),
    Command("plan", "--nodes 2 --parameters 1B --global-batch 8 --seq-length 1024 --gpu h100 "
            "--gpus-per-node 8"),
    Command("queue cancel", "1", "writes"),
    Command("queue list"),
    Command("queue show", "1"),
    Command("repair", "--order h4,h5 --exclude h4"),
    Command("repair", "--placement 1 --exclude h2", "writes"),
    Command("replay", "recording.json --cluster live", "writes"),
    Command("report", "--nodes 2"),
    Command("reservation list"),
    Command("reservation release", "1", "writes"),
    Command("reservation renew", "1 --ttl 9h", "writes"),
    Command("reservation show", "1"),
    Command("run", "--nodes 2 --launcher ssh --dry-run -- true"),
    Command("show"),
    Command("simulate", "--cluster lab --jobs 20 --seeds 1"),
    Command("snapshot list"),
    Command("tenant list"),
    Command("tenant set", "vision --max-hosts 4", "writes"),
    Command("tenant show"),
    Command("token create", store="writes"),
    Command("token list"),
    Command("token revoke", "1", "writes"),
    Command("verify", f"--hosts h[5-6] {AGENTS} --nodes 2 --allreduce-bytes 1KiB "
            "--despite-reservations"),
]
USERS_OF_THE_STORE = [command for command in COMMANDS if command.store != "none"]
WRITERS = [command for command in COMMANDS if command.store == "writes"]

# Both stand for other machines, which a limit on this one's files does not bind.
SHELL = '#!/bin/sh\nulimit -S -f unlimited\nexec sh -c "$2"\n'
ENGINE = f"""#!{sys.executable} -S
import json, sys
input()
print('{{"transport": "rdma"}}', flush=True)
for asked in map(json.loads, sys.stdin):
    print(json.dumps({{"gbit": [1] * len(asked["flows"]),
                      "rtt_us": [[5] * row[4] for row in asked["pings"]]}}), flush=True)
"""
PROVIDER = """#!/bin/sh
ulimit -S -f unlimited
cd ~/instances
case $1 in
create) for i in $(seq "$3"); do echo "$2-$i 127.0.0.$i" >"$2-$i"; done ;;
list) cat "$2"-* 2>/dev/null || true ;;
delete) shift; rm "$@" ;;
esac
"""


def answer(request):
    """As Azure with no scale sets, or else as Kubernetes with the hosts of "lab"."""
    names = [f"h{number}" for number in range(8)]
    return Reply(200, {"value": []} if "subscriptions" in request.path else
                 {"items": [{"metadata": {"name": name}, "spec": {"nodeName": name}}
                            for name in names]})


class Site:
    """A user's home. Its store has the probed cluster "live", the imported "lab", an acceptance, a
    reservation, a token, a queued probe, and a lease that is past its deadline."""

    def __init__(self, folder, lease=""):
        self.folder = folder
        self.lease = lease
        self.db = folder / "netplace.db"
        self.env = {**environment(folder), **NO_CLOUD, "TMPDIR": str(folder)}

    def start(self, words, limits="", **more):
        """`limits` is shell, such as a ulimit or a redirection."""
        cap = "" if SANITIZED else f"ulimit -d {MEMORY_CAP >> 10}"
        words = [word.replace("$LEASE", self.lease).replace("$CLOUD", service_url())
                 for word in words]
        return subprocess.Popen(
            ["sh", "-c", f'ulimit -c 0\n{cap}\n{limits}\nexec "$@"', "sh", NETPLACE, *words],
            env=self.env, cwd=self.folder, text=True, errors="replace",
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               **more})

    def run(self, words, limits=""):
        with self.start(words, limits) as process:
            try:
                output, errors = process.communicate(timeout=TIME_CAP)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def succeed(self, line):
        done = self.run(shlex.split(line) if isinstance(line, str) else line)
        assert done.returncode == 0, done
        return done.stdout

    def contents(self):
        """A digest of all that the SQLite store holds, which must be sound."""
        assert query(self.db, "PRAGMA integrity_check") == [["ok"]]
        return hashlib.sha256(str(query(self.db, ".dump")).encode()).hexdigest()

    def instances(self):
        return sorted(path.name for path in (self.folder / "instances").iterdir())

    def furnish(self):
        (self.folder / "instances").mkdir()
        (self.folder / ".kube").mkdir()
        for name, text in ("shell", SHELL), ("provider", PROVIDER), ("engine", ENGINE):
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)
        hosts = [f"h{number}" for number in range(8)]
        (self.folder / "tree.json").write_text(
            json.dumps(topologies.racks(topologies.dealt(hosts, 2))))
        (self.folder / ".kube/config").write_text(json.dumps({
            "current-context": "a", "users": [{"name": "a", "user": {"token": "kube-secret"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": service_url()}}]}))
        self.succeed(f"probe {PROBE} --max-time 1ms")
        self.succeed(f"accept --cluster accepted {ACCEPT}")
        (self.folder / "recording.json").write_text(
            self.succeed("export --cluster live --format recording"))
        self.run(shlex.split(f"cloud acquire {EXEC} --yes --nodes 2 --hold 1s --rsh false "
                             "--boot-timeout 0 --no-watchdog"))
        for line in (*["import tree.json --cluster lab"] * 3, "token create",
                     "place --nodes 2 --hosts h[0,2,4] --reserve --ttl 8h"):
            self.succeed(line)
        self.lease = self.instances()[0].rpartition("-")[0]
        query(self.env["NETPLACE_DB"], "UPDATE np_leases SET deadline = 1;"
              " INSERT INTO np_probes (cluster, options, created, state)"
              " VALUES ('lab', '{}', 1, 'queued')")


@functools.cache
def service_url():
    isolate_network()
    return Server(answer).url


def new_folder(cleanup):
    folder = tempfile.TemporaryDirectory(prefix="netplace-test-")
    cleanup(folder.cleanup)
    return Path(folder.name)


@functools.cache
def model_site(db=None):
    site = Site(new_folder(atexit.register))
    site.env["NETPLACE_DB"] = db or str(site.db)
    site.furnish()
    return site


class FaultTest(unittest.TestCase):
    def site(self, db=None):
        model = model_site(db)
        site = Site(new_folder(self.addCleanup), model.lease)
        shutil.copytree(model.folder, site.folder, dirs_exist_ok=True)
        return site

    def for_each(self, rows, trial, db=None):
        """Calls `trial(site, row)` in a fresh site for each row, a few at a time."""
        sites = [self.site(db) for _ in rows]
        with ThreadPoolExecutor(4) as pool:
            outcomes = [pool.submit(trial, site, row) for site, row in zip(sites, rows)]
        for row, outcome in zip(rows, outcomes):
            with self.subTest(row):
                outcome.result()

    def assert_fails(self, done, pattern, status=1):
        self.assertEqual(done.returncode, status, done)
        self.assertRegex(done.stdout + done.stderr, pattern)
