"""Every operation of the table gives one answer on the command line, through --server, over HTTP
and in C. Each interface lives the same story on a store of its own."""

import ctypes
import json
import os
import re
import subprocess
import sys
import urllib.parse
from ctypes import byref, c_char_p, c_void_p

from tests.support.program import BUILD, SOURCE, ProgramTest, with_library
from tests.support.server import Server, wait_for
from tests.support.topologies import numbered

LAB = "/v1/clusters/lab"
JOB = {"nodes": 2, "effort": "fast", "reserve": True, "tag": ["job=a"]}
ORDER = {"order_list": "r0h0,r1h0", "allreduce_bytes": "1GiB"}

# An operation, its route, its operand and its options.
STORY = [
    ("import", f"POST {LAB}/snapshots", "tree.json", {}),
    ("import", f"POST {LAB}/snapshots", "slower.json", {"replace": True}),
    ("cluster list", "GET /v1/clusters", None, {}),
    ("cluster show", f"GET {LAB}", None, {}),
    ("host label", f"PATCH {LAB}/hosts/r0h1/labels", "r0h1", {"drained": "fan", "pool": None}),
    ("host show", f"GET {LAB}/hosts/r0h1", "r0h1", {}),
    ("snapshot list", f"GET {LAB}/snapshots", None, {}),
    ("export", f"GET {LAB}/snapshots/newest", None, {"format": "slurm"}),
    ("show", f"GET {LAB}/summary", None, {"snapshot": 1}),
    ("diff", f"GET {LAB}/snapshots/2/diff", None, {"against": 1, "snapshot": 2}),
    ("diff", f"GET {LAB}/snapshots/newest/diff", None, {"against": 9}),
    ("history set", f"PATCH {LAB}/history", None, {"pin": 2, "keep": "all:1d"}),
    ("history", f"GET {LAB}/history", None, {"limit": 2}),
    ("diagnose", f"POST {LAB}/diagnosis", None, ORDER),
    ("report", f"POST {LAB}/report", None, ORDER | {"history": 0}),
    ("plan", f"POST {LAB}/plan", None, {"nodes": 2, "gpus_per_node": 2, "gpu": "h100",
                                        "parameters": "1B", "global_batch": 8, "seq_length": 512}),
    ("tenant set", "PUT /v1/tenants/default", "default", {"max_hosts": 3}),
    ("place", f"POST {LAB}/placements", None, JOB | {"hosts": "r1h[0-3]"}),
    ("place", f"POST {LAB}/placements", None, JOB),
    ("tenant show", "GET /v1/tenants/default", "default", {}),
    ("tenant list", "GET /v1/tenants", None, {}),
    ("host list", f"GET {LAB}/hosts", None, {}),
    ("reservation renew", f"POST {LAB}/placements/1/renew", "1", {"ttl": "2h"}),
    ("repair", f"POST {LAB}/placements/1/repair", "1", {"exclude": ["r1h0"]}),
    ("reservation show", f"GET {LAB}/placements/2", "2", {}),
    ("reservation launch", f"GET {LAB}/placements/2/launch", "2", {"format": "slurm"}),
    ("reservation list", f"GET {LAB}/reservations", None, {"tag": "job=a"}),
    ("reservation release", f"DELETE {LAB}/placements/1", "1", {}),
    ("reservation release", f"DELETE {LAB}/placements/2", "2", {}),
    ("placement list", f"GET {LAB}/placements", None, {}),
    ("queue list", f"GET {LAB}/probes", None, {}),
    ("queue show", f"GET {LAB}/probes/1", "1", {}),
    ("queue cancel", f"DELETE {LAB}/probes/1", "1", {}),
    ("acceptance list", f"GET {LAB}/acceptances", None, {}),
    ("acceptance show", f"GET {LAB}/acceptances/1", "1", {}),
    ("token create", "POST /v1/tokens", None, {"tenant": "ann", "role": "reader"}),
    ("token revoke", "DELETE /v1/tokens/1", "1", {}),
    ("token list", "GET /v1/tokens", None, {}),
]
MEASURING = [
    ("probe", f"POST {LAB}/probes", None, {"hosts": "n[1-2]", "max_time": "2s"}),
    ("check", f"POST {LAB}/checks", None, {"hosts": "n[1-2]", "busy": "n2"}),
    ("verify", f"POST {LAB}/verifications", None,
     {"nodes": 2, "allreduce_bytes": "1MiB", "repeats": 1}),
    ("accept", f"POST {LAB}/acceptances", None, {"hosts": "n1"}),
]
LAUNCH = {"rsh": "./shell", "interface": "lo", "engine": "tcp", "connect_timeout": "100s"}


def as_flags(options):
    return [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
            for key, values in options.items()
            for value in (values if isinstance(values, list) else [values])]


def parsed(text):
    return json.loads(text) if text[0] in "{[" else text


def timeless(answer):
    text = json.dumps(answer, sort_keys=True, indent=0)
    return re.sub(r"\d{4}-\d\d-\d\d.\d\d:\d\d(:\d\dZ)?|np_[0-9a-f]{64}", "", text)


def call_in_c():
    """Prints the answer, or the error's message, to each call on standard input."""
    library = ctypes.CDLL(BUILD / "libnetplace.so")
    session, result, error = c_void_p(), c_char_p(), ctypes.create_string_buffer(1028)
    assert library.np_session_open(None, b"lab", byref(session), error) == 0
    os.chdir(os.environ["HOME"])
    for operation, operand, options in json.load(sys.stdin):
        operands = (c_char_p * 2)(operand and operand.encode(), None)
        failed = library.np_session_call(session, operation.encode(), operands,
                                         json.dumps(options).encode(), byref(result), error)
        print(json.dumps(ctypes.string_at(ctypes.addressof(error) + 4).decode() if failed
                         else parsed(result.value.decode())))


