"""Files that are huge, endless, cut short or no files at all, for every flag that reads one."""

import os
import re
import shlex
import unittest

from tests.faults.site import AGENTS, PROBE, FaultTest
from tests.support.program import SANITIZED, SOURCE

SEEDS = SOURCE / "tests" / "fuzz" / "seeds"
RENT = ("cloud acquire --provider azure --subscription s --resource-group g --dry-run --nodes 2 "
        "--endpoint $CLOUD --token-command 'echo token'")
# Each has FILE in place of the file.
READERS = [
    "import FILE", "import square.csv --metric latency --unit us --names FILE",
    "place --nodes 2 --model FILE", "place --traffic FILE", "place --job FILE",
    "place --nodes 2 --hosts FILE", "place --nodes 2 --gpu-topology FILE",
    "diagnose --phases FILE", "repair --order FILE", "simulate --trace FILE",
    "export --format kubernetes --previous FILE", f"probe {AGENTS} --hosts FILE",
    f"probe {PROBE} --agent FILE", "probe --hosts 127.0.0.1,127.0.0.2 --token-file FILE",
    f"check {PROBE} --busy FILE", "serve --tls-cert FILE --tls-key FILE",
    "serve --inventory lab=FILE", "kubernetes agents --kubeconfig FILE",
    f"{RENT} --launch-spec FILE", f"{RENT} --user-data FILE",
]


class Files(FaultTest):
    def read(self, site, line, path, limits=""):
        (site.folder / "square.csv").write_text("0,1\n1,0\n")
        before = site.contents()
        done = site.run(shlex.split(line.replace("FILE", str(path))), limits)
        if done.returncode != 0:
            self.assertEqual((done.stdout, site.contents()), ("", before))
        return done

    def test_a_huge_file_is_refused_unread(self):
        def trial(site, line):
            with open(site.folder / "huge", "w") as huge:
                os.truncate(huge.fileno(), 100 << 30)
                os.chmod(huge.fileno(), 0o600)
            self.assert_fails(self.read(site, line, "./huge"),
                              "huge.*(larger than|not a program|4096 characters)", status=2)
        self.for_each(READERS, trial)

    @unittest.skipIf(SANITIZED, "the sanitizer cannot run under a cap on memory")
    def test_an_endless_file_ends_within_the_memory_that_there_is(self):
        def trial(site, line):
            self.assert_fails(self.read(site, line, "/dev/zero", "ulimit -d 200000"),
                              "/dev/zero", status=2)
        self.for_each(READERS, trial)

    @unittest.skipIf(SANITIZED, "the sanitizer cannot run under a cap on memory")
    def test_a_file_that_unfolds_past_the_memory_says_so(self):
        def trial(site, name):
            start, piece, end = forms[name]
            (site.folder / name).write_text(start + piece * 5_000_000 + end)
            done = self.read(site, "import FILE --metric latency --unit us", name,
                             "ulimit -d 100000")
            self.assertIn(done.returncode, (1, 2), done)
            self.assertRegex(done.stderr, "netplace: .*(memory that is left|out of memory)")
        forms = {"a.json": ('{"a": [', "0,", "0]}"), "a.yaml": ("- topology: t\n", "- a\n", ""),
                 "a.csv": ("from,to,value\n", "a,b,1\n", "")}
        self.for_each(list(forms), trial)

    def test_a_folder_or_a_missing_file_is_named(self):
        def trial(site, line):
            (site.folder / "folder").mkdir()
            for path in ("./missing", *(["./folder"] if line != "import FILE" else [])):
                self.assert_fails(self.read(site, line, path), re.escape(path), status=2)
        self.for_each(READERS, trial)

    def test_a_document_that_is_cut_short_is_refused(self):
        def trial(site, row):
            line, sample = row
            whole = sample.read_bytes().rstrip()
            for length in (len(whole) // 3, len(whole) - 1):
                (site.folder / "cut").write_bytes(whole[:length])
                self.assert_fails(self.read(site, line, "./cut"), r"\./cut", status=2)
        self.for_each([*(("import FILE", path) for path in (SEEDS / "import").glob("*.json")),
                       ("place --nodes 2 --model FILE", SEEDS / "jobs" / "model.json"),
                       ("export --format kubernetes --previous FILE",
                        SEEDS / "import" / "nodes.json")], trial)

    def test_a_square_table_that_is_cut_short_is_refused(self):
        site = self.site()
        for line in ("import FILE --metric latency --unit us", "place --traffic FILE"):
            (site.folder / "cut").write_text("host,0,1,2\n0,,15,15\n1,15,,15\n2,1")
            self.assert_fails(self.read(site, line, "./cut"), "line 4 .* cut short", status=2)
