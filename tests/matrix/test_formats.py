"""Import, export and show, on the small files that also seed the fuzzer."""

import json
import random
import time

from tests.matrix.files import GBIT, FormatTest, sample


def pair_log(first, second, gbyte=25.0, gpus=1):
    ranks = [f"#  Rank {rank} Group 0 Pid 1 on {host} device 0 [0x10] Test GPU\n"
             for rank, host in enumerate([first] * gpus + [second] * gpus)]
    lines = sample("nccl.log").splitlines(keepends=True)
    return "".join(lines[:2] + ranks + [
        f" 1073741824 268435456 float sum -1 43296 1.00 1.00 0 42950 {gbyte:.2f} {gbyte:.2f} N/A\n"
    ] + lines[-2:])


class Tables(FormatTest):
    def test_squares_of_every_layout(self):
        expected = {("a", "b"): 1.5, ("a", "c"): 2, ("b", "a"): 3, ("b", "c"): 4, ("c", "a"): 5,
                    ("c", "b"): 6}
        for text in ("host,a,b,c\na,,1.5,2\nb,3,,4\nc,5,6,\n",
                     "\ufeffRates;;;\r\n\r\n;a;b;c\r\nC;5;6;0\r\nA;0;1,5;2\r\nB;3;0;4\r\n",
                     "a b c\na 0 1.5 2\nb 3 0 4\nc 5 6 0\n",
                     "a,b,c\n0,1.5,2\n3,0,4\n5,6,0\n",
                     "a,9,1.5,2\nb,3,9,4\nc,5,6,9\n",
                     ",1.5,2\n3,,4\n5,6,\n",
                     "host,a,b,c,Total\na,,1.5,2,3.5\nb,3,,4,7\nc,5,6,,11\nTotal,8,7.5,6,21.5\n",
                     "a,b,1.5\na,c,2\nb,a,3\nb,c,4\nc,a,5\nc,b,6\nc,c,7\n"):
            with self.subTest(text):
                self.load(self.write("t.csv", text), *GBIT, "--names", "a,b,c")
                self.assertEqual(self.cells(), expected)

    def test_pairs_take_their_median_and_their_units_from_the_header(self):
        self.load("pairs.csv")
        self.assertEqual(self.cells(), {("a", "b"): 11, ("b", "a"): 8, ("a", "c"): 1.004})
        self.assertEqual(self.cells("--metric", "latency")["a", "b"], 30)
        self.load("pairs.csv", "--columns", "2,src,5", "--where", "tier=TIN", "--one-way",
                  "--replace")
        self.assertEqual(self.cells(), {("c", "a"): 3000, ("a", "c"): 3000})

    def test_a_name_in_another_spelling_is_the_same_host(self):
        self.load(self.write("t.csv", "from,to,rate\ngpu1,gpu2,1\nGPU2,gpu1.,2\n"),
                  self.write("u.csv", "from,to,rate\nGpu1,Gpu2,3\n"), *GBIT)
        self.assertEqual(self.cells(), {("gpu1", "gpu2"): 2, ("gpu2", "gpu1"): 2})
        placed = self.netplace_json("place", "--nodes=1", "--hosts=GPU1,GPU2", "--exclude=Gpu1")
        self.assertEqual(placed["hosts"], ["gpu2"])

    def test_a_snapshot_with_two_spellings_of_a_name_stays_whole(self):
        self.load(self.write("t.csv", "from,to,rate\ngpu1,twin,1\ntwin,gpu1,2\n"), *GBIT)
        self.load(self.write("old.json", self.export("json").replace('"twin"', '"GPU1"')))
        self.assertEqual(self.cells(), {("gpu1", "GPU1"): 1, ("GPU1", "gpu1"): 2})

    def test_nothing_is_guessed(self):
        self.refused(sample("square.csv"), "--unit")
        self.refused("from,to,RATE GB/S\na,b,1\n", "--unit")
        self.refused(sample("square.csv"), "not a unit of latency", "--metric", "latency",
                     "--unit", "GB/s")
        self.refused("from,to,min_rtt,max_rtt\na,b,1,2\n", "--columns from,to,VALUE", "--unit",
                     "ms")
        self.refused("from,to,rate\na,b,1\nb,a,2,5\n", "line 3: 4 fields", *GBIT)
        self.refused("from,to,rate\na,b,-1\n", "line 2, column 3", *GBIT)
        self.refused("from,to,rate\na,$(id),1\n", "is not a host name", *GBIT)
        self.refused("host,a,b\na,,1\nb,1,\nq,1,1\n", "line 4: the header has no column", *GBIT)
        self.refused("", "empty")
        self.netplace("show", status=2)

    def test_a_file_of_no_known_format_gets_no_complaint_about_tables(self):
        for text in ('* Waiting for client to connect... *\nfrom here to there\nand no "further\n',
                     "CA 'mlx5_0'\n\tCA type: MT4123\n\tPort 1:\n\t\tState: Up\n\t\tRate: 200\n",
                     "NAME STATUS ROLES AGE\nn1 Ready <none> 2d\nn2 Ready <none> 2d\n"):
            message = self.load(self.write("bad", text), *GBIT, status=2).stderr
            self.assertRegex(message, "bad: not a known format. netplace reads [^:]*$")

    def test_exported_names_are_no_formulas_and_come_back(self):
        self.load(self.write("t.csv", "from,to,rate\n@SUM,+1:x,1.23456789\n"), *GBIT)
        text = self.export("csv")
        self.assertEqual(text, "host,'@SUM,'+1:x\n'@SUM,,1.23457\n'+1:x,,\n")
        self.load(self.write("again.csv", text), *GBIT)
        self.assertEqual(self.export("csv"), text)

    def test_the_worst_of_very_many_slow_pairs_come_first(self):
        chance = random.Random(1)
        rates = {(a, b): round(chance.uniform(1, 60), 4) if (a + b) % 3 == 0 else 100
                 for a in range(300) for b in range(a)}
        table = "".join(f"n{a},n{b},{rate}\nn{b},n{a},{rate}\n" for (a, b), rate in rates.items())
        self.load(self.write("noise.csv", "from,to,Gbit/s\n" + table))
        shown = self.netplace_json("show")
        self.assertEqual(shown["slow_pair_count"], sum(rate < 100 for rate in rates.values()))
        self.assertEqual([round(pair["value"], 4) for pair in shown["slow_pairs"]],
                         sorted(rates.values())[:1000])

    def test_show_finds_groups_slow_hosts_and_slow_pairs(self):
        def rate(a, b):
            return 10 if 3 in (a, b) else 30 if {a, b} == {0, 2} else 100 if a % 2 == b % 2 else 60

        rows = [f"h{a},h{b},{rate(a, b)}\n" for a in range(12) for b in range(12)]
        self.load(self.write("t.csv", "".join(rows)), *GBIT)
        shown = self.netplace_json("show")
        self.assertEqual([host["host"] for host in shown["slow_hosts"]], ["h3"])
        self.assertEqual([(pair["from"], pair["to"]) for pair in shown["slow_pairs"]],
                         [("h0", "h2")])
        self.assertEqual(self.leaves(), ["h3", "h[0,2,4,6,8,10]", "h[1,5,7,9,11]"])
        self.assertIn("h0 to h2: 30 Gbit/s", self.netplace("show").stdout)


