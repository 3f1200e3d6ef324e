"""Random requests get one answer from the command line, --server, HTTP and C, whether or not they
carry a tag or hold their hosts."""

import ctypes
import json
import random
import re
import subprocess
import sys
from ctypes import byref, c_char_p, c_int64, c_void_p

from tests.support.program import BUILD, NETPLACE, SOURCE, ProgramTest, with_library
from tests.support.server import Server
from tests.support.topologies import dealt, racks

REQUESTS = 200
OLDER, NEWER = [f"a{n:02}" for n in range(24)], [f"b{n:02}" for n in range(12)]
RECORD_KEYS = {"id", "cluster", "tenant", "created", "state", "expires", "tags", "options",
               "explanation"}
MANNERS = {}, {"tag": ["x=y"]}, {"reserve": True}


def draw(chance):
    stages = chance.choice([1, 1, 2])
    request = {"nodes": stages * chance.randint(1, 6), "pp": stages, "seed": chance.randrange(9),
               "effort": chance.choice(["fast", "fast", "default"])}
    hosts = NEWER
    if chance.random() < 0.7:
        hosts = chance.choice([OLDER, NEWER])
        listed = chance.sample(hosts, chance.randint(6, len(hosts)))
        request["hosts"] = ",".join(listed + ["stranger"] * (chance.random() < 0.2))
    extras = {"allreduce_bytes": "2GiB", "gpus_per_node": 4, "spares": 1, "objective": "sum",
              "exclude": [chance.choice(hosts)], "prefer_within": "rack", "tenant": "ann",
              "collective": "tree", "pin": [f"0={chance.choice(hosts)}"]}
    request |= {key: value for key, value in extras.items() if chance.random() < 0.2}
    if stages > 1:
        request |= {"allreduce_bytes": "2GiB", "pipeline_bytes": "1GiB"}
    return request


def in_fields(answer):
    """A refusal of the command line, as one who wrote JSON is to read it."""
    if not isinstance(answer, str):
        return answer
    return re.sub(r"--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), answer)


def decision(answer):
    return {key: value for key, value in answer.items() if key not in RECORD_KEYS}


def place_in_c():
    """Prints the answer, or the error's message, to each line of standard input."""
    library = ctypes.CDLL(BUILD / "libnetplace.so")
    library.np_ranking_json.restype, library.np_ranking_id.restype = c_char_p, c_int64
    session, ranking, error = c_void_p(), c_void_p(), ctypes.create_string_buffer(1028)
    assert library.np_session_open(None, None, byref(session), error) == 0
    for line in sys.stdin.buffer:
        if library.np_session_place(session, line, byref(ranking), error) != 0:
            print(json.dumps(ctypes.string_at(ctypes.addressof(error) + 4).decode()))
            continue
        print(json.dumps(decision(json.loads(library.np_ranking_json(ranking)))))
        if record := library.np_ranking_id(ranking):
            assert library.np_session_release(session, c_int64(record), error) == 0


class OneAnswer(ProgramTest):
    def setUp(self):
        super().setUp()
        self.server = Server(self)
        for name, hosts in ("older", OLDER), ("newer", NEWER):
            cluster = f"/v1/clusters/{name}"
            self.server.call("POST", f"{cluster}/snapshots", racks(dealt(hosts, 3)), status=201)
            for host in hosts[:4]:
                self.server.call("PATCH", f"{cluster}/hosts/{host}/labels", {"pool": "gold"})
            self.server.call("POST", f"{cluster}/placements",
                             {"nodes": 2, "hosts": hosts[4:6], "reserve": True})
        self.netplace("tenant", "set", "ann", "--pools", "gold")

    def settle(self, answer):
        if answer.get("state") == "held":
            self.server.call("DELETE", f"/v1/clusters/-/placements/{answer['id']}")
        return decision(answer)

    def by_command(self, request, *more):
        flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
                 for key, values in request.items()
                 for value in (values if isinstance(values, list) else [values])]
        done = subprocess.run([NETPLACE, "place", "--format=json", *flags, *more],
                              env=self.env, capture_output=True, text=True, timeout=300)
        if done.returncode != 0:
            return done.stderr.splitlines()[-1].removeprefix("netplace: ")
        return self.settle(json.loads(done.stdout))

    def by_http(self, request):
        reply = self.server.request("POST", "/v1/clusters/-/placements", request)
        if reply.status != 200:
            return reply.body.get("detail_in_flags", reply.body["detail"])
        return self.settle(reply.body)

    def test_every_interface_gives_the_same_answer(self):
        chance = random.Random(1)
        requests = [draw(chance) for _ in range(REQUESTS)]
        answers = [self.by_command(request) for request in requests]
        self.assertIn(sum(isinstance(answer, dict) for answer in answers), range(100, REQUESTS))
        for request, answer in zip(requests, answers):
            self.assertEqual(self.by_command(request | chance.choice(MANNERS[1:])), answer, request)
            self.assertEqual(self.by_command(request | chance.choice(MANNERS),
                                             "--server", self.server.url), answer, request)
            self.assertEqual(self.by_http(request | chance.choice(MANNERS)), answer, request)
        printed = subprocess.check_output(
            [*with_library(), sys.executable, "-Bm", "tests.ops.test_interfaces"], cwd=SOURCE,
            input="\n".join(json.dumps(request | chance.choice(MANNERS)) for request in requests),
            env={**self.env, "NETPLACE_BUILD": str(BUILD)}, text=True, timeout=300)
        for request, answer, line in zip(requests, answers, printed.splitlines(), strict=True):
            self.assertEqual(json.loads(line), in_fields(answer), request)

    def test_the_given_order_holds_and_pools_count(self):
        best = self.by_command({"nodes": 6, "hosts": "a[06-23]"})["hosts"]
        again = self.by_http({"nodes": 6, "hosts": best + ["stranger"], "reserve": True})
        self.assertEqual(again["given"]["step_seconds"], again["step_seconds"])
        self.assertIn("never measured: stranger", " ".join(again["notes"]))
        self.assertEqual(sorted(self.by_command({"nodes": 6})["hosts"]), NEWER[6:])
        self.assertEqual(sorted(self.by_command({"nodes": 4, "tenant": "ann"})["hosts"]), NEWER[:4])


if __name__ == "__main__":
    place_in_c()
