"""Holding hosts through the API, on both databases."""

import itertools
import json
import random
import re
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

from tests.support.postgres import Postgres, query
from tests.support.program import ProgramTest
from tests.support.server import Server, wait_for
from tests.support.topologies import numbered

LAB = "/v1/clusters/lab"
PLACEMENTS = f"{LAB}/placements"
postgres = None


def setUpModule():
    global postgres
    postgres = Postgres()
    unittest.addModuleCleanup(postgres.close)


class OnSqlite(ProgramTest):
    def database(self):
        return self.env["NETPLACE_DB"]

    def setUp(self):
        super().setUp()
        self.db = self.env["NETPLACE_DB"] = self.database()
        self.server = Server(self)
        self.upload(numbered(4, 4))

    def upload(self, topology, **more):
        self.server.call("POST", f"{LAB}/snapshots", topology, status=201, **more)

    def reserve(self, nodes, status=200, token=None, **options):
        body = {"nodes": nodes, "effort": "fast", "reserve": True, **options}
        return self.server.call("POST", PLACEMENTS, body, status=status, token=token)

    def token(self, tenant, role="user"):
        return self.netplace("token", "create", "--tenant", tenant, "--role", role).stdout.strip()

    def test_hosts_are_held_all_or_none_until_released(self):
        first = self.reserve(10, tags={"job": "a'b"}, spares=2)
        self.assertEqual(self.server.call("GET", f"{PLACEMENTS}/{first['id']}"), first)
        self.assertEqual(first["tags"], {"job": "a'b"})
        (listed,) = self.server.call("GET", f"{LAB}/reservations")["items"]
        self.assertEqual(listed, {key: first[key] for key in (*listed, "hosts", "spares")})
        self.assertEqual(self.reserve(5, status=409)["code"], "no-fit")
        self.netplace("place", "--nodes", 5, status=3)
        rest = self.reserve(4, effort="default")
        self.assertNotIn(first["hosts"][0], str(rest))
        self.assertEqual(len({*first["hosts"], *first["spares"], *rest["hosts"]}), 16)
        for _ in range(2):
            released = self.server.call("DELETE", f"{PLACEMENTS}/{first['id']}")
            self.assertEqual(released["state"], "released")
        self.server.call("POST", f"{PLACEMENTS}/{first['id']}/renew", status=409)
        self.assertEqual(len(self.reserve(12)["hosts"]), 12)

    def test_hosts_stay_held_under_another_spelling(self):
        self.reserve(10)
        self.upload(json.loads(re.sub(r"r\dh", lambda m: m[0].upper(), json.dumps(numbered(4, 4)))))
        self.reserve(7, status=409)
        self.reserve(6)

    def test_a_hold_expires_unless_it_is_renewed(self):
        kept = self.reserve(8, ttl="10m")
        renewed = self.server.call("POST", f"{PLACEMENTS}/{kept['id']}/renew", {"ttl": "2h"})
        self.assertGreater(renewed["expires"], kept["expires"])
        brief = f"{PLACEMENTS}/{self.reserve(8, ttl='1s')['id']}"
        wait_for(lambda: self.server.call("GET", brief)["state"] == "expired", "the expiry")
        self.server.call("POST", f"{brief}/renew", status=409)
        self.assertFalse({*self.reserve(8)["hosts"]} & {*kept["hosts"]})

    def test_a_renewal_is_for_as_long_as_was_first_asked(self):
        held = self.reserve(8, ttl="48h")
        renewed = self.server.call("POST", f"{PLACEMENTS}/{held['id']}/renew")
        self.assertGreaterEqual(renewed["expires"], held["expires"])

    def test_a_machine_is_not_held_through_two_clusters(self):
        snapshot = self.server.call("GET", f"{LAB}/snapshots/newest")
        self.server.call("POST", "/v1/clusters/namesakes/snapshots", snapshot, status=201)
        for host in snapshot["hosts"]:
            host["identity"] = f"machine-{host['name']}"
        self.upload(snapshot)
        renamed = re.sub(r'"(r\dh\d)"', r'"other-\1"', json.dumps(snapshot))
        self.server.call("POST", "/v1/clusters/twin/snapshots", renamed, status=201)
        held = self.reserve(10)
        body = {"nodes": 7, "reserve": True}
        self.server.call("POST", "/v1/clusters/twin/placements", body, status=409)
        self.server.call("POST", "/v1/clusters/namesakes/placements", body)
        rest = self.server.call("POST", "/v1/clusters/twin/placements", {**body, "nodes": 6})
        self.assertFalse({f"other-{host}" for host in held["hosts"]} & {*rest["hosts"]})
        self.reserve(1, 409)

    def test_a_diagnosis_names_only_a_placement_that_the_job_could_get(self):
        def blames_placement(**more):
            job = {"order_list": "r0h0,r1h0", "allreduce_bytes": "1GiB"}
            layers = self.server.call("POST", f"{LAB}/diagnosis", job, **more)["layers"]
            return any(found["kind"] == "poor-placement" for layer in layers
                       for found in layer["findings"])
        self.upload(numbered(2, 2, uplink=10))
        self.reserve(2, hosts="r[0-1]h0")
        self.assertTrue(blames_placement())
        other = self.reserve(2)
        self.assertFalse(blames_placement())
        self.server.call("DELETE", f"{PLACEMENTS}/{other['id']}")
        for host in other["hosts"]:
            self.server.call("PATCH", f"{LAB}/hosts/{host}/labels", {"pool": "gold"})
        self.netplace("tenant", "set", "ann", "--pools", "gold")
        self.assertFalse(blames_placement(token=self.token("default")))

    def test_long_searches_that_want_the_same_hosts_all_get_their_own(self):
        with ThreadPoolExecutor(8) as clients:
            held = list(clients.map(lambda _: self.reserve(2, effort="default"), range(8)))
        self.assertEqual(len({host for record in held for host in record["hosts"]}), 16)

    def test_long_facts_are_stored_once_and_read_with_the_rest(self):
        snapshot = self.server.call("GET", f"{LAB}/snapshots/newest")
        hosts, wiring = snapshot["hosts"], {"wiring": 'é\t"' * 300}
        for host, facts in zip(hosts, (wiring, {"a": "1"}, {"a": "2", **wiring})):
            host["facts"] = facts
        self.upload(snapshot)
        self.upload(snapshot)
        query(self.db, "UPDATE np_snapshots SET created = 0 WHERE id < 3")
        self.netplace("history", "--keep", "all:1d")
        self.assertEqual(self.netplace_json("export")["hosts"], hosts)
        rows = query(self.db, "SELECT facts FROM hosts WHERE snapshot = 3 AND ordinal < 3 "
                     "ORDER BY ordinal")
        self.assertEqual([json.loads(row[0]) for row in rows], [h["facts"] for h in hosts[:3]])
        self.assertEqual(query(self.db, "SELECT count(*) FROM np_documents"), [["3"]])
        self.assertEqual(query(self.db, "SELECT count(*) FROM np_inventories"), [["1"]])

    def test_a_key_holds_once_however_often_it_is_sent(self):
        def send(effort):
            return self.server.call("POST", PLACEMENTS,
                                    {"nodes": 7, "reserve": True, "effort": effort},
                                    headers={"Idempotency-Key": effort})["id"]
        with ThreadPoolExecutor(8) as clients:
            self.assertEqual(len(set(clients.map(send, ["fast", "default"] * 8))), 2)
        self.assertIn("other options", self.reserve(1, 400, idempotency_key="fast")["detail"])

    def test_a_key_whose_hold_has_ended_fails_the_command(self):
        keyed = "place", "--nodes=2", "--reserve", "--idempotency-key=k", "--format"
        first = json.loads(self.netplace(*keyed, "json").stdout)
        self.netplace("reservation", "release", first["id"])
        for form in "json", "hostfile":
            self.assertEqual(self.netplace(*keyed, form, status=1).stdout, "")

    def test_a_job_file_and_its_models_folder_can_be_reserved(self):
        self.write("jobs/llm/config.json", {
            "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 99,
            "intermediate_size": 128, "num_local_experts": 2, "num_experts_per_tok": 1})
        job = "place", "--job", self.write("jobs/a.json", {
            "nodes": 4, "ep": 2, "model": "llm", "global_batch": 4, "seq_length": 16})
        self.assertEqual(self.netplace_json(*job)["job"],
                         self.netplace_json(*job, "--reserve")["job"])
        self.assertIn("expert all-reduce", self.netplace(*job, "--format=json").stdout)
        self.assertNotIn("expert all-reduce",
                         self.netplace(*job, "--format=json", "--allreduce-bytes=1GiB").stdout)

    def test_setting_a_tenant_changes_only_what_is_given(self):
        def settings(*flags):
            tenant = self.netplace_json("tenant", "set", "default", *flags)
            return tenant.get("max_hosts"), tenant["pools"]
        for number in range(120):  # more than a page of them comes first
            self.server.call("PUT", f"/v1/tenants/a{number}", {})
        self.assertEqual(settings("--pools", "a, b"), (None, ["a", "b"]))
        self.assertIn("pools keep tenant default off 16", self.reserve(1, 409)["detail"])
        self.assertEqual(settings("--max-hosts", 4), (4, ["a", "b"]))
        self.assertEqual(settings("--pools", "c"), (4, ["c"]))
        self.assertEqual(settings("--reset", "--max-hosts", 2), (2, []))

    def test_tenants_are_kept_apart_and_within_pools_and_quotas(self):
        for host in ("r3h0", "r3h1", "r3h2"):
            self.server.call("PATCH", f"{LAB}/hosts/{host}/labels", {"pool": "gold"})
        self.upload(numbered(4, 4))  # labels outlive this
        self.netplace("tenant", "set", "ann", "--max-hosts", 2, "--pools", "gold")
        ann, bob, admin = self.token("ann"), self.token("bob"), self.token("ops", "admin")
        self.reserve(14, 409, bob)
        self.assertIn("quota of 2", self.reserve(3, 422, ann)["detail"])
        self.reserve(2, 403, bob, tenant="ann")
        held = self.reserve(2, token=ann)
        self.assertLess({*held["hosts"]}, {"r3h0", "r3h1", "r3h2"})
        self.reserve(1, 409, ann)
        path = f"{PLACEMENTS}/{held['id']}"
        for method, tail in (("GET", ""), ("DELETE", ""), ("POST", "/renew"), ("POST", "/repair"),
                             ("GET", "/launch")):
            self.server.call(method, path + tail, status=404, token=bob)
        for token, count in ((ann, 1), (bob, 0), (admin, 1)):
            for name in ("reservations", "placements"):
                page = self.server.call("GET", f"{LAB}/{name}", token=token)
                self.assertEqual(len(page["items"]), count)

    def test_a_job_avoids_links_that_others_load_even_after_a_new_snapshot(self):
        for busy, quiet in (("01", "23"), ("23", "01")):
            other = self.reserve(2, hosts=[f"r{rack}h0" for rack in busy])
            shuffled = numbered(4, 4)
            shuffled = {key: dict(reversed(part.items())) for key, part in shuffled.items()}
            self.upload(shuffled)
            chosen = self.reserve(4, reserve=False, hosts="r[0-3]h[1-2]")["hosts"]
            self.assertEqual({host[1] for host in chosen}, set(quiet))
            self.server.call("DELETE", f"{PLACEMENTS}/{other['id']}")
            self.upload(numbered(4, 4))

    def test_a_repair_moves_one_rank_and_takes_over_the_hold(self):
        other, broken = self.reserve(11), self.reserve(4, tags={"job": "x"})
        path = f"{PLACEMENTS}/{broken['id']}"
        mended = self.server.call("POST", f"{path}/repair", {"exclude": [broken["hosts"][1]]})
        (spare,) = {*numbered(4, 4)["hosts"]} - {*other["hosts"], *broken["hosts"]}
        self.assertEqual(mended["hosts"], [broken["hosts"][0], spare, *broken["hosts"][2:]])
        self.assertEqual((mended["state"], mended["tags"]), ("held", {"job": "x"}))
        self.assertEqual(self.server.call("GET", path)["state"], "replaced")
        self.server.call("POST", f"{path}/repair", status=409)

    def test_a_repair_keeps_a_renewal_and_outlasts_a_lowered_quota(self):
        path = f"{PLACEMENTS}/{self.reserve(4, ttl='10min')['id']}"
        renewed = self.server.call("POST", f"{path}/renew", {"ttl": "48h"})
        self.netplace("tenant", "set", "default", "--max-hosts", 3)
        self.server.call("POST", f"{path}/repair", {"spares": 1}, status=409)
        mended = self.server.call("POST", f"{path}/repair", {"exclude": renewed["hosts"][0]})
        self.assertEqual(mended["expires"], renewed["expires"])

    def test_pins_and_requirements_end_with_their_hosts(self):
        record = self.reserve(4, pin=["0=r0h0", "1=r1h0"], require="r[2-3]h0")
        topology = numbered(4, 4)
        topology["hosts"]["r0h0"]["health"] = "unreachable"
        del topology["hosts"]["r2h0"]
        self.upload(topology)
        record = self.server.call("POST", f"{PLACEMENTS}/{record['id']}/repair",
                                  {"exclude": "r3h0"})
        self.assertEqual({*record["hosts"]} & {"r0h0", "r1h0", "r2h0", "r3h0"}, {"r1h0"})
        self.assertEqual((record["options"]["pin"], record["options"].get("require")),
                         (["1=r1h0"], None))

    def test_a_job_can_be_repaired_after_its_failed_hosts_have_left(self):
        record, topology = self.reserve(4), numbered(4, 4)
        first, second = record["hosts"][:2]
        record = self.server.call("POST", f"{PLACEMENTS}/{record['id']}/repair", {"exclude": first})
        del topology["hosts"][first], topology["hosts"][second]
        self.upload(topology)
        mended = self.server.call("POST", f"{PLACEMENTS}/{record['id']}/repair",
                                  {"exclude": second})
        self.assertLess({*mended["hosts"]}, {*topology["hosts"]})
        self.assertEqual(mended["hosts"][2:], record["hosts"][2:])


