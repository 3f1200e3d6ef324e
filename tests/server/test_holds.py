"""What must not end a hold, get round one, or keep one from being renewed."""

import contextlib
import json
import sqlite3
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor

from tests.support.postgres import Postgres, query
from tests.support.program import NETPLACE, ProgramTest
from tests.support.server import Server
from tests.support.topologies import numbered

LAB = "/v1/clusters/lab"
PLACEMENTS = f"{LAB}/placements"
postgres = None
FAST_CLOCK = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int failed = syscall(SYS_clock_gettime, clock, now);
    now->tv_sec += clock == CLOCK_REALTIME ? 7200 : 0;
    return failed;
}
struct timeval { long seconds, microseconds; };
int gettimeofday(struct timeval *now, void *zone)
{
    int failed = syscall(SYS_gettimeofday, now, zone);
    now->seconds += 7200;
    return failed;
}
"""


def setUpModule():
    global postgres
    postgres = Postgres()
    unittest.addModuleCleanup(postgres.close)


class OnServer(ProgramTest):
    def database(self):
        return self.env["NETPLACE_DB"]

    def setUp(self):
        super().setUp()
        self.env["NETPLACE_DB"] = self.database()
        self.server = Server(self)
        self.upload(numbered(4, 4))

    def upload(self, topology):
        self.server.call("POST", f"{LAB}/snapshots", topology, status=201)

    def reserve(self, nodes, status=200, **options):
        body = {"nodes": nodes, "effort": "fast", "reserve": True, **options}
        return self.server.call("POST", PLACEMENTS, body, status=status)

    def repair(self, record, **options):
        return self.server.call("POST", f"{PLACEMENTS}/{record['id']}/repair", options)


class Holds(OnServer):
    def test_a_cluster_that_nobody_named_does_not_free_held_hosts(self):
        held = self.reserve(16)
        table = "host,r0h0,r0h1,new\nr0h0,,5,5\nr0h1,5,,5\nnew,5,5,\n"
        imported = self.netplace_json("import", self.write("pairs.csv", table), "--unit=Gbit/s")
        self.assertNotEqual(imported["cluster"], "lab")
        self.netplace("place", "--nodes=2", "--reserve", status=3)
        refusal = self.netplace("probe", "--hosts=r0h0,r0h1,new", "--rsh=false", status=1)
        self.assertIn("would slow running jobs", refusal.stderr)
        self.assertEqual([record["id"] for record in self.netplace_json("reservation", "list")],
                         [held["id"]])
        self.assertEqual(self.netplace_json("reservation", "renew", held["id"])["state"], "held")
        self.assertEqual(self.netplace("reservation", "show", held["id"]).stdout.split()[::2],
                         held["hosts"])
        self.netplace("reservation", "release", held["id"])
        self.netplace("place", "--nodes=2", "--reserve")

    def test_releasing_a_replaced_id_names_the_one_that_holds(self):
        first = self.reserve(4)
        second = self.repair(first, exclude=first["hosts"][0])
        third = self.repair(second, exclude=first["hosts"][1])
        for method, tail in ("DELETE", ""), ("POST", "/renew"), ("POST", "/repair"):
            problem = self.server.call(method, f"{PLACEMENTS}/{first['id']}{tail}", status=409)
            self.assertEqual(problem["reason"], "replaced")
            self.assertIn(f"passed to placement {third['id']}", problem["detail"])
        self.server.call("DELETE", f"{PLACEMENTS}/{third['id']}")
        self.server.call("DELETE", f"{PLACEMENTS}/{first['id']}")
        problem = self.server.call("POST", f"{PLACEMENTS}/{third['id']}/renew", status=409)
        self.assertEqual((problem["code"], problem["reason"]), ("conflict", "hold-ended"))

    def test_every_domain_of_a_job_gets_a_spare_that_can_stand_in(self):
        topology = numbered(4, 6)
        for name, host in topology["hosts"].items():
            host["labels"] = {"nvlink-domain": name[:2]}
        self.upload(topology)
        for rule in {"nvlink_hosts": 4}, {"spread": "rack", "hosts": "r[0-1]h[0-5]"}:
            job = self.reserve(8, spares=2, **rule)
            self.assertEqual(sorted(host[:2] for host in job["spares"]),
                             sorted({host[:2] for host in job["hosts"]}))
            others = self.reserve(14)
            mended = self.repair(job, exclude=[job["hosts"][0], job["hosts"][-1]])
            self.assertEqual({*mended["hosts"]} - {*job["hosts"]}, {*job["spares"]})
            for record in others, mended:
                self.server.call("DELETE", f"{PLACEMENTS}/{record['id']}")
        self.assertIn("1 of the job's 2 have none",
                      self.reserve(8, spares=1, nvlink_hosts=4)["explanation"])

    def test_a_repair_uses_the_spares_that_are_held_and_keeps_the_rest(self):
        neighbour = self.reserve(2, hosts="r0h[2-3]")
        job = self.reserve(2, require="r0h[0-1]", spares=2)
        self.server.call("DELETE", f"{PLACEMENTS}/{neighbour['id']}")
        mended = self.repair(job, exclude="r0h1")
        self.assertLess({*mended["hosts"]} - {"r0h0"}, {*job["spares"]})
        self.assertLess({*job["spares"]}, {*mended["hosts"], *mended["spares"]})

    def test_a_pool_outlives_an_import_that_has_no_labels(self):
        labelled = numbered(4, 4)
        for host in "r3h0", "r3h1":
            labelled["hosts"][host]["labels"] = {"pool": "gold"}
        self.upload(labelled)
        self.netplace("tenant", "set", "ann", "--pools", "gold")
        self.upload(numbered(4, 4))
        self.netplace("place", "--nodes=15", status=3)
        self.assertEqual(sorted(self.reserve(2, tenant="ann")["hosts"]), ["r3h0", "r3h1"])
        del labelled["hosts"]["r3h1"]["labels"]
        self.upload(labelled)
        self.assertNotIn("labels", self.server.call("GET", f"{LAB}/hosts/r3h1"))

    def test_measurements_of_some_hosts_do_not_drop_the_others(self):
        pair = self.write("pair.csv", "host,r0h0,r0h1\nr0h0,,5\nr0h1,5,\n"), "--unit=Gbit/s"
        for where in (), ("--cluster=lab",), ("--cluster=lab", "--server", self.server.url):
            imported = self.netplace_json("import", *pair, *where)
            self.assertEqual((imported["cluster"], imported["hosts"]), ("lab", 16))
        self.assertEqual(self.netplace_json("import", *pair, "--cluster=lab", "--replace")["hosts"],
                         2)

    def test_wiring_that_leaves_hosts_out_says_so(self):
        imported = self.netplace("import", self.write("wiring.json", numbered(3, 4)))
        self.assertIn("have left cluster lab: r3h[0-3]", imported.stderr)

    def test_what_waiting_cannot_help_is_told_from_what_it_can(self):
        self.reserve(6)
        self.assertNotIn("reason", self.reserve(11, 409))
        self.assertEqual(self.reserve(17, 422)["reason"], "never-fits")
        self.assertEqual(self.reserve(16, 422, spares=1)["reason"], "never-fits")
        self.netplace("tenant", "set", "default", "--max-hosts", 8)
        self.assertEqual(self.reserve(3, 409)["reason"], "quota")
        self.assertEqual(self.reserve(9, 422)["reason"], "never-fits")

    def test_the_quota_is_checked_before_the_search(self):
        self.netplace("tenant", "set", "default", "--max-hosts", 2)
        self.assertIn("quota of 2", self.reserve(8, 422, within="rack")["detail"])

    def test_what_a_record_keeps_is_bounded(self):
        self.assertIn("8192 bytes", self.reserve(1, 413, tags={"a": "x" * 8192})["detail"])
        self.assertIn("at most", self.reserve(1, 413, gpu_model="x" * 200_000)["detail"])
        self.assertEqual(self.server.call("GET", PLACEMENTS)["items"], [])

    def test_a_launch_file_outlasts_a_host_and_its_snapshot(self):
        held, topology = self.reserve(4), numbered(4, 4)
        del topology["hosts"][held["hosts"][1]]
        self.upload(topology)
        launch = f"{PLACEMENTS}/{held['id']}/launch"
        self.assertEqual(self.server.call("GET", launch).split()[::2], held["hosts"])
        query(self.env["NETPLACE_DB"], "UPDATE np_snapshots SET created = 0 WHERE id = 1")
        self.netplace("history", "--keep", "all:1d")
        self.server.call("GET", f"{LAB}/snapshots/1", status=404)
        self.assertEqual(self.server.call("GET", launch).split()[::2], held["hosts"])

    def test_a_token_that_nobody_saw_is_revoked(self):
        with open("/dev/full", "w") as full:
            done = subprocess.run([NETPLACE, "token", "create"], env=self.env, stdout=full,
                                  stderr=subprocess.PIPE, text=True)
        self.assertEqual(done.returncode, 1, done.stderr)
        (token,) = self.netplace_json("token", "list")
        self.assertIn("revoked", token)

    def test_verify_keeps_off_reserved_hosts_and_their_links(self):
        held = self.reserve(2, hosts="r[0-1]h0")
        for job in ("--nodes=10",), ("--order", ",".join(held["hosts"])):
            refusal = self.netplace("verify", *job, "--rsh=false", status=1)
            self.assertIn("would slow running jobs", refusal.stderr)


class Operating(OnServer):
    def test_a_tenant_reads_its_own_quota_and_sees_only_its_own_holders(self):
        self.netplace("tenant", "set", "ann", "--max-hosts", 5)
        ours, _ = self.reserve(2, tenant="ann", hosts="r0h[0-1]"), self.reserve(1, hosts="r0h2")
        token = self.netplace("token", "create", "--tenant=ann", "--role=reader").stdout.strip()
        self.server.call("GET", "/v1/tenants/default", token=token, status=403)
        self.env |= {"NETPLACE_API_TOKEN": token, "NETPLACE_SERVER": self.server.url}
        self.assertEqual(self.netplace_json("tenant", "show"),
                         {"name": "ann", "max_hosts": 5, "pools": [], "held_hosts": 2})
        self.assertEqual([(host["switch"], host["gbit"], host["held"], host.get("placement"))
                          for host in self.netplace_json("host", "list")[1:4]],
                         [("rack0", 100, True, ours["id"]), ("rack0", 100, True, None),
                          ("rack0", 100, False, None)])

    def test_a_drained_host_is_replaced_and_stays_out_until_it_is_resumed(self):
        job = self.reserve(4)
        bad = job["hosts"][1]
        self.netplace("host", "drain", bad.upper(), "--reason", "Xid 79")
        self.upload(numbered(4, 4))
        mended = self.repair(job)
        self.assertIn("drained: Xid 79", mended["replacements"][0]["reason"])
        self.reserve(12, 409)
        self.netplace("host", "resume", bad)
        self.assertIn(bad, self.reserve(12)["hosts"])

    def test_lists_are_filtered_by_a_tag(self):
        ids = [self.reserve(1, tags=tags)["id"] for tags in
               ({"job": "a", "team": 'x"%'}, {"job": "ab"}, {"old-job": "a", "team": 'x"%'}, {})]
        self.assertEqual([record["id"] for record in
                          self.netplace_json("reservation", "list", "--tag", "job=a")], ids[:1])
        listed = self.server.call("GET", f"{PLACEMENTS}?tag=team%3Dx%22%25")["items"]
        self.assertEqual([record["id"] for record in listed], [ids[2], ids[0]])

    def test_errors_name_fields_to_requests_and_flags_to_commands(self):
        self.assertRegex(self.reserve(1, 400, gpus_per_node=0)["detail"], "^gpus_per_node ")
        self.assertEqual(self.reserve(1, 400, gpu_per_node=8)["detail"],
                         'there is no field or parameter "gpu_per_node"; '
                         "did you mean gpus_per_node")
        refusal = self.netplace("place", "--nodes=1", "--gpus-per-node=0", "--server",
                                self.server.url, status=2)
        self.assertIn("--gpus-per-node ", refusal.stderr)

    def test_requests_are_logged_without_their_secrets(self):
        server = Server(self, "--access-log", "requests.log")
        token = self.netplace("token", "create", "--tenant=ann").stdout.strip()
        server.call("POST", PLACEMENTS, {"nodes": 2}, token=token)
        server.call("GET", f"{PLACEMENTS}?token={token}", status=401)
        log = (self.folder / "requests.log").read_text()
        self.assertNotIn(token, log)
        self.assertEqual([(line["method"], line["path"], line["status"], line.get("tenant"))
                          for line in map(json.loads, log.splitlines())],
                         [("POST", PLACEMENTS, 200, "ann"), ("GET", PLACEMENTS, 401, None)])


class OnPostgres(Holds, Operating):
    def database(self):
        return postgres.new_database()


class Rivals(OnServer):
    def test_searches_that_overlap_with_uploads_and_each_other_share_no_host(self):
        topology = numbered(16, 16)
        self.upload(topology)

        def client(number):
            if number % 4 == 0:
                return self.upload(topology) or []
            return self.reserve(10, pp=2, pipeline_bytes="1GiB", allreduce_bytes="1GiB")["hosts"]
        with ThreadPoolExecutor(8) as clients:
            held = [host for hosts in clients.map(client, range(32)) for host in hosts]
        self.assertEqual(len(set(held)), 240)

    def test_a_search_needs_no_lock(self):
        with contextlib.closing(sqlite3.connect(self.env["NETPLACE_DB"])) as writer:
            writer.execute("BEGIN IMMEDIATE")
            self.assertIn("largest group has 4", self.reserve(5, 409, within="rack")["detail"])


class Clocks(ProgramTest):
    def test_a_fast_clock_ends_no_hold_in_postgres(self):
        self.env["NETPLACE_DB"] = postgres.new_database()
        self.netplace("import", self.write("wiring.json", numbered(2, 2)))
        first = self.netplace_json("place", "--nodes=2", "--reserve")
        library = self.folder / "fast.so"
        subprocess.run(["cc", "-std=c17", "-D_DEFAULT_SOURCE", "-shared", "-fPIC", "-o", library,
                        self.write("fast.c", FAST_CLOCK)], check=True)
        ahead = "env", f"LD_PRELOAD={library}", "ASAN_OPTIONS=verify_asan_link_order=0"
        second = self.netplace_json("place", "--nodes=2", "--reserve", "--stale-after=1h",
                                    prefix=ahead)
        self.assertIn("stale", " ".join(second["notes"]), "the clock is not ahead")
        self.assertFalse({*first["hosts"]} & {*second["hosts"]})
        self.assertEqual(len(self.netplace_json("reservation", "list")), 2)