class EveryInterface(ProgramTest):
    maxDiff = None

    def setUp(self):
        super().setUp()
        self.write("tree.json", numbered(2, 4))
        self.write("slower.json", numbered(2, 4, uplink=40))
        os.chmod(self.write("shell", '#!/bin/sh\nexec sh -c "$2"\n'), 0o755)
        self.env["NETPLACE_CLUSTER"] = "lab"
        self.stores = 0

    def new_store(self):
        self.stores += 1
        self.env["NETPLACE_DB"] = str(self.folder / f"{self.stores}.db")

    def serve(self):
        self.new_store()
        return Server(self, "--anonymous=admin", "--inventory=lab=n[1-2]", *as_flags(LAUNCH))

    def in_c(self, story, more):
        self.new_store()
        calls = [(name, operand, options | more) for name, _, operand, options in story]
        printed = subprocess.check_output(
            [*with_library(), sys.executable, "-Bm", "tests.ops.test_operations"], cwd=SOURCE,
            input=json.dumps(calls), env={**self.env, "NETPLACE_BUILD": str(BUILD)}, text=True,
            timeout=300)
        return [json.loads(line) for line in printed.splitlines()]

    def by_http(self, server, route, operand, options):
        method, path = route.split()
        body = options
        if method in ("GET", "DELETE") or path.endswith("/snapshots"):
            path += "?" + urllib.parse.urlencode(options)
            body = (self.folder / operand).read_text() if method == "POST" else None
        reply = server.request(method, path, body)
        if reply.status >= 400:
            return reply.body.get("detail_in_flags", reply.body["detail"])
        if reply.status == 202:
            entry = f"{LAB}/probes/{reply.body['id']}"
            wait_for(lambda: server.call("GET", entry)["state"] not in ("queued", "running"), entry)
            return server.call("GET", entry)["result"]
        return reply.body.get("items", reply.body) if isinstance(reply.body, dict) else reply.body

    def by_command(self, name, operand, options, *more):
        words = {"host label": ["host", "label", operand, "drained=fan", "pool-"],
                 "history set": ["history", *as_flags(options)],
                 "repair": ["repair", f"--placement={operand}", *as_flags(options)],
                 "reservation launch": ["reservation", "show", operand, *as_flags(options)]}.get(
                     name, [*name.split(), *filter(None, [operand]), *as_flags(options)])
        if name != "report" and "format" not in options:
            words.append("--format=json")
        done = self.netplace(*words, *more, status=None)
        return parsed(done.stdout or done.stderr.strip().removeprefix("netplace: "))

    def test_the_stories_have_every_operation(self):
        table = (SOURCE / "api" / "operations.c").read_text()
        names = set(re.findall(r'^ +ROW\("(.*?)"', table, re.M))
        self.assertEqual({step[0] for step in STORY + MEASURING}, names)
        manual = (SOURCE / "docs" / "api.md").read_text()
        self.assertEqual([name for name in names if f"`{name}`" not in manual], [])

    def test_one_story_has_one_set_of_answers(self):
        answers = self.in_c(STORY, {})
        refused = [step[0] for step, answer in zip(STORY, answers, strict=True)
                   if isinstance(answer, str) and "\n" not in answer]
        self.assertEqual(refused, ["diff", "place", "reservation release", "queue show",
                                   "queue cancel", "acceptance show"])
        direct, behind = self.serve(), self.serve()
        self.new_store()
        for (name, route, operand, options), answer in zip(STORY, map(timeless, answers)):
            self.assertEqual(timeless(self.by_http(direct, route, operand, options)), answer, name)
            for more in (), ("--server", behind.url):
                self.assertEqual(timeless(self.by_command(name, operand, options, *more)), answer,
                                 (name, more))

    def test_measuring_gives_the_same_kind_of_answer(self):
        told = [self.in_c(MEASURING, LAUNCH)]
        server = self.serve()
        told.append([self.by_http(server, *step[1:]) for step in MEASURING])
        for more in ("--server", self.serve().url), as_flags(LAUNCH):
            self.new_store()
            told.append([self.by_command(name, None, options, *more)
                         for name, _, _, options in MEASURING])
        for probe, check, verification, acceptance in told:
            self.assertEqual((acceptance["verdict"], acceptance["id"]), ("unknown", 1))
            self.assertIsInstance(verification, dict)
            self.assertEqual((probe["cluster"], probe["hosts"], probe["snapshot"]), ("lab", 2, 1))
            self.assertEqual((check["snapshot"], check["busy"]),
                             (2, [{"host": "n2", "reason": "--busy lists it"}]))
            self.assertEqual(sorted(verification["chosen"]["hosts"]), ["n1", "n2"])
            self.assertGreater(verification["chosen"]["measured_seconds"], 0)

    def test_a_server_loads_only_its_inventory(self):
        server = self.serve()
        self.netplace("import", "tree.json")
        server.call("POST", f"{LAB}/checks", {"hosts": "r0h0"}, status=403)
        server.call("POST", f"{LAB}/checks", {"webhook": "http://localhost/"}, status=400)
        refused = self.netplace("verify", "--nodes=2", "--server", server.url, status=2)
        self.assertIn("is not in the inventory of cluster lab", refused.stderr)

    def test_slots_reach_a_server(self):
        server = self.serve()
        self.netplace("import", "tree.json")
        hosts = self.write("hosts", "r0h0 slots=2\nr0h1 slots=4\nr1h0 slots=4\n")
        for more in (), ("--server", server.url):
            self.assertEqual(self.netplace("place", "--nodes=2", "--hosts", hosts, *more).stdout,
                             "r0h1 slots=4\nr1h0 slots=4\n")


if __name__ == "__main__":
    call_in_c()