class Wiring(FormatTest):
    def test_topology(self):
        self.load("topology.json")
        cells = self.cells()
        self.assertEqual((cells["a", "b"], cells["b", "a"], cells["a", "c"]), (50, 100, 25))
        self.assertEqual(json.loads(self.export("topology")), json.loads(sample("topology.json")))
        self.assertEqual(self.leaves(), ["a,b", "c,d"])
        self.refused({"hosts": {"a": {"parent": "s"}}, "switches": {"s": {"parent": "s"}}},
                     "its own ancestor")
        self.refused({"hosts": {"a": {"parent": "s", "mbit": 0}}}, 'host a: "mbit"')

    def test_no_mark_on_a_host_is_lost_unsaid(self):
        def tree(**marks):
            return {"hosts": {"a": {"parent": "top", **marks}, "b": {"parent": "top"}}}
        for mark in {"busy": "true"}, {"Busy": 1}:
            self.load(self.write("t.json", tree(**mark)))
            self.netplace("place", "--nodes=2", status=3)
        self.refused(tree(busy="soon"), "true or false")
        self.refused(tree(health=False), "healthy, slow")
        done = self.load(self.write("t.json", tree(helth="unhealthy")))
        self.assertIn('"helth", as on a, is not known', done.stdout + done.stderr)

    def test_two_names_for_the_root_are_noted(self):
        tree = {"hosts": {"a": {"parent": "rack"}, "b": {"parent": "Rack"}},
                "switches": {"rack": {"parent": "spine"}}}
        self.assertIn('Neither "spine" nor "Rack"', self.load(self.write("t.json", tree)).stderr)

    def test_rails(self):
        self.load("rails.json")
        self.assertEqual(self.cells()["a", "b"], 200)
        self.assertEqual(self.cells("--sample-rail", "0")["a", "b"], 400)
        self.assertEqual(json.loads(self.export("topology"))["switches"],
                         json.loads(sample("rails.json"))["switches"])

    def test_schedulers_and_clouds(self):
        for name, leaves in (("topology.conf", ["a,b", "c,d"]), ("topology.yaml", ["a,b", "c,d"]),
                             ("blocks.conf", ["n[1-2]", "n[3-4]", "n[5-6]"]),
                             ("aws.json", ["i-0a,i-0b", "i-0c"]), ("nodes.json", ["a,b", "c"]),
                             ("nodes.yaml", ["a", "b"])):
            with self.subTest(name):
                self.assertIn("assumed to carry 100 Gbit/s", self.load(name).stderr)
                self.assertEqual(self.leaves(), leaves)
        self.load("topology.conf", "--nic-rate", "50GB/s", "--uplink-rate", "200Gbit/s")
        self.assertEqual((self.cells()["a", "b"], self.cells()["a", "c"]), (400, 200))
        self.refused("SwitchName=s Nodes=a\nSwitchName=t Nodes=b[2-1]\n", "line 2")
        self.refused("SwitchName=s Switches=t\n", "not defined")
        tree = ("- topology: t\n  tree:\n    switches:\n"
                "    - {switch: s, nodes: a}\n    - switch: u\n")
        for nothing in ("", '""', "~", "null"):
            self.refused(f"{tree}      nodes: {nothing}\n", "nodes of u are left empty")
        self.assertIn("u lists no nodes", self.load(self.write("cut.yaml", tree)).stderr)

    def test_merge_joins_sources_under_their_aliases(self):
        self.load("nodes.json")
        self.load("aws.json", "--merge")
        self.load(self.write("rates", "192.0.2.1,B.example,380\nB.example,192.0.2.1,390\n"), *GBIT,
                  "--merge")
        self.load(self.write("trips", "a,b,7\n"), "--unit", "us", "--merge")
        topology = json.loads(self.export("topology"))
        self.assertEqual(list(topology["hosts"]), ["a", "b", "c"])
        self.assertEqual(topology["hosts"]["c"]["parent"], "nn-4")
        self.assertEqual((self.cells()["a", "b"], self.cells()["a", "c"]), (380, 390))
        self.assertEqual(self.cells("--metric", "latency")["b", "a"], 7)
        self.refused("x,y,1\n", "none of these hosts", *GBIT, "--merge")

    def test_own_json_comes_back_exactly(self):
        for names in (["snapshot.json"], ["torus.json"], ["rails.json", "iperf3.json", "gpus.csv"]):
            self.load(*names)
            first = self.export("json")
            self.load(self.write("own.json", first), "--cluster", "copy")
            self.assertEqual(self.export("json", "--cluster", "copy"), first)
        self.refused(sample("snapshot.json").replace("[0, 1, 1]", "[0, 99, 1]"), '"spans"')

    def test_long_lists_of_own_json_read_as_short_ones_do(self):
        rows = [[f"n{a}", *(f"{1 + a + b / 7:.6g}" for b in range(40))] for a in range(40)]
        table = "\n".join(map(",".join, [["host", *(row[0] for row in rows)], *rows]))
        self.load(self.write("large.csv", table), *GBIT)
        own = self.export("json").replace(",1.28571,1.42857,", ",null,2.00000002e-07,")
        for text in (own, json.dumps(json.loads(own))):
            self.load(self.write("own.json", text), "--cluster", "copy")
            self.assertEqual(self.export("json", "--cluster", "copy"), own)
        for wrong, words in ((",nul,", "not a number"), (",,", "not a number"),
                             (",-1,", "out of range"), (",1,1,", "more samples than \"spans\""),
                             (",", "more samples than are listed")):
            self.refused(own.replace(",null,", wrong), words)


