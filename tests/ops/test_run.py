"""`netplace run` over hosts that die or are cut off, and with a reservation."""

import os
import subprocess
import time

from tests.support import topologies
from tests.support.program import NETPLACE, ProgramTest
from tests.support.server import Server, wait_for
from tools.fabric import Fabric

ORDER = "--order=node000,node001,node002"
# The first start waits, and the second ends at once.
RANK = ["sh", "-c", "echo $NODE_RANK $(hostname); "
        "[ $MASTER_PORT != 29500 ] || until [ -e end ]; do sleep .1; done"]


class RunTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.fabric = Fabric(racks=[3, 3]).__enter__()
        self.addCleanup(self.fabric.__exit__)
        topologies.store(self, self.fabric.topology())
        self.prefix = self.fabric.control
        self.flags = ["--launcher=ssh", f"--rsh={self.fabric.rsh}"]

    def run_job(self, *arguments, **more):
        return self.netplace("run", *self.flags, *arguments, prefix=self.prefix, **more)

    def start(self, *flags, count=3):
        """Returns the first start's hosts, once they run."""
        with open(self.folder / "errors", "w") as errors:
            self.job = subprocess.Popen([*self.prefix, NETPLACE, "run", *self.flags, *flags, "--",
                                         *RANK], env=self.env, cwd=self.folder, text=True,
                                        stdout=subprocess.PIPE, stderr=errors)
        self.addCleanup(self.finish)
        return self.next_hosts(count)

    def next_hosts(self, count=3):
        lines = sorted(self.job.stdout.readline() for _ in range(count))
        self.assertTrue(all(lines), self.said())
        return [line.split()[1] for line in lines]

    def said(self):
        return (self.folder / "errors").read_text()

    def await_note(self, words):
        wait_for(lambda: words in self.said(), words)

    def finish(self):
        self.write("end", "")
        self.job.stdout.close()
        return self.job.wait(120)

    def cut_data_link(self, host):
        """It can still be logged in to, as over a management network."""
        self.fabric.cut(host)
        (self.fabric.folder / f"cut-{host}").unlink()


