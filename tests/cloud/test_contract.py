"""What every provider must do, and what those with tags must do besides."""

import contextlib
import os
import signal
import sqlite3
import threading
import time

from tests.cloud.harness import (LOCAL_SHELL, Aws, Azure, CloudTest, Command, Gcp, hosts_in,
                                 loopback_hosts)
from tests.cloud.mocks.account import DEADLINE, KEPT, LEASE, Reply
from tests.support.agents import install_gpu_double


class Contract:
    provider = None

    def setUp(self):
        self.user = self.customer(self.provider)
        self.cloud = self.user.cloud

    def assert_holds(self, hosts, launched):
        self.assertEqual(self.user.hosts_alive(), sorted(hosts))
        self.assertEqual(len([m for m in self.cloud.ours() if not m.more.get("failed")]), launched)
        for machine in self.cloud.alive() if self.cloud.has_tags else ():
            self.assertTrue(self.cloud.is_kept(machine))
            self.assertFalse(self.cloud.timer_is_armed(machine))

    def edit_store(self, sql):
        with contextlib.closing(sqlite3.connect(self.user.folder / "netplace.db")) as store:
            store.executescript(sql)

    def test_keeps_the_job_until_it_is_released(self):
        done = self.user.run(*self.user.acquire(3, 2), "--hold", "1s", "--price", "10")
        hosts = hosts_in(done.stdout)
        self.assertEqual(len(hosts), 3)
        self.assertIn("50.00 an hour", done.stderr)
        self.assertRegex(done.stderr, r"let 2 go. The spares cost 0\.\d\d, and probing 0\.\d\d")
        self.user.outwait(1)
        self.assertEqual(self.user.json("gc")["released"], [])
        self.assert_holds(hosts, launched=5)

        lease, = self.user.json("list")["leases"]
        self.assertEqual((lease["state"], lease["cost_per_hour"]), ("kept", 30))
        self.assertEqual(sorted(one["host"] for one in lease["instances"] if one["kept"]),
                         sorted(hosts))
        self.assertEqual(self.user.run("acquire", "--resume").stdout, done.stdout)
        self.assertEqual(len(self.user.json("release", lease["id"], "--dry-run")["released"]), 3)
        self.assert_holds(hosts, launched=5)
        self.user.run("release", lease["id"])
        self.assertEqual((self.cloud.alive(), self.cloud.leftovers), ([], {}))
        self.assertEqual(self.user.json("list")["leases"], [])
        self.user.assert_no_secret()

    def test_launches_nothing_without_consent(self):
        arguments = [word for word in self.user.acquire(4, 2) if word != "--yes"]
        self.assertIn("--yes", self.user.run(*arguments, status=2).stderr)
        plan = self.user.json(*arguments, "--dry-run", "--price", "2.5")
        self.assertEqual((plan["count"], plan["cost_per_hour"], plan["hold_cost"]), (6, 15, 7.5))
        self.assertEqual((self.cloud.machines, self.user.json("list")["leases"]), ({}, []))

    def test_makes_do_with_short_capacity(self):
        del self.cloud.hosts[4:]
        done = self.user.run(*self.user.acquire(3, 4))
        self.assertIn("got 4 of the 7", done.stderr)
        self.assert_holds(hosts_in(done.stdout), launched=4)

    def test_leaves_nothing_when_the_job_does_not_fit(self):
        del self.cloud.hosts[2:]
        self.assertIn("no capacity", self.user.run(*self.user.acquire(3, 1), status=1).stderr)
        self.assertEqual((self.cloud.alive(), self.cloud.leftovers), ([], {}))

    def test_resumes_after_a_failed_probe(self):
        message = self.user.fail_a_probe("--price", "6")
        lease = self.user.lease()
        self.assertRegex(message, r"3 instances are held .* 1\.[45]\d instance-hours, or [89]\.")
        self.assertIn(f"netplace cloud release {lease}", message)
        self.assertEqual(self.user.json("gc")["released"], [])
        done = self.user.run("acquire", "--resume", lease, *self.user.reach, "--boot-timeout=1m")
        self.assert_holds(hosts_in(done.stdout), launched=3)

    def test_gc_takes_candidates_past_their_deadline(self):
        self.user.fail_a_probe("--hold", "1s")
        self.user.outwait(1)
        self.assertEqual(len(self.user.json("gc", "--dry-run")["released"]), 3)
        self.assertEqual(len(self.cloud.alive()), 3)
        self.user.run("gc")
        self.assertEqual((self.cloud.alive(), self.cloud.leftovers), ([], {}))
        self.assertIn("released", self.user.run("acquire", "--resume", status=1).stderr)

    def test_the_watchdog_releases_what_a_failed_probe_left(self):
        self.user.watched = True
        kept = hosts_in(self.user.run(*self.user.acquire(), "--hold", "1s").stdout)
        self.assertEqual(self.user.watchdogs(), [])
        self.assertIn("a watchdog releases them", self.user.fail_a_probe("--hold", "1s"))
        self.assertTrue(self.user.wait_for(lambda: not self.user.watchdogs()))
        self.assert_holds(kept, launched=6)
        self.assertEqual(self.cloud.leftovers, {})
        log, = self.user.folder.glob(".local/state/netplace/watchdogs/*")
        self.assertEqual(log.read_text().count("released instance"), 3)

    def test_a_release_that_sees_no_instance_fails(self):
        self.user.run(*self.user.acquire())
        lease = self.user.lease()
        for machine in self.cloud.alive():
            machine.hidden = 100
        for _ in range(2):
            self.assertIn("none of its 2", self.user.run("release", lease, status=1).stderr)
        self.assertEqual(self.user.json("list")["leases"][0]["state"], "kept")
        self.user.run("release", lease, "--gone")
        self.assertEqual(self.user.json("list")["leases"], [])

    def start_stuck(self, *more):
        """An acquire that has launched, and waits for instances that never answer."""
        process = self.user.start(*self.user.acquire(), "--rsh", "false", "--boot-timeout", "5m",
                                  *more)
        while len(self.cloud.alive()) < 3:
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        return process

    def test_gc_leaves_a_live_run_and_ctrl_c_releases(self):
        process = self.start_stuck("--hold", "1s")
        self.user.outwait(1)
        report = self.user.json("gc", *self.cloud.place)
        self.assertEqual(report["released"], [])
        self.assertIn("alive", report["waiting"][0]["why"])
        process.send_signal(signal.SIGINT)
        self.assertIn("released 3 instances", self.user.finish(process, 1).stderr)
        self.assertEqual((self.cloud.alive(), self.cloud.leftovers), ([], {}))

    def test_ctrl_c_releases_though_nobody_reads_the_messages(self):
        process = self.start_stuck()
        process.stderr.close()
        process.send_signal(signal.SIGINT)
        self.assertEqual((process.wait(300), self.cloud.alive()), (1, []))
        process.stdout.close()

    def test_ctrl_c_during_the_launch_releases_what_is_not_listed_yet(self):
        self.cloud.late = 3
        process = None
        sent = threading.Event()

        def interrupt(request, applied):
            if self.cloud.alive() and not sent.is_set():
                sent.set()
                process.send_signal(signal.SIGINT)
            return True
        self.cloud.watch = interrupt
        process = self.user.start(*self.user.acquire())
        self.user.finish(process, 1)
        self.assertEqual((len(self.cloud.ours()), self.cloud.alive()), (3, []))

    def test_rounds_replace_the_worst_and_never_hold_more(self):
        result = self.user.json(*self.user.acquire(2, 2), "--rounds", "3")
        self.assertEqual((result["rounds"], self.cloud.most_alive), (3, 4))
        self.assert_holds(result["hosts"], launched=8)

    def test_keeps_prepaid_spares(self):
        done = self.user.run(*self.user.acquire(2, 2), "--prepaid", "--hold", "1s")
        self.assertEqual(len(hosts_in(done.stdout)), 2)
        self.user.outwait(1)
        self.user.run("gc")
        self.assert_holds(self.user.hosts_alive(), launched=4)
        self.assertEqual(len(self.cloud.alive()), 4)

    def test_drops_an_instance_that_never_answers(self):
        self.user.env["SILENT"] = silent = self.cloud.hosts[0]
        done = self.user.run(*self.user.acquire(2, 1), "--boot-timeout", "0")
        self.assertNotIn(silent, hosts_in(done.stdout))
        self.assert_holds(hosts_in(done.stdout), launched=3)

    def test_waits_for_what_is_listed_late_and_boots_slowly(self):
        self.cloud.late = self.cloud.slow = 2
        result = self.user.json(*self.user.acquire(2, 2))
        self.assertEqual(len(result["instances"]), 4)
        self.assert_holds(result["hosts"], launched=4)


