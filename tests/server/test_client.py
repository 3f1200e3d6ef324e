"""examples/client.py against a real server."""

import subprocess
import sys

from tests.support.program import SOURCE, ProgramTest
from tests.support.server import Server, wait_for
from tests.support.topologies import numbered

LAB = "/v1/clusters/lab"
JOB = 'cp "$HOSTFILE" copy; mv copy seen; while [ ! -e finish ]; do sleep 0.05; done; exit 7'


class Client(ProgramTest):
    def setUp(self):
        super().setUp()
        self.netplace("import", self.write("tree.json", numbered(3, 4)), "--cluster", "lab")
        self.token = self.netplace("token", "create", "--tenant", "vision").stdout.strip()
        self.server = Server(self)

    def start(self, job_id, nodes=4):
        client = subprocess.Popen(
            [sys.executable, SOURCE / "examples" / "client.py", "--server", self.server.url,
             "--cluster", "lab", "--job-id", job_id, "--nodes", str(nodes), "--ttl", "16",
             "--", "sh", "-c", JOB],
            env={**self.env, "NETPLACE_API_TOKEN": self.token}, cwd=self.folder,
            stderr=subprocess.PIPE, text=True)
        self.addCleanup(client.communicate)
        self.addCleanup(client.terminate)
        return client

    def record(self):
        (only,) = self.server.call("GET", f"{LAB}/placements", token=self.token)["items"]
        return only

    def test_a_job_is_placed_launched_renewed_and_released(self):
        self.server.stop()
        client = self.start("run-1")
        self.server = Server(self, listen=f"127.0.0.1:{self.server.port}")
        wait_for((self.folder / "seen").exists, "the job")
        held = self.record()
        self.assertEqual((held["state"], held["tags"]), ("held", {"job": "run-1"}))
        self.assertEqual([line.split()[0] for line in (self.folder / "seen").read_text()
                          .splitlines()], held["hosts"])
        wait_for(lambda: self.record()["expires"] > held["expires"], "a renewal")
        self.write("finish", "")
        self.assertEqual((client.wait(), self.record()["state"]), (7, "released"))

        again = self.start("run-1")
        self.assertIn("new --job-id", again.stderr.read())
        self.assertEqual((again.wait(), self.record()["id"]), (1, held["id"]))
        self.assertEqual(self.start("run-2", nodes=13).wait(), 3)

    def test_a_job_stops_when_its_hold_is_lost(self):
        client = self.start("run-1")
        wait_for((self.folder / "seen").exists, "the job")
        self.server.call("DELETE", f"{LAB}/placements/{self.record()['id']}", token=self.token)
        self.assertIn("it is released", client.stderr.read())
        self.assertEqual(client.wait(), 1)