class OnPostgres(OnSqlite):
    def database(self):
        return postgres.new_database()

    def test_an_outage_is_ridden_out(self):
        held = self.reserve(4)
        postgres.stop()
        try:
            self.server.call("GET", "/healthz")
            self.server.call("GET", "/readyz", status=503)
            self.assertEqual(self.reserve(4, status=503)["code"], "store")
        finally:
            postgres.start()
        self.server.call("GET", "/readyz")
        self.assertEqual(self.server.call("GET", f"{PLACEMENTS}/{held['id']}"), held)

    def test_no_host_is_held_twice_while_a_server_and_the_database_die(self):
        self.upload(numbered(8, 12))
        servers = [self.server, Server(self)]
        holders, lock, stop, acknowledged = {}, threading.Lock(), threading.Event(), []

        def insist(chance, *request, **more):
            while True:
                try:
                    reply = chance.choice(servers).request(*request, **more)
                    if reply.status != 503:
                        return reply
                except (OSError, HTTPException):
                    pass
                time.sleep(0.02)

        def client(number):
            chance = random.Random(number)
            for turn in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
                body = {"nodes": chance.randint(2, 6), "effort": "fast", "reserve": True}
                reply = insist(chance, "POST", PLACEMENTS, body,
                               headers={"Idempotency-Key": f"{number}-{turn}"})
                if reply.status == 409:
                    continue
                hosts, path = reply.body["hosts"], f"{PLACEMENTS}/{reply.body['id']}"
                with lock:
                    self.assertFalse(holders.keys() & hosts)
                    holders.update(dict.fromkeys(hosts, number))
                    acknowledged.append(path)
                stored = insist(chance, "GET", path).body
                self.assertEqual((stored["state"], stored["hosts"]), ("held", hosts))
                with lock:
                    for host in hosts:
                        del holders[host]
                self.assertEqual(insist(chance, "DELETE", path).body["state"], "released")

        def after_more_reservations():
            goal = len(acknowledged) + 100
            wait_for(lambda: len(acknowledged) >= goal or any(run.done() for run in runs), "work")

        with ThreadPoolExecutor(32) as pool:
            runs = [pool.submit(client, number) for number in range(32)]
            try:
                after_more_reservations()
                servers[0].kill()
                after_more_reservations()
                postgres.stop("immediate")
                postgres.start()
                after_more_reservations()
            finally:
                stop.set()
            for run in runs:
                run.result()
        self.assertEqual(query(self.db, "SELECT count(*) FROM reservations"), [["0"]])
        self.assertEqual(query(self.db, "SELECT count(*) FROM np_placements"),
                         [[str(len(acknowledged))]])