class TaggedContract(Contract):
    def test_bears_throttling_paging_lost_replies_and_expiring_tokens(self):
        self.cloud.hosts = loopback_hosts(9)  # those that are ending still take room
        self.cloud.throttle_share = self.cloud.lose_share = 0.15
        self.cloud.page_size = 4
        self.cloud.token_uses = 9
        self.use_expiring_tokens()
        done = self.user.run(*self.user.acquire(3, 3), "--rounds", "2")
        self.assert_holds(hosts_in(done.stdout), launched=9)
        self.user.run("release", self.user.lease())
        self.assertEqual((self.cloud.alive(), self.cloud.leftovers), ([], {}))
        self.assertNotIn(0, self.cloud.injected.values(), self.cloud.injected)
        self.user.assert_no_secret()

    def use_expiring_tokens(self):
        pass

    def test_the_watchdog_needs_no_store(self):
        self.user.watched = True
        self.user.fail_a_probe("--hold", "4s")
        self.user.lose_store()
        self.assertTrue(self.user.wait_for(lambda: not self.user.watchdogs()))
        self.assertEqual((self.cloud.alive(), self.cloud.leftovers), ([], {}))

    def test_gc_works_from_tags_alone_and_touches_nothing_else(self):
        past = {DEADLINE: "1", KEPT: "false"}
        others = [self.cloud.add_bystander(tags) for tags in (
            {}, past, {**past, LEASE: "not-ours"}, {LEASE: "np-0123456789ab", KEPT: "false"})]
        kept = hosts_in(self.user.run(*self.user.acquire(), "--hold", "1s").stdout)
        self.user.fail_a_probe("--hold", "1s")
        self.user.lose_store()
        self.user.outwait(1)
        self.user.run("gc", *self.cloud.place)
        self.assert_holds(kept, launched=6)
        lease, = (one for one in self.user.json("list", *self.cloud.place)["leases"]
                  if one["state"] == "kept")
        self.assertIn("--provider", self.user.run("release", lease["id"], status=2).stderr)
        self.user.run("release", lease["id"], *self.cloud.place)
        self.assertEqual((self.cloud.alive(), self.cloud.leftovers), ([], {}))
        self.assertEqual({machine.state for machine in others}, {"running"})

    def test_a_live_run_moves_the_deadline_in_its_tags(self):
        process = self.start_stuck("--hold", "2s")
        first = int(self.cloud.alive()[0].tags[DEADLINE])
        while min(int(machine.tags[DEADLINE]) for machine in self.cloud.alive()) <= first + 1:
            self.assertIsNone(process.poll())
            time.sleep(0.05)
        process.terminate()
        self.user.finish(process, 1)

    def test_refuses_to_look_for_a_lease_at_another_endpoint(self):
        self.user.fail_a_probe()
        message = self.user.run("release", self.user.lease(), "--endpoint", "http://127.0.0.1:9",
                                status=1).stderr
        self.assertIn("was made with", message)
        self.assertEqual(self.user.json("list")["leases"][0]["state"], "acquiring")

    def test_discovers_running_instances_by_tag(self):
        self.cloud.page_size = 2
        for number, rack in enumerate("baba"):
            machine = self.cloud.add_bystander({"team": "llm", "stage": "one"}, f"127.0.5.{number}")
            machine.more.update(topology=[rack], public=f"127.0.6.{number}")
        self.cloud.add_bystander({"team": "llm", "stage": "one"}).state = "stopped"
        self.cloud.add_bystander({"team": "llm", "stage": "two"})
        arguments = "discover", *self.cloud.place, "--tag", "team=llm", "--tag", "stage=one"
        lines = self.user.run(*arguments).stdout
        self.assertEqual(hosts_in(lines), ["127.0.5.1", "127.0.5.3", "127.0.5.0", "127.0.5.2"])
        self.assertRegex(lines, r"^127.0.5.1 .*instance-id=other.* topology-1=a\b")
        public = self.user.json(*arguments, "--host-address", "public")["hosts"]
        self.assertEqual(public[0]["name"], "127.0.6.1")
        self.user.run("discover", *self.cloud.place, "--tag", "team=none", status=2)


