"""Replays traces small enough to work out on paper, and drawn workloads."""

from xml.etree import ElementTree

from tests.support.program import ProgramTest

SMALL_TORUS = ("--fabric", "torus", "--size", "8x8x8", "--jobs", 400, "--seeds", 2)


class SimulateTest(ProgramTest):
    def policies(self, *arguments):
        return self.netplace_json("simulate", *arguments)["policies"]

    def replay(self, trace, policy, *arguments):
        path = self.write("trace.csv", trace)
        return self.policies("--trace", path, "--policies", policy, *arguments)[policy]

    def test_jobs_queue_in_order_and_one_too_large_is_dropped(self):
        trace = ("timestamp,duration,num_gpus\n2017-10-09 07:00:20,10,1\n"
                 "2017-10-09 07:00:00,100,24\n2017-10-09 07:00:05,1,40\n"
                 "2017-10-09 07:00:10,50,16\n")
        result = self.replay(trace, "netplace", "--cluster-nodes", 4)
        self.assertEqual(result["placed"], 0.75)
        # The waits are 0, 90 and 80 s; the completions 100, 140 and 90 s.
        self.assertEqual((result["wait_p50_s"], result["completion_p50_s"]), (80, 100))
        self.assertAlmostEqual(result["utilisation"], 0.75)
        self.assertEqual(result["leaving_rack"], 0)

    def test_a_later_date_tells_days_from_months(self):
        def trace(*days):
            return ("timestamp,duration,nodes\n" + "".join(f"{day} 7:00,90000,4\n" for day in days)
                    + "Total,270000,12\n")
        for days in (("11/3/2026", "12/3/2026", "13/3/2026"),
                     ("3/11/2026", "3/12/2026", "3/13/2026")):
            result = self.replay(trace(*days), "netplace", "--cluster-nodes", 4)
            # A day apart and 25 hours long, they wait for 0, 1 and 2 hours.
            self.assertEqual(result["wait_p50_s"], 3600)
        for days, words in ((("3/11/2026", "3/12/2026"), "line 2: .* day or its month"),
                            (("3/13/2026", "14/3/2026"), "line 3: .* the other way round")):
            failed = self.netplace("simulate", "--trace", self.write("t", trace(*days)), status=2)
            self.assertRegex(failed.stderr, words)

    def test_the_load_is_offered_while_jobs_arrive(self):
        # The first job outlasts all arrivals, and so counts as one node of the four throughout.
        path = self.write("trace.csv", "time,duration,nodes\n0,1e6,1\n0,100,2\n1000,1,1\n")
        arguments = ("simulate", "--trace", path, "--cluster-nodes", 4, "--policies", "sorted")
        for more, load in (((), 0.3), (("--load", 0.5), 0.5)):
            result = self.netplace_json(*arguments, *more)
            self.assertAlmostEqual(result["offered_load"], load)
            self.assertAlmostEqual(result["policies"]["sorted"]["utilisation"], load)
        self.assertIn("only 0.75", self.netplace(*arguments, "--load", 0.8, status=2).stderr)

    def test_an_uplink_slows_a_ring_by_its_oversubscription(self):
        # Each uplink carries a quarter of a NIC, and half of the step is communication.
        result = self.replay("time,duration,nodes\n0,100,2\n", "sorted", "--cluster-nodes", 2,
                             "--rack-nodes", 1, "--compute-share", 0.5)
        self.assertAlmostEqual(result["completion_p50_s"], 100 * (0.5 + 0.5 * 4))
        self.assertEqual(result["leaving_rack"], 1)

    def test_jobs_slow_each_other_on_a_shared_uplink(self):
        # Three racks of two; both rings of three use the middle uplink, for half of each step.
        result = self.replay("time,duration,nodes\n0,100,3\n0,100,3\n", "sorted",
                             "--cluster-nodes", 6, "--rack-nodes", 2, "--oversubscription", 2,
                             "--compute-share", 0.5)
        self.assertAlmostEqual(result["slowdown"], 0.5 + 0.5 * 1.5)
        self.assertAlmostEqual(result["leaving_rack"], 2 / 3)

    def test_a_long_job_waits_briefly_for_one_rack(self):
        trace = "time,duration,nodes\n0,60,2\n0,9000,2\n1,9000,2\n"
        cluster = ("--cluster-nodes", 6, "--rack-nodes", 3, "--oversubscription", 12)
        self.assertGreater(self.replay(trace, "netplace", *cluster)["slowdown"], 1.4)
        patient = self.replay(trace, "netplace-wait", *cluster)
        self.assertAlmostEqual(patient["slowdown"], 1)
        self.assertAlmostEqual(patient["wait_p99_s"], 0.98 * 59)

    def test_each_torus_policy_places_what_it_can(self):
        trace = "time,duration,shape\n0,10,4x4x4\n100,10,18\n200,10,4x4x16\n300,10,2x2x127\n"
        path = self.write("trace.csv", trace)
        found = self.policies("--trace", path, "--fabric", "torus", "--size", "8x8x8")
        self.assertEqual({name: 4 * result["placed"] for name, result in found.items()},
                         {"first-fit": 1, "folding": 2, "reconfiguration": 3, "both": 4,
                          "packing": 4, "netplace": 4})
        # In a fixed 8x8x8 all three axes stay open, which doubles the 30% that is communication.
        self.assertAlmostEqual(found["first-fit"]["completion_p50_s"], 13)

    def test_a_seed_gives_the_same_figures_on_any_number_of_threads(self):
        results = []
        for threads in ("1", "3"):
            self.env["OMP_NUM_THREADS"] = threads
            results.append([[value for key, value in run.items() if "decision" not in key]
                            for policy in self.policies(*SMALL_TORUS).values()
                            for run in policy["runs"]])
        self.assertEqual(results[0], results[1])
        self.assertNotEqual(results[0][0][1:], results[0][1][1:])

    def test_the_table_and_the_plots_name_every_policy(self):
        table = self.netplace("simulate", *SMALL_TORUS, "--plot", "plots.svg").stdout
        self.assertIn("Offered load 80.0%; compute is 70.0% of a step", table)
        labels = list(ElementTree.parse(self.folder / "plots.svg").getroot().itertext())
        for policy in ("first-fit", "folding", "reconfiguration", "both", "netplace"):
            self.assertIn(policy, table)
            self.assertGreaterEqual(labels.count(policy), 3)

    def test_netplace_beats_the_baselines_on_rails(self):
        found = self.policies("--fabric", "rail", "--cluster-nodes", 128, "--rack-nodes", 8,
                              "--mean-nodes", 16, "--gpus-per-node", 2, "--jobs", 150)
        self.assertLess(found["netplace"]["slowdown"], found["most-free-first"]["slowdown"])
        self.assertLess(found["most-free-first"]["slowdown"], found["random"]["slowdown"])

    def test_jobs_do_not_gain_at_each_others_cost_on_thin_uplinks(self):
        found = self.policies("--oversubscription", 16, "--jobs", 400,
                              "--policies", "most-free-first,netplace")
        self.assertLess(found["netplace"]["slowdown"], found["most-free-first"]["slowdown"])

    def test_a_stored_cluster_is_simulated_idle_but_for_its_faults(self):
        torus = {"size": [4, 4, 4], "busy": ["0-0-0"], "broken": ["1-1-1"]}
        self.netplace("import", self.write("torus.json", {"torus": torus}))
        result = self.netplace_json("simulate", "--fabric", "stored", "--jobs", 20)
        self.assertEqual(result["nodes"], 63)
        self.assertNotIn("reconfiguration", result["policies"])

    def test_a_named_cluster_is_the_one_simulated(self):
        self.netplace("import", self.write("t.json", {"torus": {"size": [4, 4]}}), "--cluster", "t")
        named = ("simulate", "--cluster", "t", "--jobs", 5)
        self.assertEqual(self.netplace_json(*named)["nodes"], 16)
        self.assertEqual(self.netplace_json(*named, "--cluster-nodes", 6)["nodes"], 6)

    def test_designs_are_priced(self):
        designs = self.netplace_json("simulate", "--designs", "--nodes", 64, "--gpus-per-node", 8,
                                     "--allreduce-bytes", "1GiB")["designs"]
        by_name = {(design["name"], design["oversubscription"]): design for design in designs}
        fat, rails = by_name["fat-tree", 1], by_name["rail-only", 1]
        self.assertEqual((fat["switch_ports"], rails["switch_ports"]), (3 * 512, 512))
        self.assertAlmostEqual(rails["netplace_s"], fat["netplace_s"])
        # Four hosts share a leaf, whose uplink carries half of one host's NICs.
        self.assertAlmostEqual(by_name["oversubscribed tree", 8]["netplace_s"],
                               2 * fat["netplace_s"])

    def test_bad_input_is_refused(self):
        for trace, words in (("a,b,c\n1,2,3\n", "--columns"),
                             ("time,duration,gpus\n0,-5,1\n", "line 2: the duration -5"),
                             ("time,duration,gpus\nsoon,5,1\n", "line 2"),
                             ("time,duration,gpus\n1700000000000,5,1\n", "in seconds"),
                             ("time,duration,gpus\n43017.29,5,1\n", "day numbers"),
                             ("time,duration,gpus\n", "no row has")):
            done = self.netplace("simulate", "--trace", self.write("t.csv", trace), status=2)
            self.assertIn(words, done.stderr)
        good = self.write("good.csv", "time,duration,gpus\n0,5,1\n")
        for arguments, words in ((("--policies", "sorted,folding"), 'no policy "folding"'),
                                 (("--policies", ","), "no policy"),
                                 (("--size", "4x4x4"), "does not apply to --fabric tree"),
                                 (("--compute-share", 70), "below 1"),
                                 (("--draw-sizes",), "need a --trace"),
                                 (("--trace", good, "--mean-nodes", 8), "needs --draw-sizes"),
                                 (("--trace", good, "--median-duration", "1h"), "its own"),
                                 (("--nodes", 4), "--designs")):
            self.assertIn(words, self.netplace("simulate", *arguments, status=2).stderr)
