"""The manual's commands exist and its links lead somewhere; its walk-throughs run."""

import functools
import re
import subprocess

from tests.docs.pages import PAGES, commands_of, run_page, shown
from tests.support.agents import script
from tests.support.postgres import Postgres
from tests.support.program import SOURCE, ProgramTest
from tools.fabric import Fabric


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


class Manual(ProgramTest):
    def test_each_command_shown_has_the_flags_that_it_is_shown_with(self):
        help_of = functools.cache(lambda *words: self.netplace(*words, "--help").stdout)
        for page in PAGES:
            for line in re.findall(r"(?m)^netplace .*", commands_of(page).replace("\\\n", " ")):
                own = re.split(r" -- | \| | # | && ", line)[0]
                family = re.search(rf"^  {own.split()[1]} [a-z]+  ", help_of(), re.M)
                page_of_help = help_of(*own.split()[1:3 if family else 2])
                for flag in re.findall(r" (--[a-z-]+)", re.sub(r"'.*?'", "", own)):
                    self.assertRegex(page_of_help, rf"\n  {flag} ", f"{page}: {line}")

    def test_links_lead_somewhere_and_the_readme_lists_each_page(self):
        for page in [*PAGES.values(), SOURCE / "CHANGELOG.md"]:
            for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
                target = page.parent / file if file else page
                self.assertTrue(target.exists(), f"{page.name}: {file}")
                if anchor:
                    self.assertIn(anchor, anchors_of(target), f"{page.name}: {file}")
        for name in PAGES.keys() - {"README.md"}:
            self.assertIn(f"(docs/{name})", PAGES["README.md"].read_text())

    def test_the_pages_that_the_source_names_exist(self):
        for folder in {path.parent for path in SOURCE.glob("*/*.c")}:
            for path in folder.rglob("*.[ch]"):
                for name in re.findall(r"docs/([a-z-]+\.md)", path.read_text()):
                    self.assertIn(name, PAGES, path)


class WalkThroughs(ProgramTest):
    def walk_through(self, name, **more):
        hosts = [f"gpu{number:02}" for number in range(1, 7)]
        with Fabric(racks=[3, 3], nic=20, uplink=20, names=hosts) as fabric:
            self.write("hosts", "\n".join(hosts))
            self.write(".config/netplace/config", f"[all]\nrsh = {fabric.rsh}\n")
            return run_page(self, name, fabric.control, **more)

    def test_getting_started(self):
        printed = self.walk_through("first-job.md", stand_ins={"--nodes 12": "--nodes 4"})
        self.assertEqual(sorted(re.findall(r"(?m)^rank (\d) on gpu", printed)), list("0123"))
        self.assertEqual(len((self.folder / "hostfile").read_text().splitlines()), 4)

    def test_the_service(self):
        (self.folder / "examples").symlink_to(SOURCE / "examples")
        script(self, "bin/mpirun", '#!/bin/sh\ncp "$2" launched')
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                        "/CN=localhost", "-keyout", "key.pem", "-out", "chain.pem"],
                       cwd=self.folder, check=True, capture_output=True)
        self.env["NETPLACE_CA_FILE"] = "chain.pem"
        admin = "netplace token create --role admin"
        with Postgres() as postgres:
            printed = self.walk_through("api.md", stand_ins={
                "postgresql://netplace@db/netplace": postgres.new_database(),
                admin: f"stop_jobs; export NETPLACE_API_TOKEN=$({admin})",
                "key.pem": "key.pem & await_server", "//netplace:": "//localhost:", " 17 ": " 4 "})
        self.assertEqual(re.findall(r'"state":\s*"(\w+)"', printed), ["held"] * 3 + ["released"])
        self.assertIn("--node-rank=3", printed)
        self.assertEqual(len((self.folder / "launched").read_text().splitlines()), 4)
        self.assertRegex(printed, r"\n4 +released")

    def test_watching_a_cluster(self):
        self.write("hostfile", "gpu01\ngpu02\ngpu03\ngpu04")
        self.write("phases.csv", shown("check.md", "phase,"))
        self.walk_through("check.md")
        self.assertIn("netplace_check_", (self.folder / "netplace.prom").read_text())
        self.assertIn("<h1>training</h1>", (self.folder / "report.html").read_text())