class OneByOne:
    """For providers that can refuse to release a single instance."""

    def test_one_that_cannot_be_released_does_not_shield_the_rest(self):
        self.user.fail_a_probe()
        stubborn = self.cloud.alive()[0]
        stubborn.more["protected"] = True
        lease = self.user.lease()
        self.user.run("release", lease, status=1)
        self.assertEqual(self.cloud.alive(), [stubborn])
        stubborn.more["protected"] = False
        self.user.run("gc")
        self.assertEqual(self.cloud.alive(), [])


class WithOperations:
    """For providers whose launch is accepted first, and followed afterwards."""

    def test_a_launch_that_cannot_be_followed_is_not_called_empty(self):
        handle = self.cloud.handle
        self.cloud.handle = lambda request: (
            Reply(403, {"error": {"message": "no permission"}})
            if "/operations/" in request.path and self.cloud.late else handle(request))
        self.cloud.late, self.user.watched = 3, True
        message = self.user.run(*self.user.acquire(), "--hold", "1s", status=1).stderr
        self.cloud.late = 0
        self.assertIn("3 instances are held", message)
        self.assertTrue(self.user.wait_for(self.cloud.is_empty))


class TestAws(OneByOne, TaggedContract, CloudTest):
    provider = Aws

    def use_expiring_tokens(self):
        self.cloud.token_uses = 5
        del self.user.env["AWS_ACCESS_KEY_ID"]
        self.user.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = self.cloud.url


