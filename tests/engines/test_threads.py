"""Rounds that keep all of the TCP engine's threads busy at once, on loopback. They assert no rate,
so that they also run under ThreadSanitizer."""

from tests.support.agents import HOSTED_AGENT, KINDS, LOCAL_RSH, Agents, script
from tests.support.program import ProgramTest


class Threads(ProgramTest):
    def test_flows_pings_and_collectives_together(self):
        env = self.env | {"TSAN_OPTIONS": f"log_path={self.folder}/race"}
        with Agents(["a", "b", "c"], env=env, rsh=script(self, "rsh", LOCAL_RSH), interface="lo",
                    agent=HOSTED_AGENT, engine="tcp") as agents:
            pings = [[0, 2, 20], [1, 0, 20]]
            agents.round(flows=[[0, 1, 4], [1, 2, 2], [2, 0, 1]], pings=pings, seconds=0.2)
            done = agents.round(flows=[[0, 1, 3, 500_001], [1, 0, 2, 1]], pings=pings, inspect=True)
            self.assertNotIn(None, [flow["seconds"] for flow in done["flows"]])
            for kind in KINDS:
                self.assertEqual(agents.round(collective=[kind, 200_000, 2, 0, 1])["wrong"], 0)
        self.assertEqual([path.read_text() for path in self.folder.glob("race.*")], [])
