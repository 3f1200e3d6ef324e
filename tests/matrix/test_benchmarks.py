"""The output of iperf3, perftest, the OSU benchmarks, mpiGraph and SuperBench."""

import json

from tests.matrix.files import FormatTest, sample

CLIENT, SERVER = "192.0.2.1", "192.0.2.2"


def total(gbit):
    return json.dumps({"seconds": 10, "bits_per_second": gbit * 1e9})


def iperf3(sums, server=False, reverse=0):
    """As text, since iperf3 repeats keys: target_bitrate from 3.10 on, and the sums before 3.11."""
    ends = {"local_host": SERVER, "remote_host": CLIENT} if server else \
        {"local_host": CLIENT, "remote_host": SERVER}
    start = json.dumps({"connected": [ends], "accepted_connection" if server else "connecting_to":
                        {"host": ends["remote_host"]}, "test_start": {"reverse": reverse}})
    start = start[:-1] + ', "target_bitrate": 0, "target_bitrate": 0}'
    return start, "{" + ", ".join(f'"sum_{name}": {total(gbit)}' for name, gbit in sums) + "}"


class Iperf3(FormatTest):
    def read(self, text):
        self.load(self.write("log", text))
        return self.cells()

    def test_json_of_every_version_and_side(self):
        forth, back = {(CLIENT, SERVER): 8}, {(SERVER, CLIENT): 2}
        for parts, expected in (
                (iperf3([("sent", 8.1), ("received", 8)]), forth),
                (iperf3([("sent", 8.1), ("received", 8), ("sent", 2.1), ("received", 2)]),
                 forth | back),
                (iperf3([("sent", 0), ("received", 8), ("sent_bidir_reverse", 2),
                         ("received_bidir_reverse", 0)], server=True), forth | back),
                (iperf3([("sent", 2), ("received", 0)], server=True, reverse=1), back)):
            start, end = parts
            self.assertEqual(self.read(f'warning: x\n{{"start": {start}, "end": {end}}}\nbye\n'),
                             expected)
            self.assertEqual(self.read(f'{{"event":"start","data":{start}}}\n'
                                       f'{{"event":"interval","data":{{}}}}\n'
                                       f'{{"event":"end","data":{end}}}\n'), expected)

    def test_text(self):
        text = sample("iperf3.txt")
        self.assertEqual(self.read(text), {(CLIENT, "b"): 8.96})
        reverse = text.replace("5201\n", "5201\nReverse mode, remote host b is sending\n", 1)
        self.assertEqual(self.read(text + reverse.replace("8.96 Gbits", "1024 MBytes")),
                         {(CLIENT, "b"): 8.96, ("b", CLIENT): 8.58993})
        self.refused(text[:text.index("- - -")], "cut off")
        self.refused(text.replace("Retr", "Jitter Lost/Total Datagrams"), "rate that was set")
        self.refused(text.replace("connected to", "connected with"), "iperf 2")


