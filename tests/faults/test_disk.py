"""Full disks and killed writers, for every command. A limit on the size of files stands in for the
disk: with its signal ignored a write fails, and otherwise the writer dies of it, halfway."""

import re
import shlex
import signal

from tests.faults.site import COMMANDS, PROBE, WRITERS, FaultTest

FULL = "trap '' XFSZ; ulimit -S -f 0"
ROOM_FOR_LITTLE = "ulimit -S -f 256"


class Disk(FaultTest):
    def test_the_table_has_every_command(self):
        listed = re.findall(r"^  (\S+(?: \S+)?)  ", self.site().succeed("--help"), re.MULTILINE)
        self.assertEqual({*listed}, {"serve", "man-pages", *(command.name for command in COMMANDS)})

    def test_a_result_that_cannot_be_written_is_a_failure(self):
        def trial(site, command):
            self.assert_fails(site.run(command.words, "exec >/dev/full"),
                              "cannot write .*: No space left on device")
        self.for_each([command for command in COMMANDS if command.status == 0], trial)

    def test_reading_goes_on_and_writing_changes_nothing(self):
        def trial(site, command):
            before, instances = site.contents(), site.instances()
            done = site.run(command.words, FULL)
            if command.store == "writes":
                self.assert_fails(done, r"netplace\.db: disk I/O error \(File too large\)")
                self.assertNotIn("slots=", done.stdout)
            elif command.name == "doctor":
                self.assertEqual(done.returncode, 1, done)
                self.assertIn("File too large", done.stdout)
            else:
                self.assertEqual(done.returncode, 0, done)
            self.assertEqual(site.contents(), before)
            releases = command.name in ("cloud gc", "cloud release")
            self.assertEqual(site.instances(), [] if releases else instances)
        self.for_each([command for command in COMMANDS if not command.measures], trial)

    def test_measurements_go_to_a_file_wherever_there_is_room(self):
        def trial(site, command):
            before = site.contents()
            (site.folder / "no-folder").touch()
            site.env["XDG_STATE_HOME"] = str(site.folder / "no-folder")
            done = site.run(command.words, f"trap '' XFSZ; {ROOM_FOR_LITTLE}")
            self.assert_fails(done, "the measurements are in .*, for netplace import")
            self.assertEqual(site.contents(), before)
            rescued, = site.folder.glob("unsaved-live-*.json")
            self.assertIn("2 hosts", site.succeed(f"import {rescued}"))
        self.for_each([command for command in COMMANDS if command.measures], trial)

    def test_a_file_is_replaced_whole_or_not_at_all(self):
        def trial(site, line):
            (site.folder / "out").mkdir()
            old = site.folder / "out" / "netplace.1"
            old.write_text("earlier")
            self.assert_fails(site.run(shlex.split(line), FULL), "out/.*File too large")
            self.assertEqual((list(old.parent.iterdir()), old.read_text()), ([old], "earlier"))
        self.for_each(["report --output out/netplace.1", "man-pages out",
                       "simulate --jobs 20 --seeds 1 --plot out/netplace.1",
                       "place --nodes 2 --circuits out/netplace.1"], trial)

    def test_no_hold_outlasts_a_launch_file_that_was_not_given(self):
        def trial(site, row):
            flags, limits, status = row
            before = site.succeed("reservation list")
            done = site.run(f"place --nodes 2 --reserve {flags}".split(), limits)
            self.assert_fails(done, "is released again", status)
            self.assertEqual(site.succeed("reservation list"), before)
        self.for_each([("", "exec >/dev/full", 1), ("--circuits missing/c.csv", "", 1),
                       ("--format json", "exec >/dev/full", 1),
                       ("", "mkfifo pipe; exec 3<>pipe >pipe 3<&-", 1),
                       ("--format torchrun --master-port 99999", "", 2)], trial)

    def test_metrics_that_cannot_be_written_fail_the_check(self):
        done = self.site().run(shlex.split(f"check {PROBE} --max-time 1ms --prometheus /dev/full"))
        self.assert_fails(done, "/dev/full: No space left")

    def test_no_job_starts_without_its_hostfile(self):
        site = self.site()
        done = site.run(shlex.split("run --nodes 2 --launcher srun -- true"), FULL)
        self.assert_fails(done, "netplace-hosts-.*File too large")
        self.assertEqual(list(site.folder.glob("netplace-hosts-*")), [])

    def test_a_killed_writer_leaves_the_store_as_it_was_and_can_run_again(self):
        def trial(site, command):
            before, instances = site.contents(), site.instances()
            self.assertEqual(site.run(command.words, ROOM_FOR_LITTLE).returncode, -signal.SIGXFSZ)
            site.succeed("history")
            self.assertEqual((site.contents(), site.instances()), (before, instances))
            self.assertEqual(site.run(command.words).returncode, command.status)
            self.assertNotEqual(site.contents(), before)
        self.for_each(WRITERS, trial)
