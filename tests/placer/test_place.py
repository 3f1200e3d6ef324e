"""netplace place, with each constraint, as a user would call it."""

from collections import Counter

from tests.support.program import ProgramTest

RACKS = {"a": 8, "b": 6, "c": 4, "d": 3}
POD = {"a": "east", "b": "west", "c": "east", "d": "west"}
PIPELINED = ("--pp", 4, "--allreduce-bytes", "256KiB", "--pipeline-bytes", "1MiB")


def topology(uplink_mbit):
    hosts = {f"{rack}{i}": {"parent": f"rack-{rack}", "mbit": 100_000,
                            "labels": {"pool": POD[rack], "disk": "ssd" if i % 2 else "hdd"}}
             for i in range(8) for rack, size in RACKS.items() if i < size}
    switches = {f"rack-{rack}": {"parent": POD[rack], "mbit": uplink_mbit} for rack in RACKS}
    switches.update({pod: {"parent": "core", "mbit": 4 * uplink_mbit} for pod in ("east", "west")})
    return {"hosts": hosts, "switches": switches}


def per_rack(hosts):
    return Counter(host[0] for host in hosts)


class PlaceTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.netplace("import", self.write("tree.json", topology(100_000)))

    def place(self, nodes, *flags):
        return self.netplace_json("place", "--nodes", nodes, "--effort", "fast", *flags)

    def refusal(self, nodes, *flags, status=3):
        return self.netplace("place", "--nodes", nodes, *flags, status=status).stderr

    def test_a_ring_crosses_each_uplink_once(self):
        answer = self.place(16, "--allreduce-bytes", "1GB")
        self.assertAlmostEqual(answer["step_seconds"], 2 * 15 / 16 * 8 / 100)
        self.assertEqual((answer["optimal"], answer["gap"], answer["flat"]), (True, 0, False))
        self.assertEqual(answer["basis"], "declared")
        self.assertEqual(answer["crossing"], [3 / 16, 2 / 16])
        self.assertEqual(answer["given"]["crossing"][0], 15 / 16)
        self.assertGreater(answer["given"]["step_seconds"], 3.9 * answer["step_seconds"])
        self.assertEqual(answer["not_needed"], 5)

    def test_each_answer_says_that_its_rates_are_assumed(self):
        self.netplace("import", self.write("topology.conf", "SwitchName=s0 Nodes=t[0-1]\n"
                      "SwitchName=s1 Nodes=t[2-3]\nSwitchName=top Switches=s[0-1]\n"))
        for line in ("place --nodes 3", "repair --order t0,t2 --exclude t2", "show",
                     "run --nodes 3 --launcher ssh --dry-run -- true",
                     "simulate --fabric stored --jobs 5",
                     "plan --nodes 4 --gpus-per-node 8 --gpu h100 --parameters 1B "
                     "--global-batch 64 --seq-length 512"):
            done = self.netplace(*line.split())
            self.assertRegex(done.stdout + done.stderr, "assumed (rates|to carry)", line)

    def test_the_hostfile_has_the_hosts_in_rank_order(self):
        done = self.netplace("place", "--nodes", 6, "--gpus-per-node", 8, "--effort", "fast")
        hosts = self.place(6, "--gpus-per-node", 8)["hosts"]
        self.assertEqual(done.stdout, "".join(f"{host} slots=8\n" for host in hosts))
        self.assertIn("Bottleneck", done.stderr)

    def test_each_pipeline_stays_in_one_rack(self):
        answer = self.netplace_json("place", "--nodes", 16, *PIPELINED)
        for replica in range(4):
            self.assertEqual(len(per_rack(answer["hosts"][replica::4])), 1)
        self.assertGreater(answer["sorted"]["step_seconds"], 1.5 * answer["step_seconds"])

    def test_the_smallest_rack_that_fits_is_taken(self):
        for nodes, rack in ((1, "d"), (3, "d"), (4, "c"), (5, "b"), (7, "a")):
            self.assertEqual(per_rack(self.place(nodes)["hosts"]), {rack: nodes})

    def test_ample_uplinks_are_flat_only_if_they_spray(self):
        ample = topology(800_000)
        self.netplace("import", self.write("hashed.json", ample))
        self.assertFalse(self.place(16)["flat"])
        for switch in ample["switches"].values():
            switch["sprayed"] = True
        self.netplace("import", self.write("sprayed.json", ample))
        self.assertTrue(self.place(16)["flat"])
        self.assertIn("If the wiring is as declared, the order does not matter.",
                      self.netplace("place", "--nodes", 16).stderr)

    def test_assumed_rates_give_only_ratios(self):
        self.netplace("import", self.write("topology.conf", (
            "SwitchName=a Nodes=n[1-4]\nSwitchName=b Nodes=n[5-8]\nSwitchName=top Switches=a,b\n")))
        answer = self.place(8, "--allreduce-bytes", "1GB")
        self.assertEqual([answer[key] for key in ("relative", "optimal", "flat", "basis")],
                         [True, False, False, "incomplete"])
        self.assertIn("rests on assumed rates", answer["notes"][0])
        self.assertIn("set it with --nic-rate", " ".join(answer["notes"]))

    def test_equal_lone_pairs_do_not_make_a_fabric_flat(self):
        rows = [["host", *(f"h{i}" for i in range(8))]]
        rows += [[f"h{a}", *("" if a == b else "100" for b in range(8))] for a in range(8)]
        self.write("pairs.csv", "".join(",".join(row) + "\n" for row in rows))
        self.netplace("import", "pairs.csv", "--metric", "bandwidth", "--unit", "Gbit/s")
        answer = self.place(4)
        self.assertEqual((answer["flat"], answer["optimal"]), (False, False))
        told = self.netplace("place", "--nodes", 4).stderr
        self.assertIn("rests on lone pairs", told)
        self.assertNotRegex(told, "flat|does better")

    def test_required_excluded_and_pinned_hosts(self):
        answer = self.place(10, "--require", "d[0-1]", "--exclude", "a[0-6]", "--pin", "0=c2",
                            "--pin", "7=b3")
        hosts = answer["hosts"]
        self.assertEqual((hosts[0], hosts[7]), ("c2", "b3"))
        self.assertLessEqual({"d0", "d1"}, set(hosts))
        self.assertEqual({left["host"] for left in answer["left_out"]}, {f"a{i}" for i in range(7)})
        self.assertFalse({left["host"] for left in answer["left_out"]} & set(hosts))
        self.assertTrue(answer["optimal"])

    def test_selectors_and_pools(self):
        hosts = self.place(4, "--pool", "west", "--select", "disk!=hdd,disk,!retired")["hosts"]
        self.assertEqual(sorted(hosts), ["b1", "b3", "b5", "d1"])

    def test_gpu_model_and_memory(self):
        saved = self.netplace_json("export")
        for host in saved["hosts"]:
            model, gib = {"b": ("NVIDIA H100", 80), "c": ("NVIDIA H200", 141)}.get(
                host["name"][0], ("NVIDIA A100", 40))
            host["gpus"] = [{"model": model, "memory_bytes": gib << 30}] * 4
        self.netplace("import", self.write("gpus.json", saved))
        answer = self.place(4, "--gpu-model", "h100")
        self.assertEqual((per_rack(answer["hosts"]), answer["gpus_per_node"]), ({"b": 4}, 4))
        self.assertEqual(per_rack(self.place(10, "--gpu-memory", "80GB")["hosts"]),
                         {"b": 6, "c": 4})
        self.assertIn("21 with fewer GPUs", self.refusal(2, "--gpus-per-node", 8))

    def test_listed_hosts_and_the_slurm_allocation(self):
        self.assertEqual(per_rack(self.place(4, "--hosts", "d0,a[0-3],b0")["hosts"]), {"a": 4})
        piped = self.netplace_json("place", "--nodes", 2, "--hosts", "-", input="a0\nc1\nc3\n")
        self.assertEqual(sorted(piped["hosts"]), ["c1", "c3"])
        self.env["SLURM_JOB_NODELIST"] = "b[0-3],c0"
        self.assertEqual(per_rack(self.place(4)["hosts"]), {"b": 4})

    def test_staying_within_a_level(self):
        self.assertEqual(set(per_rack(self.place(9, "--within", "pod")["hosts"])), {"b", "d"})
        self.assertEqual(set(per_rack(self.place(10, "--within", "pool")["hosts"])), {"a", "c"})
        self.assertIn("largest group has 8", self.refusal(9, "--within", "rack"))
        self.assertIn("spans several", self.place(9, "--prefer-within", "rack")["notes"][0])

    def test_replicas_are_spread_whole(self):
        hosts = self.place(8, "--pp", 2, "--pipeline-bytes", "1GB", "--spread", "rack")["hosts"]
        self.assertEqual(per_rack(hosts), dict.fromkeys(RACKS, 2))
        self.assertEqual([host[0] for host in hosts[:4]], [host[0] for host in hosts[4:]])
        self.assertIn("--spread rack", self.refusal(20, *PIPELINED, "--spread", "rack"))

    def test_nearness_and_spares(self):
        answer = self.place(4, "--near", "a7", "--spares", 3)
        self.assertEqual(per_rack(answer["hosts"] + answer["spares"]), {"a": 7})
        self.assertEqual(len(set(answer["hosts"] + answer["spares"])), 7)
        answer = self.place(4, "--spares", 2)
        self.assertEqual(per_rack(answer["hosts"] + answer["spares"]), {"b": 6})
        self.assertEqual(set(per_rack(self.place(5, "--near", "d0")["hosts"])), {"b", "d"})

    def reimport(self, change):
        saved = self.netplace_json("export")
        for host in saved["hosts"]:
            host.update(change(host["name"]))
        self.netplace("import", self.write("changed.json", saved))

    def test_the_data_host_runs_no_rank_unless_required(self):
        self.assertEqual(sorted(self.place(2, "--near", "d0")["hosts"]), ["d1", "d2"])
        self.assertIn("named by --near", self.refusal(21, "--near", "d0"))
        self.assertEqual(per_rack(self.place(3, "--near", "d0", "--require", "d0")["hosts"]),
                         {"d": 3})

    def test_a_host_without_gpus_is_left_out_among_gpu_hosts(self):
        self.reimport(lambda name: {"gpus": [] if name == "d1" else [{"model": "H100"}] * 8})
        answer = self.place(3)
        self.assertEqual(per_rack(answer["hosts"]), {"c": 3})
        self.assertEqual([left["host"] for left in answer["left_out"]], ["d1"])
        self.assertIn("1 with no known GPU", self.refusal(21))
        self.assertEqual(self.place(1, "--hosts", "d1")["hosts"], ["d1"])

    def test_a_job_does_not_fall_back_on_hosts_without_gpus_when_the_others_are_held(self):
        self.reimport(lambda name: {"gpus": [{"model": "H100"}] * 8 if name[0] == "d" else []})
        self.assertEqual(per_rack(self.place(3, "--reserve")["hosts"]), {"d": 3})
        self.assertIn("18 with no known GPU", self.refusal(2))

    def test_nodes_in_which_kubernetes_found_no_gpu_never_fill_a_job_up(self):
        nodes = [{"kind": "Node", "metadata": {"name": name},
                  "status": {"allocatable": {"nvidia.com/gpu": "8"} if name == "gpu" else {}}}
                 for name in ("gpu", "cpu1", "cpu2")]
        self.netplace("import", self.write("nodes.json", {"kind": "List", "items": nodes}),
                      "--cluster=mixed")
        self.assertIn("2 with no known GPU", self.refusal(2, "--cluster=mixed"))

    def test_nearness_holds_for_spread_replicas_and_nvlink_domains(self):
        self.reimport(lambda name: {"labels": {"nvlink-domain": name[0]}})
        for near, nearest in (("c0", "ac"), ("d0", "bd")):
            for flags in (("--nodes=2", "--spread=rack"), ("--nodes=8", "--nvlink-hosts=2")):
                answer = self.netplace_json("place", *flags, "--near", near)
                self.assertLessEqual(set(per_rack(answer["hosts"])), set(nearest))
        self.assertEqual(len(per_rack(self.place(4, "--spread=rack", "--near=d0")["hosts"])), 4)

    def test_a_spread_that_achieves_nothing_is_noted(self):
        self.assertIn("one group", self.place(4, "--spread=rack", "--within=rack")["notes"][0])
        alone = self.place(4, "--spread=rack", "--pp=4", "--pipeline-bytes=1GB")
        self.assertIn("do not divide", alone["notes"][0])

    def test_spares_stay_in_the_group_of_the_job(self):
        answer = self.place(3, "--within", "disk", "--spares", 4)
        self.assertEqual(len({int(host[1]) % 2 for host in answer["hosts"] + answer["spares"]}), 1)

    def test_a_spare_must_reach_the_job(self):
        saved = self.netplace_json("export")
        west, = (switch for switch in saved["fabric"]["switches"] if switch["name"] == "west")
        del west["parent"]
        self.netplace("import", self.write("apart.json", saved))
        self.assertIn("only 2 of the other", self.refusal(10, "--spares", 3))

    def test_refusals_name_the_cause(self):
        self.assertIn("22 hosts are needed, and 21", self.refusal(20, "--spares", 2))
        self.assertIn("12 outside --pool", self.refusal(10, "--pool", "west"))
        self.assertIn("a0, a host that is excluded",
                      self.refusal(4, "--require", "a0", "--exclude", "a0"))
        self.assertIn("contradicts", self.refusal(4, "--pin", "0=a0", "--pin", "1=a0"))
        self.assertIn("name 5 hosts", self.refusal(4, "--require", "a[0-4]"))
        self.assertIn("holds all", self.refusal(2, "--require", "a0,b0", "--within", "rack"))
        for flags, words in ((("--pin", "4=a0"), "from 0 to 3"), (("--exclude", "z9"), "z9"),
                             (("--select", "=x"), "KEY=VALUE"), (("--within", "row"), "row")):
            self.assertIn(words, self.refusal(4, *flags, status=2))

    def test_an_old_snapshot_is_not_trusted_silently(self):
        saved = self.netplace_json("export")
        self.assertEqual(self.place(4)["notes"], [])
        saved["created"] = "2020-01-01T00:00:00Z"
        self.netplace("import", self.write("old.json", saved), "--cluster", "old")
        self.assertIn("2020-01-01", self.place(4, "--cluster", "old")["notes"][0])

    def test_listed_traffic_on_a_bare_matrix(self):
        """Hosts on a line, and ranks that talk along a shuffled path."""
        path = [3, 9, 0, 6, 11, 2, 8, 5, 1, 10, 4, 7]
        rows = [["host", *(f"h{i}" for i in range(12))]]
        rows += [[f"h{a}", *(abs(a - b) or "" for b in range(12))] for a in range(12)]
        traffic = [["rank", *range(12)]]
        traffic += [[a, *(int(path.index(b) == path.index(a) + 1) for b in range(12))]
                    for a in range(12)]
        for name, table in (("line.csv", rows), ("traffic.csv", traffic)):
            self.write(name, "".join(",".join(map(str, row)) + "\n" for row in table))
        self.netplace("import", "line.csv", "--metric", "latency", "--unit", "us")
        for objective in ("sum", "time"):
            answer = self.netplace_json("place", "--traffic", "traffic.csv",
                                        "--objective", objective)
            along = [int(answer["hosts"][rank][1:]) for rank in path]
            self.assertIn(along, (list(range(12)), list(range(11, -1, -1))))
            self.assertEqual((answer["gap"], answer["optimal"]), (0, False))