class Logs(FormatTest):
    def test_nccl_of_every_age(self):
        self.load("nccl.log")
        self.assertEqual(self.cells(), {("a", "b"): 200, ("b", "a"): 200})
        self.assertIn("all-reduce with 2 GPUs", self.load("nccl-tagged.log").stderr)
        self.assertEqual(self.cells("--sample-transport", "rdma")["a", "b"], 240)
        self.load("nccl.json")
        shown = self.netplace_json("show")
        self.assertEqual(shown["collectives"],
                         [{"collective": "all-to-all", "hosts": 3, "gpus": 1, "bus_gbit": 168}])
        self.assertEqual(self.cells()["a", "b"], 240)

    def test_a_sweep_with_slow_pairs_and_failures(self):
        hosts = [f"n{i}" for i in range(7)]
        spoilt = {("n0", "n1"): pair_log("n0", "n1", 10, 2),
                  ("n1", "n2"): pair_log("n1", "n2", 25, 2).split("# Out")[0],
                  ("n2", "n3"): pair_log("n2", "n3", 25, 2).replace("0 OK", "5 FAILED"),
                  ("n3", "n4"): "n3: Test NCCL failure common.cu:1 'unhandled system error'\n",
                  ("n4", "n5"): "ssh: connect to host n5: No route to host\n"}
        for i, a in enumerate(hosts):
            for b in hosts[i + 1:]:
                self.write(f"logs/two_{a}_{b}.log", spoilt.get((a, b), pair_log(a, b, 25, 2)))
                self.write(f"logs/one_{a}_{b}.log", pair_log(a, b, 12))
        self.write("logs/alone.log", pair_log("n0", "n0", 300, 4))
        notes = self.load("logs").stderr
        for words in ("cut off", "wrong values", "two_n3_n4", "two_n4_n5", "single host"):
            self.assertIn(words, notes)
        cells = self.cells()
        self.assertEqual([cells.get(pair) for pair in spoilt], [80, None, None, None, None])
        self.assertEqual(set(self.cells("--sample-gpus", "1").values()), {96})
        ring = self.netplace("place", "--nodes", 7).stdout.split()[::2]
        self.assertEqual(sorted(ring), hosts)
        self.assertFalse({tuple(sorted(pair)) for pair in zip(ring, ring[1:] + ring)} & {*spoilt})
        self.refused(spoilt["n1", "n2"], "nothing to import")

    def test_a_pair_that_failed_another_test_keeps_its_cell_and_is_avoided(self):
        hosts = [f"n{i}" for i in range(6)]
        spoilt = {("n0", "n1"): "", ("n1", "n2"): pair_log("n1", "n2").split("# Out")[0],
                  ("n3", "n4"): "srun: error: task 1: Killed\n"}
        for i, a in enumerate(hosts):
            for b in hosts[i + 1:]:
                gbyte = 26 if (a, b) in spoilt else 20
                self.write(f"logs/two_{a}_{b}.log", pair_log(a, b, gbyte, 2))
                self.write(f"logs/two_{a}_{b}.err", "")
                self.write(f"logs/one_{a}_{b}.log", spoilt.get((a, b), pair_log(a, b)))
        self.load("logs")
        self.assertEqual([self.cells()[pair] for pair in spoilt], [208] * 3)
        ring = self.netplace("place", "--nodes", 6).stdout.split()[::2]
        self.assertEqual(sorted(ring), hosts)
        self.assertFalse({tuple(sorted(pair)) for pair in zip(ring, ring[1:] + ring)} & {*spoilt})

    def test_nccl_as_people_paste_it(self):
        log = pair_log("a", "b")
        for text in log.replace("# ", " "), log[log.index("#  Rank"):]:
            self.load(self.write("pasted", text))
            self.assertEqual(self.cells(), {("a", "b"): 200, ("b", "a"): 200})
        twins = zip(pair_log("a", "a").splitlines(True), pair_log("b", "b").splitlines(True))
        self.refused("".join(a + b for a, b in twins if "Rank 1" not in a), "without MPI")
        split = pair_log("a", "b", gpus=2).replace("Rank 1 Group 0", "Rank 1 Group 1")
        self.assertIn("group result and no cell", self.load(self.write("split", split)).stderr)

    def test_iperf3(self):
        forward = sample("iperf3.json")
        back = forward.replace('"reverse": 0', '"reverse": 1').replace("9.4e9", "5e9")
        notes = self.load(self.write("runs.json", forward + back + forward[:300])).stderr
        self.assertIn("cut off", notes)
        self.assertEqual(self.cells(), {("192.0.2.1", "b"): 9.4, ("b", "192.0.2.1"): 5})
        self.assertIn("stale", self.netplace("place", "--nodes", 2).stderr)
        self.refused(forward.replace('"TCP"', '"UDP"'), "rate that was set")

    def test_nvidia_smi_joins_the_cluster(self):
        self.env["TZ"] = "UTC"
        self.load("square.csv", *GBIT)
        self.load("gpus.csv", "--names", "b")
        snapshot = json.loads(self.export("json"))
        self.assertEqual([gpu["uuid"] for gpu in snapshot["hosts"][1]["gpus"]],
                         ["GPU-0a", "GPU-0b"])
        readings = snapshot["runs"][1]["readings"]
        self.assertEqual({r["name"]: r["value"] for r in readings if r["device"] == "gpu1"},
                         {"gpu-use-percent": 12, "gpu-memory-used-bytes": 2 ** 31,
                          "gpu-throttle-reasons": 8})
        self.assertEqual(readings[0]["at"], 1798859045.5)
        self.assertIn("b gpu1 was slowed by a hardware slowdown",
                      self.netplace("diagnose").stdout)


