"""The API as a whole: its description, its guards and limits, and the command line on top."""

import json
import os
import re
import socket
import ssl
import subprocess

from tests.support.postgres import query
from tests.support.program import ProgramTest, need
from tests.support.server import OPENAPI, Server, wait_for
from tests.support.topologies import numbered

LAB = "/v1/clusters/lab"
PLACEMENTS = f"{LAB}/placements"
FAST = {"nodes": 4, "effort": "fast"}


class Api(ProgramTest):
    def setUp(self):
        super().setUp()
        self.netplace("import", self.write("tree.json", numbered(3, 4)), "--cluster", "lab")

    def token(self, *options):
        return self.netplace("token", "create", *options).stdout.strip()

    def test_every_operation_answers_as_described(self):
        server = Server(self)
        call = server.call
        self.assertEqual(call("GET", "/v1/clusters")["items"], [call("GET", LAB)])
        self.assertEqual(call("PATCH", f"{LAB}/hosts/r0h1/labels", {"a/b": "c"})["labels"],
                         call("GET", f"{LAB}/hosts/r0h1")["labels"])
        self.assertNotIn("labels", call("GET", f"{LAB}/hosts?snapshot=1")["items"][1])
        upload = call("POST", f"{LAB}/snapshots?merge&metric=latency&unit=us",
                      "host,r0h0,r0h1\nr0h0,,7\nr0h1,8,\n", status=201)
        self.assertEqual((upload["snapshot"], upload["hosts"]), (3, 12))
        self.assertEqual([entry["id"] for entry in call("GET", f"{LAB}/snapshots")["items"]],
                         [3, 2, 1])
        self.assertEqual(call("GET", f"{LAB}/snapshots/newest"), self.netplace_json("export"))
        self.assertEqual(len(call("GET", f"{LAB}/history?limit=1")["snapshots"]), 1)
        self.assertEqual(call("GET", f"{LAB}/snapshots/3/diff?against=1"),
                         self.netplace_json("diff", 1, 3, "--server", server.url))
        placed = call("POST", PLACEMENTS, {**FAST, "reserve": True, "gpus_per_node": 8})
        self.assertEqual((placed["snapshot"], len({host[:2] for host in placed["hosts"]})), (3, 1))
        path = f"{PLACEMENTS}/{placed['id']}"
        self.assertEqual(call("GET", f"{path}/launch"),
                         "".join(f"{host} slots=8\n" for host in placed["hosts"]))
        self.assertEqual(call("GET", PLACEMENTS), call("GET", f"{LAB}/reservations"))
        call("POST", f"{path}/renew")
        mended = call("POST", f"{path}/repair")
        self.assertEqual(mended["hosts"], call("GET", path)["hosts"])
        self.assertEqual(len(call("POST", f"{LAB}/diagnosis")["layers"]), 4)
        self.assertIn("<svg", call("POST", f"{LAB}/report"))
        self.assertTrue(call("POST", f"{LAB}/plan", {
            "nodes": 2, "gpus_per_node": 2, "gpu": "h100", "parameters": "1B", "global_batch": 8,
            "seq_length": 512})["layouts"])
        self.assertEqual(len(call("GET", f"{LAB}/summary")["hosts"]), 12)
        self.assertEqual(call("PATCH", f"{LAB}/history", {"pin": 2})["pinned"], 2)
        self.assertEqual([call("PUT", "/v1/tenants/ann", {"max_hosts": 0})],
                         call("GET", "/v1/tenants")["items"])
        self.assertEqual(call("GET", "/v1/tenants/-")["held_hosts"], 4)
        self.assertLess({"step_seconds", "given", "bottleneck", "replacements"},
                        {*mended} & {*OPENAPI["components"]["schemas"]["Placement"]["properties"]})
        self.assertIn("netplace_reserved_hosts 4\n", call("GET", "/metrics"))
        call("DELETE", f"{PLACEMENTS}/{mended['id']}")
        served = call("GET", "/v1/openapi.json")["paths"]["/v1/clusters/{cluster}/placements"]
        options = served["post"]["requestBody"]["content"]["application/json"]["schema"]
        self.assertIn("allreduce_bytes", options["properties"])
        self.assertNotIn("model", options["properties"])
        call("GET", "/healthz")
        call("GET", "/readyz")
        token = call("POST", "/v1/tokens", {"role": "admin"}, status=201)["token"]
        self.assertNotIn("token", call("GET", "/v1/tokens", token=token)["items"][0])
        call("DELETE", "/v1/tokens/1", token=token)
        # Measuring and the extender have test files of their own.
        described = {operation["operationId"] for path, operations in OPENAPI["paths"].items()
                     for operation in operations.values()
                     if not re.search("probes|checks|verifications|acceptances|extender", path)}
        self.assertEqual(server.succeeded, described)

    def test_lists_page(self):
        server = Server(self)
        ids = [server.call("POST", PLACEMENTS, FAST)["id"] for _ in range(10)]
        for path, key, expected in ((PLACEMENTS, "id", ids[::-1]),
                                    (f"{LAB}/hosts", "name", list(numbered(3, 4)["hosts"]))):
            pages = [server.call("GET", f"{path}?limit=5")]
            while "next" in pages[-1]:
                pages.append(server.call("GET", f"{path}?limit=5&cursor={pages[-1]['next']}"))
            self.assertEqual([item[key] for page in pages for item in page["items"]], expected)
            self.assertTrue(pages[-1]["items"])

    def test_bad_requests_get_problems(self):
        server = Server(self)
        for body, words in (("{", "not valid JSON"), ("[]", "object"), ({"node": 4}, "mean nodes"),
                            ({"nodes": -1}, "whole number"), ("[" * 999, "nested"),
                            ({**FAST, "hosts": "tree.json"}, "no host tree.json"),
                            ({**FAST, "job": "tree.json"}, "cannot set job"),
                            ({**FAST, "ttl": "0s"}, "ttl must"), ({**FAST, "tags": [1]}, "tags")):
            self.assertIn(words, server.call("POST", PLACEMENTS, body, status=400)["detail"])
        for path, status in (("/v1/clusters/none/hosts", 404), ("/v1/clusters/a%27b", 400),
                             ("/v2", 404), (f"{PLACEMENTS}/x", 400), (f"{LAB}/hosts/%00", 404),
                             (f"{LAB}/hosts?pool=a", 400), (f"{PLACEMENTS}?state=held", 400),
                             (f"{LAB}/hosts?limit=%ff", 400), (f"{LAB}/snapshots/9", 404)):
            server.call("GET", path, status=status)
        self.assertEqual(server.request("PUT", PLACEMENTS).headers["Allow"], "POST, GET")

    def test_bodies_rates_and_connections_are_bounded(self):
        server = Server(self, "--max-rate", 3, "--max-connections", 8)
        server.call("POST", PLACEMENTS, b" " * (20 << 20), status=413)
        server.call("POST", PLACEMENTS, iter([b" " * 65536] * 20), status=413)
        server.call("POST", PLACEMENTS, status=413, headers={"Content-Length": str(1 << 40)})
        wait_for(lambda: server.request("GET", LAB).status == 429, "the limit on the rate")
        idle = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(8)]
        self.assertEqual(server.request("GET", "/healthz").headers["Retry-After"], "1")
        for connection in idle:
            connection.close()
        wait_for(lambda: server.request("GET", "/healthz").status == 200, "a free connection")

    def test_a_jobs_size_is_bounded_on_every_route(self):
        server = Server(self)
        for path in (PLACEMENTS, f"{LAB}/diagnosis", "/ui/clusters/lab/report"):
            server.call("POST", path, {**FAST, "require": ["r[0-2]h[0-3]"] * 30000}, status=413)
            server.call("POST", path, {"nodes": 1 << 30}, status=413)
        server.call("POST", "/v1/clusters/lab/diagnosis", {"order_list": "r[1-999999]"}, status=413)

    def test_a_client_that_dribbles_is_dropped(self):
        server = Server(self, "--client-timeout", "1s")
        for start in (b"GET /healthz HTTP/1.1\r\nX: ",
                      b"POST /v1/tokens HTTP/1.1\r\nContent-Length: 60000\r\n\r\n"):
            with socket.create_connection(("127.0.0.1", server.port)) as slow:
                slow.sendall(start)
                with self.assertRaises(ConnectionError):
                    wait_for(lambda: slow.sendall(b"x"), "the server to hang up")

    def test_repair_and_diagnose_work_through_a_server(self):
        server = ("--server", Server(self).url)
        job = ("--order", self.write("order", "r0h0 slots=8\nr1h0 slots=8\nr0h1 slots=8\n"),
               "--allreduce-bytes", "1GiB")
        for form in ("text", "json"):
            self.assertEqual(self.netplace("diagnose", *job, "--format", form, *server).stdout,
                             self.netplace("diagnose", *job, "--format", form).stdout)
        self.assertIn("--placement", self.netplace("repair", *job, *server, status=2).stderr)
        for where in (server, ()):
            placed = self.netplace_json("place", "--nodes", 3, "--reserve", *where)
            mended = self.netplace("repair", "--placement", placed["id"], "--exclude",
                                   placed["hosts"][0], *where).stdout
            held = self.netplace_json("reservation", "list")[0]
            self.assertEqual([line.split()[0] for line in mended.splitlines()], held["hosts"])
            self.assertEqual((held["replaces"], held["hosts"][1:]),
                             (placed["id"], placed["hosts"][1:]))

    def test_pages_of_other_sites_are_refused(self):
        server = Server(self)
        for headers in ({"Origin": "https://other.example"}, {"Origin": "null"},
                        {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "cross-site"},
                        {"Host": "other.example", "Origin": "http://other.example"}):
            server.call("POST", PLACEMENTS, FAST, status=403, headers=headers)
        server.call("POST", PLACEMENTS, FAST,
                    headers={"Origin": server.url, "Sec-Fetch-Site": "same-origin"})

    def test_without_tokens_only_the_owner_is_trusted(self):
        server = Server(self)
        server.call("GET", LAB, status=401, headers={"X-Forwarded-For": "192.0.2.1"})
        need(os.geteuid() == 0, "root, to ask as another user")
        for url, status in (server.url, "401"), (Server(self, "--anonymous=reader").url, "200"):
            told = subprocess.run(["curl", "-qso/dev/null", "-w%{http_code}", url + LAB], text=True,
                                  user="nobody", env={"PATH": os.defpath}, capture_output=True)
            self.assertEqual(told.stdout, status)

    def test_tokens_have_roles_and_are_stored_hashed(self):
        refusal = self.netplace("serve", "--listen", "0.0.0.0:0", status=2)
        self.assertIn("no tokens", refusal.stderr)
        server = Server(self)
        reader, lapsed = self.token("--role", "reader"), self.token("--expires-in", "0s")
        self.assertNotIn(reader[3:].encode(), (self.folder / "netplace.db").read_bytes())
        for token, status in ((None, 401), ("np_0", 401), (lapsed, 401), (reader, 403)):
            server.call("POST", PLACEMENTS, FAST, status=status, token=token)
        server.call("GET", LAB, token=reader)
        self.netplace("token", "revoke", 1)
        self.netplace("token", "revoke", 2)
        server.call("GET", LAB, status=401, token=reader)
        server.call("GET", LAB, status=401)

    def test_a_request_that_has_begun_is_answered_before_the_server_stops(self):
        server = Server(self)
        body = json.dumps({**FAST, "reserve": True}).encode()
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(f"POST {PLACEMENTS} HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue"
                           f"\r\nContent-Length: {len(body)}\r\n\r\n".encode())
            self.assertIn(b" 100 ", client.recv(4096))
            server.process.terminate()

            def refuses():
                with socket.socket() as other:
                    return other.connect_ex(("127.0.0.1", server.port))
            wait_for(refuses, "the port to close")
            client.sendall(body)
            self.assertIn(b" 200 ", client.recv(4096))
        self.assertEqual(server.process.wait(60), 0)
        self.assertEqual(query(self.env["NETPLACE_DB"], "SELECT count(*) FROM reservations"),
                         [["4"]])

    def test_commands_that_read_or_place_give_the_same_through_a_server(self):
        self.netplace("import", "tree.json", "--cluster", "lab")
        self.netplace("history", "--pin", 1)
        dry_run = "--gpus-per-node=2", "--launcher=ssh", "--dry-run", "--", "train"
        commands = [("history",), ("history", "--limit=1", "--format=json"),
                    ("history", "--limit=0"),
                    ("report", "--order=r0h0,r1h0"), ("report", "--nodes=4", "--format=json"),
                    ("run", "--nodes=5", "--exclude=r0h0", *dry_run),
                    ("run", "--order=r1h1,stranger", *dry_run)]
        local = [self.netplace(*command).stdout for command in commands]
        self.env.update(NETPLACE_SERVER=Server(self).url,
                        NETPLACE_DB=str(self.folder / "unused.db"))
        self.assertEqual([self.netplace(*command).stdout for command in commands], local)
        self.assertNotIn("pinned", self.netplace_json("history", "--unpin"))
        self.assertFalse((self.folder / "unused.db").exists())

    def test_the_command_line_works_through_a_server_with_tls(self):
        subprocess.run("openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem "
                       "-subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(),
                       cwd=self.folder, check=True, capture_output=True)
        self.netplace("serve", "--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key",
                      "cert.pem", status=2)
        server = Server(self, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
        server.tls = ssl.create_default_context(cafile=self.folder / "cert.pem")
        server.call("GET", "/healthz")
        job = ("--job", self.write("job.json", {"nodes": 6}), "--hosts", "r[0-1]h[0-2]")
        local = [self.netplace(*command) for command in (
            ("place", *job), ("export", "--format", "slurm"), ("show", "--format", "json"))]
        self.env.update(NETPLACE_API_TOKEN=self.token("--role", "admin"),
                        NETPLACE_SERVER=server.url, NETPLACE_DB=str(self.folder / "unused.db"))
        self.assertIn("certificate", self.netplace("place", *job, status=1).stderr)
        self.env["NETPLACE_CA_FILE"] = "cert.pem"
        self.assertEqual(self.netplace("place", *job, "--reserve").stdout, local[0].stdout)
        self.assertEqual(self.netplace("export", "--format", "slurm").stdout, local[1].stdout)
        self.assertEqual(self.netplace_json("show"), json.loads(local[2].stdout))
        self.netplace("place", *job, status=3)
        (held,) = self.netplace_json("reservation", "list")
        self.netplace("reservation", "renew", held["id"], "--ttl", "2h")
        self.assertIn("released", self.netplace("reservation", "release", held["id"]).stdout)
        self.netplace("import", "tree.json", status=2)
        self.assertEqual(self.netplace_json("import", "tree.json", "--cluster", "b")["hosts"], 12)
        self.assertFalse((self.folder / "unused.db").exists())