class TestGcp(OneByOne, WithOperations, TaggedContract, CloudTest):
    provider = Gcp

    def test_what_a_failed_release_leaves_stays_listed(self):
        self.user.run(*self.user.acquire())
        self.cloud.alive()[0].more["protected"] = True
        lease = self.user.lease()
        self.user.run("release", lease, status=1)
        self.edit_store("UPDATE np_leases SET deadline = 1")
        self.user.run("gc")
        self.assertEqual((len(self.cloud.alive()), self.user.lease()), (1, lease))


class TestAzure(WithOperations, TaggedContract, CloudTest):
    provider = Azure

    def keep_but_fail_to_release(self, spares):
        def lock_the_set(request, applied):
            for machine in self.cloud.alive():
                machine.more["protected"] = True
            return True
        self.cloud.watch = lock_the_set
        done = self.user.run(*self.user.acquire(2, spares), "--hold", "1s", status=1)
        self.cloud.watch = lambda request, applied: True
        for machine in self.cloud.alive():
            machine.more["protected"] = False
        self.user.outwait(1)
        return [m for m in self.cloud.alive() if m.host not in hosts_in(done.stdout)]

    def test_the_watchdog_outwaits_spares_that_could_not_be_released_beside_a_kept_job(self):
        def protect(request, applied):
            for machine in self.cloud.alive():
                machine.more["protected"] = not self.user.printed
            return True
        self.user.watched = True
        self.cloud.watch = protect
        done = self.user.run(*self.user.acquire(), "--hold", "10s", status=1)
        self.assertIn("spares still run", done.stderr)
        self.assertTrue(self.user.wait_for(lambda: not self.user.watchdogs()))
        self.assert_holds(hosts_in(done.stdout), launched=3)

    def reuse_the_id_of(self, spare):
        del self.cloud.machines[spare.id]
        return self.cloud.add(spare.id, spare.tags)

    def test_keeps_a_later_member_with_the_id_of_a_spare_that_gc_released(self):
        self.cloud.hosts = loopback_hosts(30)
        spares = self.keep_but_fail_to_release(25)
        self.assertEqual(len(self.user.json("gc")["released"]), 25)
        self.reuse_the_id_of(spares[0])
        self.assertEqual(self.user.json("gc")["released"], [])
        self.user.run("acquire", "--resume")
        self.assertEqual(len(self.cloud.alive()), 3)

    def test_releases_a_spare_that_got_its_unique_id_late(self):
        self.cloud.shows_vm_ids = False
        spare, = self.keep_but_fail_to_release(1)
        self.cloud.shows_vm_ids = True
        self.assertEqual([one["id"] for one in self.user.json("gc")["released"]], [spare.id])

    def test_keeps_a_later_member_with_the_id_of_a_spare_that_the_user_deleted(self):
        deleted, left = self.keep_but_fail_to_release(2)
        self.cloud.end(deleted)
        self.reuse_the_id_of(deleted)
        self.user.lose_store()
        released = self.user.json("gc", *self.cloud.place)["released"]
        self.assertEqual([one["id"] for one in released], [left.id])


