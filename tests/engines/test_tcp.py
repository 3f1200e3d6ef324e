"""The TCP engine on shaped links. The agent is the hosted build, so the sanitizers see it."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.agents import HOSTED_AGENT, KINDS, Agents, StartFailure, best_gbit
from tests.support.program import ProgramTest
from tests.support.server import wait_for
from tools.fabric import Fabric


class Tcp(ProgramTest):
    def setUp(self):
        super().setUp()
        self.fabric = Fabric([3, 3], nic=20, uplink=20).__enter__()
        self.addCleanup(self.fabric.__exit__)
        self.left, self.right = ([self.fabric.hosts.index(host) for host in rack]
                                 for rack in self.fabric.racks())
        self.rate = self.fabric.lone_pair_gbit(*self.fabric.hosts[:2])

    def start(self, **options):
        return Agents(self.fabric.hosts, self.fabric.control, self.env, rsh=self.fabric.rsh,
                      agent=HOSTED_AGENT, **options)

    def test_alone_and_together(self):
        self.fabric.set_rate(self.fabric.hosts[self.left[2]], 5)
        with self.start() as agents:
            for flow, share in ([self.left[0], self.right[0]], 1), (self.left[1:], 0.25), \
                               ([self.right[0], self.right[1], 4], 1):
                self.assertAlmostEqual(best_gbit(agents, flow) / self.rate / share, 1, delta=0.12)
            request = {"flows": [[self.left[i], self.right[i]] for i in range(2)], "seconds": 0.3,
                       "pings": [[self.left[2], self.right[2], 5]]}
            rounds = [agents.round(**request) for _ in range(3)]
            total = max(sum(flow["gbit"] for flow in done["flows"]) for done in rounds)
            self.assertAlmostEqual(total / self.rate, 1, delta=0.1)
            self.assertGreater(max(done["pings"][0]["p50"] for done in rounds), 2000)
            idle = agents.round(pings=[[self.left[2], self.right[2], 100]])["pings"][0]
            self.assertTrue(0 < idle["min"] <= idle["p50"] <= idle["p99"] and idle["min"] < 1000)

    def test_exact_sizes_collectives_and_counters(self):
        with self.start() as agents:
            before = agents.round(inspect=True)["readings"]
            done = agents.round(flows=[[0, 1, 3, 500_001], [2, 3, 4, 1]], inspect=True)
            self.assertGreater(done["flows"][0]["seconds"], 0.19)
            self.assertGreater(done["flows"][1]["seconds"], 0)
            name = "1 eth0 received-bytes"
            self.assertGreater(done["readings"][name] - before[name], 500_000)
            for hosts in [4, 1], [5, 0, 3, 2, 1]:
                for kind in KINDS:
                    timed = agents.round(collective=[kind, 20_000, *hosts])
                    self.assertEqual(timed.get("wrong"), 0, (kind, timed))
            self.assertAlmostEqual(timed["bus"], timed["algorithm"])
            timed = agents.round(collective=[0, 20_000, *hosts])
            self.assertAlmostEqual(timed["bus"] / timed["algorithm"], 1.6)

    def test_long_transfers_share_a_link_without_overflowing_it(self):
        size = 300_001
        flows = [[sender, receiver, 1, size] for sender in self.left for receiver in self.right[:2]]
        with self.start() as agents:
            rounds = [agents.round(flows=flows, seconds=30)["flows"] for _ in range(3)]
        for done in rounds:
            self.assertGreater(max(flow["seconds"] for flow in done),
                               0.9 * len(flows) * size * 8e-9 / self.rate)
        self.assertLess(min(sum(flow["retransmits"] for flow in done) / len(flows)
                            for done in rounds), 0.02)

    def test_a_collective_that_crawls_ends_at_its_limit(self):
        with self.start() as agents:
            crawled = agents.round(collective=[0, 1 << 26, 0, 1], limit=0.5)
            self.assertIn("had not finished after 500 ms", crawled["failure"])

    def test_hosts_that_are_cut_or_die_are_named(self):
        self.fabric.cut("node001")
        with self.start() as agents:
            self.assertIn("No route to host", agents.hosts[1]["reason"])
            self.fabric.cut("node003")
            done = agents.round(flows=[[0, 3], [4, 5]])
            self.assertIn("other hosts cannot reach it", done["lost"][3])
            self.assertGreater(done["flows"][1]["gbit"], 0)
            self.fabric.run("node005", "kill -9 $(ip netns pids node005 | xargs -n1 | "
                            "while read p; do grep -qs netplace /proc/$p/comm && echo $p; done)")
            done = agents.round(flows=[[4, 5], [0, 2]])
            self.assertEqual([i for i, cause in enumerate(done["lost"]) if cause], [1, 3, 5])
        wait_for(lambda: not self.fabric.processes(), "the agents to end", 30)

    def test_closed_udp_and_a_black_hole_for_large_packets(self):
        self.fabric.run("rack0", "ip rule add ipproto udp blackhole")
        self.fabric.run("spine", "tc qdisc replace dev rack1 root tbf rate 20mbit burst 900 "
                        "latency 20ms")
        with self.start() as agents:
            self.assertIn("pings use TCP", agents.notes())
            pair = [self.left[0], self.right[0]]
            done = agents.round(flows=[pair], pings=[[*pair, 3]])
            self.assertEqual((done["flows"][0]["gbit"], any(done["lost"])), (None, False))
            self.assertGreater(done["pings"][0]["p50"], 0)
            self.assertIn("small messages pass and large ones stall", agents.notes())

    def test_an_agent_that_is_held_up_is_no_black_hole(self):
        with self.start(streams=1) as agents, ThreadPoolExecutor() as pool:
            # Dialling the cut host keeps the round from starting until the sender is paused.
            self.fabric.cut("node003")
            paused = pool.submit(self.fabric.run, "node004",
                                 "agent=$(ip netns pids node004 | while read p; do "
                                 "if grep -qs netplace /proc/$p/comm; then echo $p; fi; done)\n"
                                 "sleep 1.5; kill -STOP $agent; sleep 3.5; kill -CONT $agent")
            done = agents.round(flows=[[0, 3], [4, 5]])
            paused.result()
            self.assertNotIn("MTU", agents.notes())
            self.assertGreater(done["flows"][1]["gbit"], 0)

    def test_a_closed_port_is_explained(self):
        for switch in "rack0", "rack1":
            self.fabric.run(switch, "ip rule add ipproto tcp dport 7471 blackhole")
        with self.assertRaisesRegex(StartFailure, "timed out.*allow TCP and UDP port 7471"):
            self.start()
        self.start(port=7000).close()

    def test_addresses_and_identities(self):
        for number, host in enumerate(self.fabric.hosts):
            self.fabric.run(host, "ip link add docker0 up type veth peer same\n"
                            f"ip address add 172.17.0.{number + 1}/16 dev docker0\n"
                            "ip link set same up; ip address add 10.0.0.1/8 dev same noprefixroute")
        with self.start() as agents, self.start(subnet="10.77.9.9/16") as again:
            self.assertEqual([host["nics"] for host in agents.hosts],
                             [[self.fabric.address[host]] for host in self.fabric.hosts])
            self.assertEqual(agents.hosts, again.hosts)
            self.assertEqual(len({host["identity"] for host in agents.hosts}), 6)
            self.assertGreater(best_gbit(again, [0, 1], 1), 0)
        with self.assertRaisesRegex(StartFailure, "no address of its own.*eth0 10.77.0.1"):
            self.start(interface="ib*")
        with Agents(["node000", "me@node000", "node001"], self.fabric.control, self.env,
                    rsh=self.fabric.rsh) as agents:
            self.assertIn("another name for node000", agents.hosts[1]["reason"])

    def test_two_rails_of_which_one_is_ipv6(self):
        self.fabric.run("node000", "ip link add fast type veth peer fast netns node001")
        for number, host in enumerate(self.fabric.hosts[:2]):
            self.fabric.run(host, f"ip address add fd00::{number + 1}/64 dev fast nodad\n"
                            "ip link set fast up\n"
                            "tc qdisc add dev fast root tbf rate 60mbit burst 20k latency 25ms")
        with Agents(self.fabric.hosts[:2], self.fabric.control, self.env, rsh=self.fabric.rsh,
                    agent=HOSTED_AGENT, interface="eth0,fa*") as agents:
            self.assertEqual(agents.hosts[1]["nics"], ["10.77.0.2", "fd00::2"])
            ratio = best_gbit(agents, [0, 1, 0, 0, 1, 1]) / best_gbit(agents, [0, 1])
            self.assertAlmostEqual(ratio, 3, delta=0.5)
            self.assertGreater(agents.round(pings=[[1, 0, 3, 0, 1, 1]])["pings"][0]["min"], 0)
