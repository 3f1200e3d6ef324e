"""Full disks, killed writers, lost databases, rivals and passwords, as a user meets them."""

import random
import re
import resource
import signal
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor

from tests.support import topologies
from tests.support.postgres import Postgres, query
from tests.support.program import NETPLACE, ProgramTest
from tests.support.server import wait_for

AS_BANDWIDTH = ("--metric", "bandwidth", "--unit", "Gbit/s")
postgres = None


def setUpModule():
    global postgres
    postgres = Postgres()
    unittest.addModuleCleanup(postgres.close)


def table(names):
    chance = random.Random(1)
    rates = [f"{chance.uniform(90, 99):.2f}" for _ in names]
    rows = [",".join([name, *rates[at:], *rates[:at]]) for at, name in enumerate(names)]
    return "\n".join([",".join(["host", *names]), *rows]) + "\n"


class Accidents(ProgramTest):
    def importing(self, prefix, count, first=0):
        names = [f"{prefix}{number}" for number in range(first, first + count)]
        return ("import", self.write(f"{prefix}{first}-{count}.csv", table(names)), *AS_BANDWIDTH)

    def on_both(self):
        for db in (self.env["NETPLACE_DB"], postgres.new_database()):
            self.env["NETPLACE_DB"] = db
            yield db

    def test_the_stock_shells_read_a_row_a_pair(self):
        path = self.write("pairs.csv", "host,a,b\na,,94.1\nb,0.00125,\n")
        for db in self.on_both():
            self.netplace("import", path, *AS_BANDWIDTH)
            self.assertEqual(
                query(db, "SELECT from_host, to_host, value, unit FROM newest_samples ORDER BY 1"),
                [["a", "b", "94.1", "Gbit/s"], ["b", "a", "0.00125", "Gbit/s"]])

    def test_a_placement_has_the_facts_of_each_of_its_hosts(self):
        hosts = [f"h{number}" for number in range(40)]
        wiring = "\tGPU0\tNIC0\tCPU Affinity\nGPU0\t X \tPIX\t0\nNIC0: mlx5_{}\n"
        facts = {host: {"facts": {"gpu-topology": wiring.format(host) + "\n" * 300 * (at % 2)}}
                 for at, host in enumerate(hosts)}
        for _ in self.on_both():
            topologies.store(self, topologies.racks(topologies.dealt(hosts, 4)), **facts)
            ranks = self.netplace("place", "--nodes=35", "--gpus-per-node=1", "--format=env").stdout
            self.assertEqual(len(re.findall(r"^(\w+) .*NETPLACE_NIC=mlx5_\1\b", ranks, re.M)), 35)

    def test_unrelated_hosts_never_share_a_history(self):
        del self.env["NETPLACE_DB"]
        clusters = [self.netplace_json(*self.importing(*hosts))["cluster"]
                    for hosts in (("gpu", 8), ("cpu", 8), ("gpu", 8, 2), ("gpu", 8, 100))]
        self.assertEqual([clusters.index(name) for name in clusters], [0, 1, 0, 3])
        self.assertIn("gpu10", self.netplace("place", "--nodes", 2).stdout)
        self.assertIn("cpu", self.netplace("place", "--nodes", 2, "--hosts", "cpu[1-3]").stdout)
        self.assertIn("cpu", self.netplace("place", "--nodes", 2, "--snapshot", 2).stdout)
        self.assertTrue((self.folder / ".local/state/netplace/netplace.db").exists())

    def test_commands_that_start_together_on_an_empty_database_all_land(self):
        commands = [self.importing(prefix, 40) for prefix in "ab"] * 4
        for db in self.on_both():
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda command: self.netplace(*command), commands))
            self.assertEqual(query(db, "SELECT count(*) FROM snapshots GROUP BY cluster"),
                             [["4"], ["4"]])

    def test_a_full_disk_loses_only_the_new_snapshot(self):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        self.netplace(*self.importing("a", 4))
        before = self.netplace_json("export")
        failed = self.netplace(*self.importing("b", 800), status=1, preexec_fn=limit_files)
        self.assertIn("netplace.db: ", failed.stderr)
        self.assertEqual(self.netplace_json("export"), before)
        self.assertEqual(query(self.env["NETPLACE_DB"], "PRAGMA integrity_check"), [["ok"]])

    def test_a_writer_that_dies_halfway_leaves_the_last_snapshot(self):
        self.netplace(*self.importing("a", 4))
        before = self.netplace_json("export")

        # The signal for a file that grows past its limit kills it with pages half written.
        def die_of_growth():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        self.netplace(*self.importing("b", 800), status=-signal.SIGXFSZ, preexec_fn=die_of_growth)
        self.assertTrue((self.folder / "netplace.db-journal").exists())
        self.assertEqual(self.netplace_json("export"), before)

    def test_a_database_that_is_lost_during_a_save_keeps_none_of_it(self):
        db = self.env["NETPLACE_DB"] = postgres.new_database()
        self.netplace(*self.importing("a", 4))
        query(db, "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS"
                  " 'BEGIN PERFORM pg_sleep(300); RETURN NEW; END';"
                  " CREATE TRIGGER stall BEFORE INSERT ON np_snapshots EXECUTE FUNCTION stall()")
        with subprocess.Popen([NETPLACE, *self.importing("b", 50)], env=self.env, text=True,
                              stderr=subprocess.PIPE) as writer:
            wait_for(lambda: query(db, "SELECT 1 FROM pg_stat_activity"
                                       " WHERE wait_event = 'PgSleep'"), "the save")
            postgres.stop("immediate")
            try:
                self.assertIn("netplace: postgresql://", writer.communicate()[1])
                self.assertEqual(writer.returncode, 1)
                self.netplace("export", status=1)
            finally:
                postgres.start()
        self.assertEqual(query(db, "SELECT count(*) FROM samples"), [["12"]])

    def test_a_password_never_shows(self):
        good = postgres.url("missing", "netplace:hunter2")
        for url, status in ((good, 1), (postgres.url("missing") + "?password=hunter2", 1),
                            (good.replace("hunter2", "a@hunter2"), 2),
                            (good.replace("hunter2", "hunter2/a"), 2),
                            (good.replace("hunter2", "hunter2%zz"), 2),
                            (good + "?colour=red", 2), (good.replace("postgresql", "postgre"), 2),
                            ("dbname=a password=hunter2", 2)):
            done = self.netplace("export", "--db", url, status=status)
            self.assertNotIn("hunter2", done.stdout + done.stderr)

    def test_a_file_that_is_no_database_is_left_alone(self):
        text = "host,a,b\n" * 100
        failed = self.netplace("export", "--db", self.write("pairs.csv", text), status=1)
        self.assertIn("pairs.csv: file is not a database", failed.stderr)
        self.assertEqual((self.folder / "pairs.csv").read_text(), text)
