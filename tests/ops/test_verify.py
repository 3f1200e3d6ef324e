"""`verify` on an emulated network."""

from tests.support.program import ProgramTest
from tools.fabric import Fabric


class OnFabric(ProgramTest):
    def setUp(self):
        super().setUp()
        self.fabric = Fabric(racks=[4, 4], nic=20, uplink=10).__enter__()
        self.addCleanup(self.fabric.__exit__)

    def ask(self, command, *arguments, **more):
        return self.netplace_json(command, *self.fabric.flags, *arguments,
                                  prefix=self.fabric.control, **more)


class Verify(OnFabric):
    def setUp(self):
        super().setUp()
        self.netplace("import", self.write("wiring.json", self.fabric.topology()))
        self.zigzag = [host for pair in zip(*self.fabric.racks()) for host in pair]
        self.order = ["--order", self.write("order", "\n".join(self.zigzag))]

    def test_both_orders_are_timed_and_a_long_step_is_scaled(self):
        result = self.ask("verify", *self.order, "--allreduce-bytes", "1GiB", "--repeats", 1,
                          "--step-limit", "2s")
        given, chosen = result["given"], result["chosen"]
        self.assertEqual(given["hosts"], self.zigzag)
        self.assertAlmostEqual(given["predicted_seconds"] / chosen["predicted_seconds"], 4)
        self.assertAlmostEqual(given["predicted_seconds"] * result["share_sent"], 2)
        # A busy machine can only slow a step: the shapers set how fast it can be.
        for order in given, chosen:
            self.assertGreater(order["measured_seconds"], 0.9 * order["predicted_seconds"])
        self.assertLess(chosen["measured_seconds"], given["measured_seconds"])

    def test_it_times_the_hosts_that_place_gives_beside_a_reservation(self):
        job = "--nodes=3", "--allreduce-bytes=16KiB"
        held = self.netplace_json("place", *job, "--reserve")["hosts"]
        result = self.ask("verify", *job, "--repeats=1", "--despite-reservations")
        placed = self.netplace_json("place", *job, "--hosts", self.fabric.hostfile)
        self.assertEqual(result["chosen"]["hosts"], placed["hosts"])
        self.assertFalse({*held} & {*result["chosen"]["hosts"], *result["given"]["hosts"]})

    def test_the_sweep_has_each_collective_with_its_bus_factor(self):
        rows = self.ask("verify", *self.order, "--allreduce-bytes", "16KiB", "--repeats", 1,
                        "--collectives", "all", "--min-bytes", "4KiB", "--max-bytes", "16KiB",
                        "--warm-ups", 1, "--iterations", 3, "--step-limit", "5m")["collectives"]
        factors = {"all-reduce": 14 / 8, "all-gather": 7 / 8, "reduce-scatter": 7 / 8,
                   "all-to-all": 7 / 8, "send-receive": 1}
        self.assertEqual([(row["collective"], row["bytes"]) for row in rows],
                         [(name, size) for name in factors for size in (4096, 16384)])
        for row in rows:
            self.assertEqual((row["ranks"], row["wrong_values"]), (8, 0))
            self.assertAlmostEqual(row["bus_gbit"] / row["algorithm_gbit"],
                                   factors[row["collective"]])
            self.assertLessEqual(row["p50_us"], row["p99_us"])

    def test_a_dead_host_is_named(self):
        self.fabric.cut(self.zigzag[3])
        failed = self.netplace("verify", *self.fabric.flags, *self.order, "--allreduce-bytes",
                               "64KiB", prefix=self.fabric.control, status=1)
        self.assertIn(f"{self.zigzag[3]}: ", failed.stderr)
        self.assertEqual(failed.stdout, "")
