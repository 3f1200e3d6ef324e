"""The provider exec: a user's own program, and the secrets in its command line."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from tests.cloud.harness import LOCAL_SHELL, Command, hosts_in
from tests.cloud.test_launch import LaunchTest
from tests.support.postgres import Postgres, query
from tests.support.program import NETPLACE


class TestExec(LaunchTest):
    provider = Command

    def test_stray_output_is_never_taken_for_an_instance(self):
        self.user.write("chatty", "#!/bin/sh\necho Listing all your instances\n")
        os.chmod(self.user.folder / "chatty", 0o700)
        done = self.user.run(*self.user.acquire(), "--provider-command", "./chatty", status=1)
        self.assertIn("not ID HOST", done.stderr)

    def test_gc_with_one_program_passes_over_the_leases_of_another(self):
        self.launch("--hold", "1s")
        self.user.outwait(1)
        self.assertIn("passed over", self.user.run("gc", "--provider-command", "true").stderr)
        self.user.run("gc")
        self.assertEqual(self.cloud.alive(), [])

    def test_ssh_trusts_new_hosts_in_a_file_of_the_leases_own(self):
        # The real ssh only prints how it understands the options; it connects to nothing.
        self.user.write("bin/ssh", f"""#!/bin/bash
            {shutil.which("ssh")} -F none -G "${{@:1:$#-2}}" host >settings.$$
            mv settings.$$ settings
            exec {LOCAL_SHELL} "${{@: -2}}"
            """)
        os.chmod(self.user.folder / "bin/ssh", 0o700)
        self.user.env["PATH"] = f"{self.user.folder}/bin:{os.defpath}"
        self.user.env["XDG_CACHE_HOME"] = cache = f"{self.user.folder}/my cache"
        self.user.reach = self.user.reach[2:]
        self.user.run(*self.user.acquire(), "--boot-timeout", "30s")
        settings = (self.user.folder / "settings").read_text().splitlines()
        self.assertIn("stricthostkeychecking accept-new", settings)
        lease = self.user.lease()
        self.assertIn(f"userknownhostsfile {cache}/netplace/host-keys/{lease}", settings)

        (self.user.folder / "settings").unlink()
        keys = self.user.write(f"my cache/netplace/host-keys/{lease}", "")
        subprocess.run([NETPLACE, "run", "--nodes=1", "--launcher=ssh", "--", "true"], check=True,
                       env=self.user.env, cwd=self.user.folder, capture_output=True, timeout=300)
        self.assertIn(f"userknownhostsfile {keys}", (self.user.folder / "settings").read_text())

    def test_takes_a_lone_straggler(self):
        def delay_one(request, applied):
            if applied and request.body.startswith(b"create"):
                self.cloud.alive()[-1].booting = 2
            return True
        self.cloud.watch = delay_one
        self.user.run(*self.user.acquire(3, 0), "--boot-timeout", "30s")

    def test_resuming_waits_for_a_create_that_outlived_its_run(self):
        self.user.write("slow", f'#!/bin/sh\nif [ "$1" = create ]; then touch started\n'
                                f'until [ -e go ]; do sleep 0.1; done; fi\n'
                                f'echo "$1" >> asked\n{self.cloud.place[3]} "$@"\n')
        os.chmod(self.user.folder / "slow", 0o700)
        self.addCleanup((self.user.folder / "go").touch)
        first = self.user.start(*self.user.acquire(), "--provider-command", "./slow")
        while not (self.user.folder / "started").exists():
            self.assertIsNone(first.poll())
            time.sleep(0.01)
        first.kill()
        self.user.finish(first, -signal.SIGKILL)
        second = self.user.start("acquire", "--resume")

        # It lists twice a second, and takes a list that has not changed for 10 s as settled.
        asked = self.user.write("asked", "")
        self.assertTrue(self.user.wait_for(
            lambda: Path(asked).read_text().count("list") > 26 or second.poll() is not None))
        (self.user.folder / "go").touch()
        self.user.finish(second)
        self.assertEqual((len(self.cloud.ours()), len(self.cloud.alive())), (3, 2))

    def test_a_secret_in_a_command_is_neither_shown_nor_stored(self):
        user, secret = self.user, "hunter2-secret"
        self.cloud.secrets = (secret,)
        wrapper = user.write("wrapper", f'#!/bin/sh\n[ -e broken ] && echo "usage: $*" >&2 &&'
                                        f' exit 1\nshift\nexec {self.cloud.place[3]} "$@"\n')
        os.chmod(wrapper, 0o700)
        self.cloud.place = "--provider-command", f"./wrapper --key={secret}"
        user.run(*user.acquire(), "--dry-run", "--format", "json")
        user.fail_a_probe("--rsh", f"false {secret}")
        user.run("acquire", "--resume", "--rsh", f"env KEY={secret} {LOCAL_SHELL}")
        self.assertRegex(user.run("list").stdout, r"/wrapper \.\.\. \(\w{6}\)")
        lease = user.lease()
        for command, status, words in ((f"true {secret}2", 1, "lists none of the lease's"),
                                       (f"KEY={secret} ./wrapper", 2, "put env before it"),
                                       (f"./wrapper '{secret}", 2, "quote is not closed")):
            failed = user.run("release", lease, "--provider-command", command, status=status)
            self.assertIn(words, failed.stderr)
        user.write("broken", "")
        self.assertIn("usage: --key=...", user.run("gc", status=1).stderr)
        (user.folder / "broken").unlink()
        key = user.folder / ".local/state/netplace/lease-key"
        self.assertEqual(key.stat().st_mode & 0o777, 0o600)
        user.run("gc")
        key.unlink()
        self.assertIn("/wrapper ...; give that again", user.run("release", lease, status=2).stderr)
        user.run("release", lease, *self.cloud.place)
        self.assertEqual(self.cloud.alive(), [])
        user.assert_no_secret()

    def guard_with_a_key(self):
        """Returns a function that replaces the key, and gives the flags with the new one."""
        path = self.user.write("guarded", '#!/bin/sh\n[ "$1" = "--key=$(cat key)" ] || exit 1\n'
                                          f'shift\nexec {self.cloud.place[3]} "$@"\n')
        os.chmod(path, 0o700)
        self.cloud.secrets = ("hunter2",)

        def replace_key(number):
            self.user.write("key", f"hunter2-{number}")
            return "--provider-command", f"./guarded --key=hunter2-{number}"
        self.cloud.place = replace_key(0)
        return replace_key

    def test_a_replaced_key_resumes_and_releases_the_lease(self):
        user, replace_key = self.user, self.guard_with_a_key()
        user.fail_a_probe()
        lease = user.lease()
        user.run("acquire", "--resume", "--rsh", LOCAL_SHELL, *replace_key(1))
        self.assertEqual(len(self.cloud.alive()), 2)
        user.run("release", lease, status=1)
        user.run("release", lease, *replace_key(2))
        self.assertEqual(self.cloud.alive(), [])
        user.assert_no_secret()

    def test_gc_with_a_replaced_key_takes_what_has_expired_or_fails(self):
        user, replace_key = self.user, self.guard_with_a_key()
        user.fail_a_probe("--hold", "1s")
        user.outwait(1)
        stale, latest = replace_key(1), replace_key(2)
        self.assertIn("list failed", user.run("gc", *stale, status=1).stderr)
        self.assertEqual(len(user.json("gc", *latest)["released"]), 3)
        self.assertEqual(self.cloud.alive(), [])

    def test_a_replaced_key_settles_a_lease_that_was_released_before(self):
        user, replace_key = self.user, self.guard_with_a_key()
        user.fail_a_probe()
        user.run("release", user.lease())
        query(user.env["NETPLACE_DB"], "UPDATE np_leases SET deadline = 1")
        latest = replace_key(1)
        user.run("list", status=1)
        user.run("gc", *latest)
        self.assertEqual(user.json("list")["leases"], [])

    def test_another_command_settles_a_released_lease_only_once_its_own_has_gone(self):
        user = self.user
        self.guard_with_a_key()
        user.fail_a_probe()
        user.run("release", user.lease())
        query(user.env["NETPLACE_DB"], "UPDATE np_leases SET deadline = 1")
        other = "--provider-command", "./moved --key=hunter2-0"
        shutil.copy(user.folder / "guarded", user.folder / "moved")
        self.assertIn("passed over", user.run("gc", *other).stderr)
        (user.folder / "guarded").unlink()
        self.assertRegex(user.run("gc", status=2).stderr, r"np-\w+: .* no program")
        user.run("gc", "--provider-command", "false", status=1)
        user.run("gc", *other)
        self.assertEqual(user.json("list")["leases"], [])

    def test_a_narrower_command_hides_no_instance(self):
        user = self.user
        # Its argument is a pattern for the lines that it lists, and its deleting can be broken.
        os.chmod(user.write("zoned", '#!/bin/sh\n[ -e broken ] && [ "$2" = delete ] && exit 1\n'
                                     f'zone=$1\nshift\n{self.cloud.place[3]} "$@" |'
                                     ' grep -e "$zone" || true\n'), 0o700)
        user.run(*user.acquire(), "--provider-command", "./zoned .")
        lease, (first, second) = user.lease(), self.cloud.alive()
        broken = user.write("broken", "")
        user.run("release", lease, status=1)
        os.unlink(broken)
        query(user.env["NETPLACE_DB"], "UPDATE np_leases SET deadline = 1")
        self.assertIn("passed over", user.run("gc", "--provider-command", "./zoned none").stderr)
        query(user.env["NETPLACE_DB"], "UPDATE np_leases SET state = 'kept'")
        done = user.run("release", lease, "--provider-command", f"./zoned {first.host}$")
        self.assertIn(f"had also kept {second.id},", done.stderr)
        self.assertEqual(self.cloud.alive(), [second])
        user.run("gc")
        self.assertEqual(self.cloud.alive(), [])

    def test_a_program_that_ignores_the_lease_stands_in_for_none(self):
        self.launch()
        os.chmod(self.user.write("sloppy", "#!/bin/sh\necho $1 >>calls\necho mine host\n"), 0o700)
        failed = self.user.run("release", self.user.lease(), "--provider-command", "./sloppy",
                               status=1)
        self.assertIn("even for a made-up lease", failed.stderr)
        self.assertNotIn("delete", (self.user.folder / "calls").read_text())

    def test_an_argument_that_becomes_a_file_does_not_strand_the_lease(self):
        user = self.user
        wrapper = user.write("wrapper", '#!/bin/sh\ntouch "$1"\nshift\n'
                                        f'exec {self.cloud.place[3]} "$@"\n')
        os.chmod(wrapper, 0o700)
        for state, repeated in (("state", False), (user.folder / "other-state", True)):
            self.cloud.place = "--provider-command", f"{wrapper} {state}"
            user.fail_a_probe("--hold", "1s")
            user.outwait(1)
            user.run("gc", *(self.cloud.place if repeated else ()))
            self.assertEqual(self.cloud.alive(), [])

    def test_a_lease_with_its_command_in_the_clear_is_still_released(self):
        self.launch()
        command = self.cloud.place[3].replace("'", "")
        query(self.user.env["NETPLACE_DB"], f"UPDATE np_leases SET scope = '{command}', settings ="
                                            f" json_object('provider_command', '{command}')")
        self.user.run("release", self.user.lease())
        self.assertEqual(self.cloud.alive(), [])

    def test_a_shared_database_cannot_choose_what_runs(self):
        with Postgres() as postgres:
            db = self.user.env["NETPLACE_DB"] = postgres.new_database()
            kept = hosts_in(self.user.run(*self.user.acquire(), "--hold", "1s").stdout)
            self.user.fail_a_probe("--hold", "1s")
            self.user.outwait(1)
            self.user.run("list")
            self.user.env["XDG_STATE_HOME"] = str(self.user.folder / "another user")
            self.assertIn("give that again", self.user.run("gc", status=2).stderr)
            query(db, "UPDATE np_leases SET settings = '{\"provider_command\": \"false\"}'")
            self.assertIn("give that again", self.user.run("gc", status=2).stderr)
            self.user.run("gc", *self.cloud.place)
            self.assertEqual(self.user.hosts_alive(), sorted(kept))
