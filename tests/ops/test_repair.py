"""`netplace repair`, and the advice on waiting."""

from tests.support import topologies
from tests.support.program import ProgramTest

MEMBERS = {rack: [f"{rack}{number}" for number in range(5)] for rack in "abc"}
FABRIC = topologies.racks(MEMBERS, uplink=25)
ORDER = "a0,a1,a2,b0,b1,b2"
SLOW, DEAD, BUSY = {"health": "slow"}, {"health": "unreachable"}, {"busy": True}


class TestRepair(ProgramTest):
    def repair(self, *flags, order=ORDER, **more):
        return self.netplace_json("repair", "--order", order, *flags, **more)

    def test_a_healthy_job_stays_even_when_marked_busy(self):
        topologies.store(self, FABRIC, **dict.fromkeys(ORDER.split(","), BUSY))
        result = self.repair()
        self.assertEqual((result["hosts"], result["replacements"]), (ORDER.split(","), []))

    def test_only_the_bad_hosts_move_and_within_their_racks(self):
        topologies.store(self, FABRIC, a1=DEAD, a3=BUSY, b1=SLOW, b3=SLOW)
        result = self.repair()
        self.assertEqual(result["hosts"], ["a0", "a4", "a2", "b0", "b4", "b2"])
        self.assertEqual([(move["node_rank"], move["from"], move["reason"].split(":")[0])
                          for move in result["replacements"]],
                         [(1, "a1", "unreachable"), (4, "b1", "slow")])

    def test_a_host_is_known_under_any_spelling(self):
        topologies.store(self, FABRIC, a1=DEAD)
        self.netplace("import", self.write("other.json", topologies.numbered(2, 4)))
        spelt = ",".join(f"me@{host}.example" for host in ORDER.split(","))
        self.assertEqual(self.repair("--exclude=A3.example", order=spelt)["hosts"],
                         ["a0", "a4", "a2", "b0", "b1", "b2"])
        self.netplace("place", "--nodes=2", "--hosts=c0.example,c1.example", "--reserve")
        refused = self.netplace("probe", "--hosts=c0.example,c1.example", "--rsh=false", status=1)
        self.assertIn("would slow running jobs", refused.stderr)

    def test_the_hostfile_keeps_its_slots(self):
        topologies.store(self, FABRIC)
        path = self.write("hostfile", "a0 slots=8\ngone slots=8\na2 slots=8\n")
        done = self.netplace("repair", "--order", path, "--exclude=a2", "--hosts=a3,a4")
        self.assertRegex(done.stdout, r"^a0 slots=8\n(a[34] slots=8\n){2}$")
        self.assertIn("moves 16 of the 24 ranks", done.stderr)

    def test_each_launch_file_is_read_as_it_was_meant_or_refused(self):
        def order(form):
            return self.write("order", self.netplace("place", "--nodes=3", "--gpus-per-node=2",
                                                     "--format", form).stdout)
        topologies.store(self, FABRIC)
        placed = self.netplace("repair", "--order", order("hostfile")).stdout
        self.assertRegex(placed, r"^(\w+ slots=2\n){3}$")
        for form in "openmpi", "slurm", "env", "deepspeed":
            self.assertEqual(self.netplace("repair", "--order", order(form)).stdout, placed)
        for form in "rankfile", "torchrun":
            failed = self.netplace("repair", "--order", order(form), status=2)
            self.assertIn("give a file of hosts", failed.stderr)
        failed = self.netplace("repair", "--order=a0,a1,a0,a1", status=2)
        self.assertIn("comes again", failed.stderr)

    def test_the_last_healthy_host_goes_to_a_dead_one(self):
        topologies.store(self, FABRIC, a0=SLOW, b2=DEAD, c1=SLOW)
        self.assertEqual(self.repair("--hosts=c0,c1")["hosts"],
                         ["a0", "a1", "a2", "b0", "b1", "c0"])
        self.assertEqual(self.repair("--hosts=c1")["hosts"], ["a0", "a1", "a2", "b0", "b1", "c1"])
        self.netplace("repair", "--order", ORDER, "--hosts=a1", status=3)

    def test_a_host_that_lost_gpus_or_left_the_pool_is_replaced(self):
        changes = {host: {"gpus": [{"model": "H100"}] * 8} for rack in MEMBERS.values()
                   for host in rack}
        changes["a1"]["gpus"].pop()
        changes["b0"]["gpus"].clear()
        changes["b2"]["labels"] = {"retired": "yes"}
        topologies.store(self, FABRIC, **changes)
        result = self.repair("--select=!retired")
        self.assertEqual([move["from"] for move in result["replacements"]], ["a1", "b0", "b2"])
        self.assertIn("fewer GPUs", result["replacements"][0]["reason"])

    def test_spares_are_used_up(self):
        topologies.store(self, FABRIC, a1=DEAD, b1=SLOW)
        result = self.repair("--hosts=a3,b3,c0", "--spares=3")
        self.assertEqual((result["hosts"], result["spares"]),
                         (["a0", "a3", "a2", "b0", "b3", "b2"], ["c0"]))
        self.assertIn("Spares left: 1 of 3.", result["notes"])

    def test_advice_needs_all_of_its_figures(self):
        topologies.store(self, FABRIC)
        for flags in (["--expected-wait=2h"], ["--job-length=2h"],
                      ["--expected-wait=2h", "--job-length=9h", "--compute-share=70"]):
            self.netplace("place", "--nodes=5", *flags, status=2)

    def test_a_migration_brings_a_stray_home(self):
        topologies.store(self, FABRIC)
        flags = ["--migrations=3", "--allreduce-bytes=1GiB"]
        proposed = self.repair(*flags, order="a0,a1,b0,a3,a4")
        self.assertEqual(proposed["hosts"][2], "b0")
        migration, = proposed["migrations"]
        self.assertEqual(migration["moves"], [{"node_rank": 2, "from": "b0", "to": "a2"}])
        self.assertAlmostEqual(migration["gain"], 0.75)
        made = self.repair(*flags, "--migrate", order="a0,a1,b0,a3,a4")
        self.assertEqual(made["hosts"], MEMBERS["a"])

    def test_a_repair_that_slows_the_job_says_so_and_proposes_more(self):
        fabric = topologies.racks({"a": ["a0", "a1", "a2"], "b": MEMBERS["b"]}, uplink=25)
        fabric["hosts"]["a1"]["mbit"] = 10_000
        topologies.store(self, fabric, a1=SLOW)
        flags = "--order=a0,a1,a2", "--allreduce-bytes=1GiB"
        result = self.netplace_json("repair", *flags)
        sound = result["step_seconds_before_fault"]
        self.assertAlmostEqual(result["step_seconds_before_repair"] / sound, 10, delta=0.1)
        self.assertAlmostEqual(result["step_seconds"] / sound, 4, delta=0.1)
        self.assertEqual([round(one["gain"], 2) for one in result["migrations"]], [0.75])
        self.assertRegex(self.netplace("repair", *flags).stderr,
                         r"(?s)--migrations 1 --migrate.*before the repair.*4.0 times as long")
        made = self.netplace_json("repair", *flags, "--migrations=1", "--migrate")
        self.assertAlmostEqual(made["step_seconds"] / sound, 1, delta=0.01)

    def test_waiting_pays_only_for_a_long_job(self):
        topologies.store(self, FABRIC, a0=BUSY, b0=BUSY, c0=BUSY)

        def advice(length, *flags):
            return self.netplace_json("place", "--nodes=5", "--expected-wait=2h", "--job-length",
                                      length, "--compute-share=0.9", *flags)["advice"]
        self.assertAlmostEqual(advice("3h")["slowdown"], 4)
        self.assertAlmostEqual(advice("3h")["cost_seconds"], 3 * 3600 * 0.1 * 3)
        self.assertTrue(advice("3h")["start_now"])
        guessed = self.netplace("place", "--nodes=5", "--expected-wait=2h", "--job-length=3h")
        self.assertIn("compute is 70% of a step", guessed.stderr)
        self.assertFalse(advice("4h")["start_now"])
        self.assertTrue(advice("4h", "--wait-factor=1")["start_now"])