class TestExec(OneByOne, Contract, CloudTest):
    provider = Command

    def test_the_watchdog_leaves_a_lease_that_was_resumed(self):
        self.user.watched = True
        self.user.fail_a_probe("--hold", "20s")
        done = self.user.run("acquire", "--resume", *self.user.reach)
        self.assertTrue(self.user.wait_for(lambda: not self.user.watchdogs()))
        self.assert_holds(hosts_in(done.stdout), launched=3)

    def test_waits_until_the_instances_are_set_up(self):
        jobs = self.user.write("jobs", "7 google-startup-scripts.service start running\n")
        os.chmod(self.user.write("bin/systemctl", f"#!/bin/sh\ncat {jobs}\n"), 0o700)
        self.user.env["PATH"] = f"{self.user.folder}/bin:{os.defpath}"
        self.assertIn("not set up yet", self.user.fail_a_probe(*self.user.reach))
        self.user.write("jobs", "No jobs running.\n")
        self.user.run("acquire", "--resume", "--ready-command", "[ -e 'not there' ]", status=1)
        slow = "echo >>asked; [ $(wc -l <asked) -gt 6 ]"
        done = self.user.run("acquire", "--resume", "--ready-command", slow, "--boot-timeout=1m")
        self.assert_holds(hosts_in(done.stdout), launched=3)

    def test_waits_for_a_gpu_that_comes_up_late(self):
        user = self.user
        install_gpu_double(user.folder, "libnccl.so.2")
        user.write("class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n")
        os.chmod(user.write("bin/nvidia-smi", """#!/bin/sh
            case $1 in --query-gpu=*) echo "index, uuid, name"
                for i in $(seq 0 $LAST); do echo "$i, GPU-$HOST-$i, Made-up GPU"; done ;; esac
            """), 0o700)
        # Four logins cover the check of its setup, one roll call and a probe.
        rsh = user.write("rsh", f"""#!/bin/sh
            export HOST=$1 LAST=1 PATH=$PWD/bin:$PATH
            export NETPLACE_SYSFS=$PWD LD_LIBRARY_PATH=$PWD DOUBLE_FOLDER=$PWD DOUBLE_GBIT=9,9
            echo >>logins-$1
            [ $1 = {self.cloud.hosts[0]} ] && [ $(wc -l <logins-$1) -le 4 ] && LAST=0
            exec {LOCAL_SHELL} "$@"
            """)
        os.chmod(rsh, 0o700)
        done = user.run(*user.acquire(3, 0), "--rsh", rsh, "--engine", "nccl")
        self.assert_holds(hosts_in(done.stdout), launched=3)

    def test_prints_no_launch_file_unless_the_store_has_the_commit(self):
        self.user.run("list")
        self.edit_store("CREATE TRIGGER full BEFORE INSERT ON np_leases WHEN new.state = 'kept' "
                        "BEGIN SELECT RAISE(ABORT, 'no room'); END")
        failed = self.user.run(*self.user.acquire(), status=1)
        self.assertEqual(failed.stdout, "")
        self.assertIn("--resume", failed.stderr)
        self.edit_store("DROP TRIGGER full")
        self.assert_holds(hosts_in(self.user.run("acquire", "--resume").stdout), launched=3)

    def test_ctrl_c_that_ends_create_too_releases_what_is_listed_late(self):
        self.cloud.late = 5
        process = None

        def interrupt(request, applied):
            if applied and request.body.startswith(b"create"):
                process.send_signal(signal.SIGINT)
                return False
            return True
        self.cloud.watch = interrupt
        process = self.user.start(*self.user.acquire())
        self.user.finish(process, 1)
        self.assertEqual((len(self.cloud.ours()), self.cloud.alive()), (3, []))