class TestFaults(RunTest):
    def test_nothing_starts_if_a_host_does_not_answer(self):
        self.fabric.cut("node001")
        done = self.run_job(ORDER, "--", "touch", "started", status=1)
        self.assertIn("node001 does not answer", done.stderr)
        self.assertFalse((self.folder / "started").exists())

    def test_a_cut_is_named_and_the_job_is_left_to_outlast_it(self):
        self.start(ORDER)
        self.fabric.cut("node001")
        self.await_note("node001 is down or cut off")
        self.fabric.mend("node001")
        self.await_note("node001 can be reached again")
        self.assertEqual(self.finish(), 0)
        self.assertNotRegex(self.said(), "node00[02] (is down|can)")

    def test_a_restart_replaces_the_host_that_is_cut_off(self):
        self.start(ORDER, "--restarts=1")
        self.cut_data_link("node001")
        self.assertRegex(" ".join(self.next_hosts()), "node000 node00[345] node002")
        self.assertEqual(self.finish(), 0)

    def test_a_restart_replaces_the_host_that_died_and_no_other(self):
        rsh = self.write("rsh", f'#!/bin/sh\n[ ! -e dead.$1 ] && exec {self.fabric.rsh} "$@"\n')
        os.chmod(rsh, 0o755)
        rank = ("if [ $MASTER_PORT = 29501 ]; then echo $NODE_RANK $(hostname); "
                "elif [ $NODE_RANK = 1 ]; then touch dead.$(hostname); exit 9; else sleep 600; fi")
        done = self.run_job(ORDER, "--restarts=1", f"--rsh={rsh}", "--", "sh", "-c", rank)
        first, second, third = sorted(done.stdout.splitlines())
        self.assertEqual((first, third), ("0 node000", "2 node002"))
        self.assertRegex(second, "1 node00[345]")
        self.assertIn("node001 does not answer", done.stderr)

    def test_of_two_hosts_the_one_that_falls_silent_is_replaced(self):
        rsh = self.write("rsh", f'#!/bin/sh\n{self.fabric.rsh} "$@" | while read -r line; do '
                         '[ -e mute.$1 ] || echo "$line"; done\n')
        os.chmod(rsh, 0o755)
        self.start("--order=node000,node001", "--restarts=1", f"--rsh={rsh}", count=2)
        self.write("mute.node001", "")
        self.fabric.cut("node001")
        self.assertRegex(" ".join(self.next_hosts(2)), "node000 node00[2-5]")

    def test_hosts_that_drop_every_test_are_not_blamed(self):
        for host in self.fabric.hosts:
            self.fabric.run(host, "ip rule add ipproto tcp dport 9 blackhole")
        self.assertEqual(self.run_job(ORDER, "--", "echo", "up").stdout, "up\n" * 3)

    def test_a_host_that_loses_an_rdma_port_is_named_and_replaced_if_the_job_fails(self):
        for host in self.fabric.hosts:
            self.write(f"{host}/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n")
        rsh = self.write("rsh", f'#!/bin/sh\nexec {self.fabric.rsh} $1 '
                         '"mount --bind $1 /sys/class && $2"\n')
        os.chmod(rsh, 0o755)
        rank = ("[ $MASTER_PORT = 29501 ] && exec hostname; [ $NODE_RANK = 2 ] || exec sleep 600; "
                "echo 1: DOWN >node002/infiniband/mlx5_0/ports/1/state; "
                "until grep -q 'node002 has lost an RDMA port' errors; do sleep .1; done; exit 9")
        self.prefix = [*self.prefix, "sh", "-c", 'exec "$@" 2>errors', "sh"]
        done = self.run_job(ORDER, "--restarts=1", f"--rsh={rsh}", "--", "sh", "-c", rank)
        self.assertRegex(" ".join(sorted(done.stdout.split())), "node000 node001 node00[345]")

    def test_lines_are_labelled_with_their_host(self):
        job = ["--", "sh", "-c", "echo out; printf 'a\\rb\\n' >&2"]
        done = self.run_job("--order=node001", *job)
        self.assertEqual(done.stdout, "out\n")
        self.assertIn("node001: a\nnode001: b\n", done.stderr)
        self.assertEqual(self.run_job("--order=node001", "--label=all", *job).stdout,
                         "node001: out\n")
        self.assertIn("\na\nb\n", self.run_job("--order=node001", "--label=none", *job).stderr)


class TestHolds(RunTest):
    def held(self):
        return self.netplace_json("reservation", "list")

    def test_a_hold_is_renewed_while_the_job_runs_and_then_released(self):
        hosts = self.start("--nodes=3", "--reserve", "--ttl=5s")
        time.sleep(7)
        self.assertEqual([record["hosts"] for record in self.held()], [hosts])
        self.assertEqual((self.finish(), self.held()), (0, []))

    def test_a_reserved_spare_stands_in_through_a_server(self):
        self.env["NETPLACE_SERVER"] = Server(self).url
        rsh = self.write("rsh", '#!/bin/sh\n[ ! -e dead.$1 ] && exec sh -c "$2"\n')
        os.chmod(rsh, 0o755)
        placed = self.netplace_json("place", "--nodes=3", "--spares=1", "--reserve")
        self.write(f"dead.{placed['hosts'][1]}", "")
        # These hosts are all this machine, and have no network to try.
        self.write("bin/timeout", "#!/bin/sh\n")
        os.chmod(self.folder / "bin/timeout", 0o755)
        self.env["PATH"] = f"{self.folder}/bin:{self.env['PATH']}"
        self.netplace("run", "--placement", placed["id"], "--restarts=1", f"--rsh={rsh}", "--",
                      "true")
        mended, = self.held()
        self.assertEqual(mended["hosts"],
                         [placed["hosts"][0], *placed["spares"], placed["hosts"][2]])
        ended = self.netplace("run", "--placement", placed["id"], "--", "true", status=None)
        self.assertIn("holds no hosts", ended.stderr)
