"""Each of `netplace doctor`'s checks finds its fault, and says how to mend it."""

from tests.cloud.harness import CLOUDS, NO_CLOUD, CloudTest
from tests.support.agents import script
from tests.support.postgres import Postgres, query
from tests.support.program import ProgramTest, environment
from tests.support.server import Server
from tools.fabric import Fabric

NVIDIA_SMI = """#!/bin/sh
case $1 in --query-gpu=*)
    echo "index, uuid, name"
    echo "0, GPU-$(hostname)-0, Made-up GPU"
    [ "$(hostname)" = node001 ] || echo "1, GPU-$(hostname)-1, Made-up GPU"
esac
"""


class Examination(ProgramTest):
    def examine(self, *arguments, **more):
        """Each check's verdict and detail, by name."""
        checks = self.netplace_json("doctor", *arguments, **more)["checks"]
        for check in checks:
            self.assertEqual("mend" in check, check["verdict"] in ("fault", "warning"), check)
        return {check["check"]: f"{check['verdict']}: {check['detail']}" for check in checks}


class Hosts(Examination):
    def setUp(self):
        super().setUp()
        self.fabric = Fabric(racks=[3, 3]).__enter__()
        self.addCleanup(self.fabric.__exit__)

    def faults(self, status=1, behind=()):
        self.checks = self.examine(*self.fabric.flags, status=status,
                                   prefix=[*self.fabric.control, *behind])
        return {name: found for name, found in self.checks.items() if found.startswith("fault")}

    def test_sound_hosts_have_no_fault_and_little_locked_memory_is_a_warning(self):
        self.assertEqual(self.faults(status=0, behind=["prlimit", "--memlock=32768"]), {})
        self.assertEqual(set(self.checks), {"database", "ssh", "interfaces", "MTU", "GPUs",
                                            "locked memory", "ports", "cloud credentials"})
        self.assertIn("eth0 at " + self.fabric.address["node000"], self.checks["interfaces"])
        self.assertIn("warning: node000 may lock 32 KiB", self.checks["locked memory"])

    def test_each_fault_names_its_host(self):
        self.fabric.cut("node002")
        self.fabric.run("node004", "ip link set eth0 mtu 1400")
        self.fabric.run("node005", "ip link set eth0 mtu 9000")
        script(self, "bin/nvidia-smi", NVIDIA_SMI)
        self.env["PATH"] = f"{self.folder}/bin:{self.env['PATH']}"
        faults = self.faults()
        self.assertIn("node002", faults["ssh"])
        self.assertEqual(faults["MTU"], "fault: node004 has 1400, and others 1500\n"
                                        "node005 has 9000, and others 1500")
        self.assertRegex(faults["GPUs"], "^fault: node001: .*$")

    def test_a_closed_port_is_told_from_a_dead_host(self):
        self.fabric.run("node004", "ip rule add priority 1 ipproto tcp sport 7471 blackhole")
        self.assertEqual(set(self.faults()), {"ports"})
        self.assertIn("node004", self.checks["ports"])

    def test_with_no_host_in_reach_it_says_what_it_could_not_check(self):
        for host in self.fabric.hosts:
            self.fabric.cut(host)
        self.assertEqual(set(self.faults()), {"ssh"})
        self.assertRegex(self.checks["hosts"], "^skipped: reach one")


class Stores(Examination):
    def test_a_database_must_open(self):
        self.assertRegex(self.examine()["database"], "^ok: .*netplace.db")
        self.assertRegex(self.examine("--db", "/proc/no/such.db", status=1)["database"], "^fault")

    def test_a_database_must_take_writes(self):
        with Postgres() as postgres:
            db = postgres.new_database()
            self.examine("--db", db)
            query(postgres.url(), "ALTER ROLE netplace SET default_transaction_read_only = on")
            self.assertRegex(self.examine("--db", db, status=1)["database"], "^fault: .*read-only")

    def test_a_server_stands_in_for_the_database_and_must_take_the_token(self):
        token = self.netplace("token", "create").stdout.strip()
        self.env["NETPLACE_SERVER"] = Server(self).url
        self.assertRegex(self.examine(status=1)["server"], "^fault: .*NETPLACE_API_TOKEN")
        self.env["NETPLACE_API_TOKEN"] = token
        self.assertNotIn("database", self.examine())


class Clouds(CloudTest, Examination):
    def test_credentials_are_found_or_else_explained(self):
        for provider in CLOUDS:
            user = self.customer(provider)
            self.env = user.env
            self.assertRegex(self.examine(*user.cloud.place)["cloud credentials"], "^ok")
            self.env = {**environment(self.folder), **NO_CLOUD, "GOOGLE_CLOUD_PROJECT": "lab",
                        "AZURE_SUBSCRIPTION_ID": "lab", "PATH": str(self.folder)}
            self.assertRegex(self.examine(*user.cloud.place, status=1)["cloud credentials"],
                             "^fault: found no .* credentials .*set ")
