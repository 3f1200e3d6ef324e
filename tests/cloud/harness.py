"""Runs netplace against a mock cloud, cut off from every real one."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from tests.cloud.mocks.account import DEADLINE
from tests.cloud.mocks.aws import Aws
from tests.cloud.mocks.azure import Azure
from tests.cloud.mocks.command import Command
from tests.cloud.mocks.gcp import Gcp
from tests.docs.pages import commands_of
from tests.support.isolation import isolate_network
from tests.support.program import NETPLACE, SOURCE, environment

CLOUDS = Aws, Gcp, Azure
PROVIDERS = *CLOUDS, Command
NOWHERE = "http://127.0.0.1:9"
# Should a test leave one of these to its default, it still finds only a closed port.
NO_CLOUD = {
    "AWS_ENDPOINT_URL": NOWHERE, "AWS_EC2_METADATA_SERVICE_ENDPOINT": NOWHERE,
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": NOWHERE, "GCE_METADATA_HOST": "127.0.0.1:9",
    "AZURE_RESOURCE_MANAGER_URL": NOWHERE, "AZURE_AUTHORITY_HOST": NOWHERE,
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": NOWHERE,
}
LOCAL_SHELL = str(Path(__file__).with_name("mocks") / "local_shell.sh")


def loopback_hosts(count):
    return [f"127.0.{1 + i // 200}.{1 + i % 200}" for i in range(count)]


class Customer(contextlib.ExitStack):
    """A user with a home, a store and an account of their own."""

    def __init__(self, provider, hosts=8, **more):
        super().__init__()
        isolate_network()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="netplace-test-")))
        hosts = loopback_hosts(hosts) if isinstance(hosts, int) else hosts
        self.cloud = provider(self.folder, hosts, **more)
        self.callback(self.cloud.close)
        self.env = {**environment(self.folder), **NO_CLOUD, **self.cloud.environment()}
        # There is nothing to learn from loading loopback; test_fabric.py probes in full.
        self.reach = "--rsh", LOCAL_SHELL, "--max-time", "1ms", "--effort", "fast"
        self.transcript = self.printed = ""
        # Most tests are about what is left for `gc`, and a watchdog would be there first.
        self.watched = False
        self.callback(self.end_watchdogs)

    def watchdogs(self):
        """The process IDs of those that this user's runs left behind."""
        home = f"HOME={self.folder}".encode()
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if ((process / "cmdline").read_bytes().startswith(b"netplace\0cloud\0gc\0--watch")
                        and home in (process / "environ").read_bytes().split(b"\0")):
                    found.append(int(process.name))
        return found

    def signal_watchdogs(self, number):
        """Returns those that it found."""
        found = self.watchdogs()
        for pid in found:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return found

    def end_watchdogs(self):
        while self.signal_watchdogs(signal.SIGKILL):
            time.sleep(0.01)

    def wait_for(self, condition):
        """Whether it came true."""
        give_up = time.monotonic() + 120
        while not condition() and time.monotonic() < give_up:
            time.sleep(0.2)
        return bool(condition())

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return str(path)

    def start(self, *arguments, **more):
        more = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, **more}
        process = subprocess.Popen([NETPLACE, "cloud", *map(str, arguments)], env=self.env,
                                   cwd=self.folder, stdout=subprocess.PIPE, text=True, **more)
        self.callback(process.kill)
        return process

    def finish(self, process, status=0):
        """`status` None accepts any."""
        output, errors = process.communicate(timeout=300)
        self.transcript += f"{process.args[1:]}\n{output}{errors}"
        self.printed += f"{output}{errors}"
        assert status in (None, process.returncode), f"{process.returncode}: {self.transcript}"
        assert not self.cloud.mistakes, self.cloud.mistakes
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def run(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def json(self, *arguments, **more):
        return json.loads(self.run(*arguments, "--format", "json", **more).stdout)

    def acquire(self, nodes=2, spare=1):
        """The arguments for it."""
        return ("acquire", *self.cloud.place, *self.cloud.launch, *self.reach, "--yes",
                "--nodes", nodes, "--spare", spare, *(() if self.watched else ("--no-watchdog",)))

    def acquire_as_the_manual_does(self):
        """The arguments of its example for this cloud, with fewer instances."""
        (self.folder / "examples").symlink_to(SOURCE / "examples")
        shown = re.search(rf"netplace cloud (acquire --provider {self.cloud.name} .*) > hostfile",
                          commands_of("cloud.md", since="## AWS").replace("\\\n", " "))
        self.cloud.launch, usual = shown[1].split()[1:], self.cloud.launch
        arguments, self.cloud.launch = self.acquire(), usual
        return arguments

    def fail_a_probe(self, *more, **counts):
        """Leaves a lease's candidates running, and returns the message."""
        return self.run(*self.acquire(**counts), "--rsh", "false", "--boot-timeout", "0", *more,
                        status=1).stderr

    def lease(self):
        lease, = self.json("list")["leases"]
        return lease["id"]

    def hosts_alive(self):
        return sorted(machine.host for machine in self.cloud.alive())

    def outwait(self, hold, since=None):
        """Until a deadline of `hold` seconds, set no later than `since`, has passed."""
        deadlines = [int(m.tags.get(DEADLINE, 0)) for m in self.cloud.alive()]
        time.sleep(max(0, max([int((since or time.time()) + hold + 1), *deadlines]) - time.time()))

    def lose_store(self):
        for path in self.folder.glob("netplace.db*"):
            if path.is_file():
                path.unlink()

    def assert_no_secret(self):
        stored = b"".join(path.read_bytes() for path in self.folder.glob("netplace.db*")
                          if path.is_file())
        for secret in self.cloud.secrets:
            assert secret not in self.printed and secret.encode() not in stored, secret


class CloudTest(unittest.TestCase):
    def customer(self, provider, *arguments, **more):
        customer = Customer(provider, *arguments, **more)
        self.addCleanup(customer.close)
        return customer


def hosts_in(hostfile):
    return [line.split()[0] for line in hostfile.splitlines()]