class History(FormatTest):
    def test_diff(self):
        tree = json.loads(sample("topology.json"))
        self.load("topology.json")
        tree["hosts"]["c"]["mbit"] /= 2
        tree["hosts"]["e"] = tree["hosts"].pop("d")
        tree["switches"]["rack0"]["mbit"] *= 2
        self.load(self.write("later.json", json.dumps(tree).replace("rack0", "renamed")))
        diff = self.netplace_json("diff")
        self.assertEqual([(c["kind"], c["hosts"]) for c in diff["degraded"] + diff["improved"]],
                         [("host", ["c"]), ("uplink", ["a", "b"])])
        self.assertEqual((diff["added"], diff["removed"], diff["regrouped"]), (["e"], ["d"], []))
        self.load("square.csv", *GBIT, "--replace")
        self.load(self.write("later.csv", sample("square.csv").replace("98", "40")), *GBIT)
        self.assertIn("b to a gets 40 Gbit/s, against 98", self.netplace("diff", 3, 4).stdout)
        self.load("square.csv", *GBIT, "--transport", "rdma")
        self.assertIn("unlike ways", self.netplace("diff", status=2).stderr)

    def test_diff_compares_declared_rates_beside_new_samples(self):
        tree = json.loads(sample("topology.json"))
        del tree["hosts"]["b"]["down_mbit"]
        self.load(self.write("first.json", tree))
        tree["switches"]["rack0"]["mbit"] /= 10
        self.load(self.write("later.json", tree), self.write("p.csv", "from,to,rate\nc,d,90\n"),
                  *GBIT)
        diff = self.netplace_json("diff")
        self.assertEqual([(c["kind"], c["hosts"]) for c in diff["degraded"]],
                         [("uplink", ["a", "b"])])
        self.assertIn("Not compared", diff["notes"][0])

    def test_retention_keeps_the_first_of_each_period_and_the_pinned(self):
        snapshot = json.loads(sample("snapshot.json"))
        today = time.time() // 86400 * 86400
        for hours in (-24 * 50, -24 * 40, -240 + 1, -240 + 2, -216 + 1, -2, -1):
            snapshot["created"] = time.strftime("%FT%TZ", time.gmtime(today + 3600 * hours))
            self.load(self.write("old.json", snapshot))
        self.netplace("history", "--keep", "all:6m", status=2)
        self.netplace("history", "--keep", "30d:1d", status=2)
        kept = self.netplace_json("history", "--pin", 2, "--keep", "all:2d,1d:30d")
        self.assertEqual([entry["id"] for entry in kept["snapshots"]], [7, 6, 5, 3, 2])
