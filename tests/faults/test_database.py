"""Lost databases and rivals, for every command and for the server."""

import os
import random
import resource
import shutil
import subprocess
import unittest

from tests.faults.site import USERS_OF_THE_STORE, WRITERS, Command, FaultTest, model_site
from tests.support.postgres import Postgres, program, query
from tests.support.server import Server

LAB = "/v1/clusters/lab"
# The first transaction that writes loses its connection as it commits.
DIE_ONCE = """
CREATE SEQUENCE commits;
CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
    IF nextval(''commits'') = 1 THEN
        PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(60);
    END IF;
    RETURN NULL; END';
""" + "".join(f"""
CREATE CONSTRAINT TRIGGER die AFTER INSERT OR UPDATE OR DELETE ON np_{table}
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION die();
""" for table in ("snapshots", "placements", "leases", "probes", "tokens", "tenants"))
postgres = None


def setUpModule():
    global postgres
    model_site()  # first, since it moves this process into a namespace
    postgres = Postgres()
    unittest.addModuleCleanup(postgres.close)


def rows(db):
    dump = subprocess.check_output([program("pg_dump"), "--data-only", db], text=True,
                                   stderr=subprocess.DEVNULL)
    return [line for line in dump.splitlines() if "\t" in line]


class Commands(FaultTest):
    def test_a_file_that_is_cut_short_or_overwritten_is_named_and_left_alone(self):
        def trial(site, command):
            whole = site.db.read_bytes()
            for damaged, words in ((whole[:len(whole) // 2], "damaged or cut short"),
                                   (b"x" * 100 + whole[100:], "not a database")):
                site.db.write_bytes(damaged)
                self.assert_fails(site.run(command.words), rf"netplace\.db: .*{words}")
                self.assertEqual((site.db.read_bytes(), len(site.instances())), (damaged, 2))
        self.for_each(USERS_OF_THE_STORE, trial)

    def test_a_deleted_file_never_gives_a_placement(self):
        def trial(site, command):
            site.db.unlink()
            self.assert_fails(site.run(command.words), "no snapshot|no cluster has", status=2)
        needy = "diagnose diff export history repair report reservation run show simulate verify"
        self.for_each([Command("place", "--nodes 2"), Command("place", "--nodes 2 --reserve"),
                       *(command for command in USERS_OF_THE_STORE
                         if command.words[0] in needy.split())], trial)

    def test_damaged_rows_are_refused(self):
        def trial(site, row):
            table, column, line = row
            query(site.db, f"UPDATE OR IGNORE np_{table} SET {column} = CAST({column} AS BLOB)")
            self.assert_fails(site.run(line.split()), r"netplace\.db is damaged")
        self.for_each([("clusters", "name", "show"), ("roster_hosts", "name", "show"),
                       ("roster_hosts", "name", "import tree.json"),
                       ("leases", "settings", "cloud gc"), ("tokens", "role", "token list"),
                       ("placements", "state", "reservation renew 1"),
                       ("placements", "result", "reservation show 1")], trial)

    def test_stray_bytes_crash_nothing(self):
        def trial(site, command):
            whole, chance = site.db.read_bytes(), random.Random(command.name)
            used = [at for at in range(8192, len(whole)) if whole[at]]
            for _ in range(5):
                damaged = bytearray(whole)
                for at in chance.sample(used, 10):
                    damaged[at] = chance.randrange(256)
                site.db.write_bytes(damaged)
                done = site.run(command.words)
                self.assertIn(done.returncode, (0, 1, 2, 3), done)
                self.assertNotRegex(done.stderr, "Sanitizer|runtime error|CRITICAL")
        self.for_each([Command(name) for name in ("export", "show", "history", "token list",
                                                  "reservation list")], trial)

    def test_a_postgresql_that_is_stopped_is_named(self):
        def trial(site, command):
            site.env["NETPLACE_DB"] = "postgresql://me@127.0.0.1:9/lab"
            self.assert_fails(site.run(command.words), "127.0.0.1:9/lab: .*Connection refused")
            self.assertEqual(len(site.instances()), 2)
        self.for_each(USERS_OF_THE_STORE, trial)

    def test_a_postgresql_that_goes_away_at_the_commit_keeps_all_or_nothing(self):
        model = postgres.new_database()
        model_site(model)
        query(model, DIE_ONCE)

        def trial(site, command):
            name = f"copy{WRITERS.index(command)}"
            query(postgres.url(), f"CREATE DATABASE {name} TEMPLATE {model.rpartition('/')[2]}")
            db = site.env["NETPLACE_DB"] = postgres.url(name)
            before = rows(db)
            again = [f"--provider-command={model_site(model).folder}/provider"]
            done = site.run(command.words + again * command.name.startswith("cloud"))
            if command.measures:
                self.assert_fails(done, "trying again", command.status)
                self.assertEqual(query(db, "SELECT count(*) FROM snapshots WHERE cluster = 'live'"),
                                 [["2"]])
                return
            self.assert_fails(done, "postgresql://.*terminating connection")
            if command.name.startswith("cloud"):
                self.assertEqual(len(site.instances()), 2 * (command.name == "cloud acquire"))
            else:
                self.assertEqual(rows(db), before)
        self.for_each(WRITERS, trial, model)

    def test_two_at_once_both_finish_or_one_is_told_why_not(self):
        def trial(site, command):
            rivals = [site.start(command.words) for _ in range(2)]
            said = [rival.communicate(timeout=200)[1] for rival in rivals]
            self.assertIn(command.status, [rival.returncode for rival in rivals], said)
            for rival, errors in zip(rivals, said):
                if rival.returncode != 0:
                    self.assertEqual(rival.returncode, 1, errors)
                    self.assertRegex(errors, "in use by|working on|is replaced|checked nothing")
            site.contents()
            self.assertEqual(query(site.db, "SELECT count(*) - count(DISTINCT host)"
                                            " FROM reservations"), [["0"]])
        self.for_each(USERS_OF_THE_STORE, trial)


class Service(FaultTest):
    def setUp(self):
        self.home = self.site()
        self.env, self.folder = self.home.env, self.home.folder
        self.token = self.home.succeed("token create --role admin").strip()
        self.server = Server(self, prefix=("env", "--ignore-signal=XFSZ"))

    def call(self, method, path, body=None, **more):
        return self.server.call(method, path, body, token=self.token, **more)

    def test_a_deleted_file_is_an_outage_until_it_is_restored(self):
        held = self.call("GET", f"{LAB}/reservations")
        self.home.db.rename(self.folder / "backup")
        self.call("GET", "/readyz", status=503)
        self.call("POST", f"{LAB}/placements", {"nodes": 2, "reserve": True}, status=503)
        self.assertFalse(self.home.db.exists())
        self.assertIn("deleted or replaced", self.server.log.read_text())
        shutil.copy(self.folder / "backup", self.home.db)
        self.assertEqual(self.call("GET", f"{LAB}/reservations"), held)

    def test_an_empty_store_in_its_place_opens_nothing(self):
        self.home.db.unlink()
        self.home.succeed("tenant list")
        self.server.call("POST", "/v1/tokens", {"role": "admin"}, status=401)

    def test_a_file_that_is_cut_short_is_an_outage(self):
        os.truncate(self.home.db, 8192)
        self.call("POST", f"{LAB}/placements", {"nodes": 2, "reserve": True}, status=503)
        self.call("GET", "/healthz")

    def test_a_full_disk_refuses_writes_until_there_is_room(self):
        tree = (self.folder / "tree.json").read_text()
        writes = [("POST", f"{LAB}/placements", {"nodes": 2, "reserve": True}, 200),
                  ("POST", f"{LAB}/placements/1/renew", {"ttl": "9h"}, 200),
                  ("PATCH", f"{LAB}/hosts/h1/labels", {"pool": "a"}, 200),
                  ("POST", f"{LAB}/snapshots", tree, 201), ("POST", "/v1/tokens", {}, 201),
                  ("PUT", "/v1/tenants/a", {}, 200), ("DELETE", f"{LAB}/placements/1", None, 200)]
        before = self.home.contents()
        most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        resource.prlimit(self.server.process.pid, resource.RLIMIT_FSIZE, (0, most))
        for *request, _ in writes:
            self.assertIn("File too large", self.call(*request, status=503)["detail"])
        self.assertEqual(len(self.call("GET", f"{LAB}/reservations")["items"]), 1)
        self.assertEqual(self.home.contents(), before)
        resource.prlimit(self.server.process.pid, resource.RLIMIT_FSIZE, (most, most))
        for *request, status in writes:
            self.call(*request, status=status)

    def test_bodies_that_are_cut_short_or_huge_store_nothing(self):
        before = self.home.contents()
        tree = (self.folder / "tree.json").read_text()
        self.call("POST", f"{LAB}/snapshots", tree[:-9], status=400)
        sender = self.server.connect()
        sender.request("POST", f"{LAB}/snapshots", tree, {
            "Authorization": f"Bearer {self.token}", "Content-Length": str(len(tree) + 1)})
        sender.close()
        dense = '{"NodeNames": [' + "0," * 3_000_000 + "0]}"
        self.assertIn("values", self.call("POST", f"{LAB}/extender/filter", dense,
                                          status=400)["detail"])
        self.server.stop()
        self.assertEqual(self.home.contents(), before)