class Perftest(FormatTest):
    log = sample("perftest.log")

    def test_roce_names_its_own_hosts_and_megabytes_are_binary(self):
        for text, pair in ((self.log, (CLIENT, SERVER)),
                           (self.log.replace("RDMA_Write", "RDMA_Read"), (SERVER, CLIENT)),
                           ("* Waiting for client to connect... *\n" + self.log, (SERVER, CLIENT))):
            self.load(self.write("log", text))
            self.assertEqual(self.cells("--sample-transport", "rdma"), {pair: 100.663})

    def test_file_names_give_the_pairs_and_devices_the_rails(self):
        gbit = self.log.replace("MB/sec", "Gb/sec").replace("GID", "").replace(" 2000.00", " 9.00")
        for name, device, rate in (("n10_n1", 0, 390), ("n10_n1", 1, 120), ("n1_n2", 0, 380)):
            self.write(f"logs/{name}.{device}",
                       gbit.replace("12000", str(rate)).replace("mlx5_0", f"mlx5_{device}"))
        self.load("logs", "--names", "n[1-10]")
        self.assertEqual(self.cells(), {("n10", "n1"): 120, ("n1", "n2"): 380})
        self.refused(gbit, "perftest names no hosts")

    def test_latency_is_a_round_trip(self):
        rows = (" #bytes #iterations t_min[usec] t_max[usec] t_typical[usec] t_avg[usec]\n"
                " 2 1000 1.40 9.00 1.50 1.60\n")
        for verb, trip in ("RDMA_Write", 3), ("RDMA_Read", 1.5):
            self.load(self.write("log", f"{verb} Latency Test\n{rows}"), "--names", "a,b")
            self.assertEqual(self.cells()["a", "b"], trip)

    def test_json_old_and_new_has_the_unit_that_its_message_rate_shows(self):
        def report(test, **results):
            return json.dumps({"test_info": {"test": test, "Device": "mlx5_0"},
                               "results": {"MsgSize": 65536, **results}}, indent=0)
        for test, results, cell in (
                ("RDMA_Write_BW", {"BW_average": 12000, "MsgRate": 0.192}, ("a", "b", 100.663)),
                ("RDMA_Read_BW", {"BW_average": 390.5, "MsgRate": 0.744820}, ("b", "a", 390.5)),
                ("Send_Latency", {"t_typical": 1.5, "t_avg": 1.6}, ("a", "b", 3))):
            new = report(test + "_Test", **results)
            for text in new, new.replace("\n", ""), new.replace('"', "").replace("\n}", ",\n}"):
                self.load(self.write("log", text), "--names", "a,b")
                self.assertEqual(self.cells()[cell[:2]], cell[2])
        self.refused(report("Send_Bidirectional_BW_Test", BW_average=9), "sum of both")
        self.refused(report("Send_BW_Test", bw_avg=9), "no unit")
        self.refused(report("Send_BW_Test", BW_average=9), "cut off", "--names", "a,b")
        self.refused(report("Send_Latency_Test", t_avg=15)[:-5], "cut off", "--names", "a,b")

    def test_what_measured_no_direction_gives_no_cell(self):
        self.refused(self.log.replace("BW Test", "Bidirectional BW Test"), "sum of both")
        self.refused(self.log.replace("LID 0000", "LID 0x0d"), "stayed on one port")
        self.refused(self.log[:self.log.index(" 1024")], "failed, or was cut off")


class Others(FormatTest):
    def test_osu(self):
        self.load("osu.log", "--names", "a,b")
        self.assertEqual(self.cells(), {("a", "b"): 196})
        self.assertEqual(self.cells("--metric", "latency")["a", "b"], 3)
        pasted = sample("osu.log").replace(" ", "\u00a0").replace("419", "\033[1m419")
        self.load(self.write("pasted", pasted), "--names", "a,b")
        self.assertEqual(self.cells(), {("a", "b"): 196})
        self.refused(sample("osu.log"), "OSU benchmarks names no hosts")
        self.refused("# OSU MPI Allreduce Latency Test v7.3\n4 9.00\n", "OSU's Allreduce Latency")

    def test_mpigraph(self):
        self.load("mpigraph.out")
        cells = self.cells()
        self.assertEqual((len(cells), cells["na", "nb"], cells["na", "nc"], cells["nb", "na"]),
                         (6, 100.663, 50.3316, 99.8244))
        self.refused(sample("mpigraph.out").replace("\t6000.000", "", 1), "does not fit")

    def test_superbench(self):
        self.load("superbench.csv", "--names", "n[1-4]")
        cells = self.cells()
        self.assertEqual((len(cells), cells["n4", "n2"]), (6, 120.5))
        for separator in ";", "\t", ", ", '","':
            saved = sample("superbench.csv").replace("\n", ",\n").replace(",", separator)
            self.load(self.write("saved.csv", saved), "--names", "n[1-4]", "--replace")
            self.assertEqual(self.cells(), cells)
        self.refused(sample("superbench.csv"), "ran on more", "--names", "a,b")
        rails = "command prefix: ib_write_bw\nconfig:\n0,1;2,3;\nresults:\n12000 6000,-1 -1,\n"
        self.assertIn("from host3 to host2 failed", self.load(self.write("r.csv", rails)).stderr)
        self.assertEqual(self.cells(), {("host1", "host0"): 50.3316})
