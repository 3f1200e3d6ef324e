"""A cluster's lock in PostgreSQL outlasts the session that holds it."""

import signal
import subprocess
import unittest

from tests.support.agents import script
from tests.support.postgres import Postgres, query
from tests.support.program import NETPLACE, ProgramTest
from tests.support.server import wait_for

# Stands in for ssh, and reaches nothing for as long as the test's folder is there.
STUCK = """#!/bin/sh
touch "reached-$1"
while [ -e "$0" ]; do sleep 0.1; done
"""
postgres = None


def setUpModule():
    global postgres
    postgres = Postgres()
    unittest.addModuleCleanup(postgres.close)


class Locks(ProgramTest):
    def setUp(self):
        super().setUp()
        self.db = self.env["NETPLACE_DB"] = postgres.new_database()
        self.shell = script(self, "shell", STUCK)
        self.holder = self.check("a")
        self.wait_to_reach("a")

    def check(self, prefix):
        process = subprocess.Popen(
            [NETPLACE, "check", "--cluster=lab", f"--hosts={prefix}[1-2]", "--rsh", self.shell,
             "--connect-timeout=5min"], env=self.env, cwd=self.folder, text=True,
            stderr=subprocess.PIPE)
        self.addCleanup(process.stderr.close)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def wait_to_reach(self, prefix):
        wait_for(lambda: list(self.folder.glob(f"reached-{prefix}*")), "the check to start")

    def test_a_rival_that_is_first_back_after_a_restart_is_refused(self):
        for mode in ("fast", "immediate"):
            self.holder.send_signal(signal.SIGSTOP)
            postgres.stop(mode)
            postgres.start()
            rival = self.check("b")
            wait_for(lambda: query(self.db, "SELECT 1 FROM pg_stat_activity"
                                            " WHERE query LIKE 'SELECT held%'"), "the rival")
            self.holder.send_signal(signal.SIGCONT)
            self.assertIn(f"in use by check (process {self.holder.pid}", rival.stderr.read())
        self.assertEqual(list(self.folder.glob("reached-b*")), [])

    def test_a_holder_that_was_away_too_long_stops(self):
        self.holder.send_signal(signal.SIGSTOP)
        query(self.db, "SELECT pg_terminate_backend(pid, 60000) FROM pg_locks"
                       " WHERE locktype = 'advisory'")
        rival = self.check("b")
        self.wait_to_reach("b")
        self.holder.send_signal(signal.SIGCONT)
        self.assertIn("cluster lab was taken over", self.holder.stderr.readline())
        self.assertEqual(self.holder.wait(120), 1)
        self.assertIn(f"(process {rival.pid}", self.check("c").stderr.read())
