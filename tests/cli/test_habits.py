"""Help, typos, the config file, man pages and completion."""

import contextlib
import json
import os
import pty
import re
import shlex
import subprocess

from tests.support.isolation import isolate_network
from tests.support.program import NETPLACE, SOURCE, ProgramTest
from tests.support.server import Server

COMPLETIONS = SOURCE / "deploy" / "completions"
TREE = {"hosts": {f"n{i}": {"parent": "top", "mbit": 1000} for i in range(6)}, "switches": {}}


class Habits(ProgramTest):
    def commands(self):
        return re.findall(r"^  (\S+(?: [a-z]+)?)  ", self.netplace("--help").stdout, re.M)

    def placed(self, *arguments):
        return [line.split()[0] for line in self.netplace("place", *arguments).stdout.splitlines()]

    def test_each_command_has_an_example_that_uses_its_own_options(self):
        self.assertGreater(len(self.commands()), 10)
        for command in self.commands():
            page = self.netplace(*command.split(), "--help").stdout
            example = shlex.split(re.search(r"Example:\n  ([^|\n]*)", page)[1])
            self.assertIn(f"netplace {command}", " ".join(example))
            for word in example[:example.index("--")] if "--" in example else example:
                if word.startswith("--"):
                    self.assertRegex(page, rf"\n  {word}\b", command)

    def test_the_overview_lists_each_command_once_and_the_main_ones_first(self):
        listed = [command.replace(" ", "_").replace("-", "_") for command in self.commands()]
        self.assertCountEqual(listed, [path.stem for path in SOURCE.glob("cli/commands/*.c")])
        self.assertEqual(listed[:4], ["probe", "show", "place", "run"])

    def test_a_long_help_leads_with_a_few_common_options_and_repeats_none(self):
        for command in self.commands():
            page = self.netplace(*command.split(), "--help").stdout
            flags = re.findall(r"(?m)^  (--\S+)", page)
            self.assertEqual(len(flags), len(set(flags)), command)
            if len(flags) > 30:
                first = page.split("\n\n")[3]
                self.assertTrue(first.startswith("Common options:"), command)
                self.assertLess(first.count("\n  --"), 15, command)

    def test_each_command_has_json_a_version_and_an_answer_to_a_typo(self):
        for command in map(str.split, self.commands()):
            self.assertRegex(self.netplace(*command, "-h").stdout, r"--format \S*json")
            self.assertRegex(self.netplace(*command, "--version").stdout,
                             r"^netplace \d+\.\d+\.\d+\n$")
            refused = self.netplace(*command, "--clsuter", "lab", status=2)
            self.assertEqual((refused.stdout, refused.stderr), (
                "", "netplace: there is no option --clsuter; did you mean --cluster\n"))
            slip = self.netplace(*command[:-1], command[-1] + command[-1][-1], status=2)
            self.assertIn(f'did you mean "{" ".join(command)}"', slip.stderr)

    def test_other_slips_are_explained(self):
        for words, advice in {"plcae": '"place"', "gc": '"cloud gc"', "--db x show": "comes first",
                              "place --nodes": "needs a value"}.items():
            self.assertIn(advice, self.netplace(*words.split(), status=2).stderr)

    def on_a_terminal(self, *arguments):
        screen, device = pty.openpty()
        shown = b""
        with subprocess.Popen([NETPLACE, *arguments], env=self.env, stdout=device, stderr=device):
            os.close(device)
            with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
                while more := reader.read(4096):
                    shown += more
        return shown.decode()

    def test_colour_is_for_a_terminal_that_has_not_refused_it(self):
        self.netplace("import", self.write("tree.json", TREE))
        self.assertIn("\033[48", self.on_a_terminal("show"))
        self.assertNotIn("\033", self.netplace("show").stdout)
        self.env["NO_COLOR"] = "1"
        self.assertRegex(self.on_a_terminal("show"), r"^[^\033]*Lone-pair[^\033]*$")

    def test_progress_is_for_a_terminal_unless_it_is_quiet(self):
        slow = self.write("rsh", 'sleep 0.3; exec sh -c "$2"')
        probe = ["probe", "--hosts", "127.0.0.[1-2]", "--rsh", f"sh {slow}", "--max-time", "1s"]
        isolate_network()
        self.assertRegex(self.on_a_terminal(*probe), r"\r\033\[K\[[#.]+\] ")
        self.assertRegex(self.on_a_terminal(*probe, "--quiet"), r"^[^\033]*Probed 2[^\033]*$")
        self.assertNotIn("\033", self.netplace(*probe).stderr)

    def test_a_server_tells_its_address_as_json(self):
        with subprocess.Popen([NETPLACE, "serve", "--listen", "127.0.0.1:0", "--format", "json"],
                              env=self.env, stdout=subprocess.PIPE) as server:
            first = server.stdout.readline()
            server.terminate()
            self.assertRegex(json.loads(first + server.stdout.read())["url"], r"^http://127.*:\d+$")

    def test_flags_come_before_the_environment_and_that_before_the_config_file(self):
        def cluster(*flags):
            return self.netplace_json("show", *flags)["cluster"]

        tree = self.write("tree.json", TREE)
        self.netplace("import", tree, "--cluster", "served")
        server = Server(self)
        del self.env["NETPLACE_DB"]
        for name in "older", "local":
            self.netplace("import", tree, "--cluster", name, "--db", "own.db")
        self.write(".config/netplace/config", f"[all]\nserver = {server.url}")
        self.assertEqual((cluster(), cluster("--db", "own.db")), ("served", "local"))
        self.env["NETPLACE_DB"] = "own.db"
        self.assertEqual(cluster(), "local")
        self.write(".config/netplace/config", "[all]\ndb = own.db")
        self.env["NETPLACE_SERVER"] = server.url
        self.assertEqual(cluster(), "served")
        self.write(".config/netplace/config", "[all]\ncluster = local")
        self.env["NETPLACE_CLUSTER"] = "older"
        self.assertEqual(cluster("--db", "own.db"), "older")

    def test_tables_keep_letters_and_drop_control_characters(self):
        self.netplace("token", "create", "--name", "équipe\033[2J")
        self.assertIn("  équipe?[2J\n", self.netplace("token", "list").stdout)

    def test_the_config_file_yields_to_sections_job_files_and_flags(self):
        self.netplace("import", self.write("tree.json", TREE))
        self.write(".config/netplace/config", "[all]\nnodes = 2\nhistory = 9\ndb = /no/such\n"
                   "max-time = 1m\n[place]\nnodes = 4\nexclude = n0; n1\n")
        self.assertEqual(sorted(self.placed()), ["n2", "n3", "n4", "n5"])
        self.assertEqual(len(self.placed("--job", self.write("job.json", {"nodes": 3}))), 3)
        self.assertEqual(sorted(self.placed("--nodes", 5, "--exclude", "n5")),
                         ["n0", "n1", "n2", "n3", "n4"])

    def test_a_bad_config_file_is_named_and_not_quoted(self):
        cases = {"[all]\nnodse = 2": "--nodes", "[plaec]": "plaec", "s3cret": "[all]",
                 "[place]\nexclude = a\nnodes = 2\n exclude=b": "line 4: exclude is set twice"}
        for text, cause in cases.items():
            self.env["NETPLACE_CONFIG"] = self.write("config", text)
            message = self.netplace("place", status=2).stderr
            self.assertIn(self.env["NETPLACE_CONFIG"], message)
            self.assertIn(cause, message)
            self.assertNotIn("s3cret", message)

    def test_man_pages_render_without_warnings(self):
        self.assertIn("man/netplace.1", self.netplace_json("man-pages", "man"))
        for command in self.commands():
            page = self.folder / "man" / f"netplace-{command.replace(' ', '-')}.1"
            shown = subprocess.run(["groff", "-man", "-Tascii", "-P-cbou", "-wmac", page],
                                   capture_output=True, text=True, check=True)
            self.assertEqual(shown.stderr, "")
            self.assertIn("--cluster NAME", shown.stdout)

    def test_each_shell_completes_commands_options_and_choices(self):
        # Outside its line editor zsh cannot add matches, so a function stands in for compadd.
        shells = {
            "bash": f'. {COMPLETIONS}/bash.sh; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
                    '_netplace "$1"; echo "${COMPREPLY[@]}"',
            "zsh": 'compadd() { echo ${(P)2}; }; words=("$@"); CURRENT=$#; '
                   f'() {{ . {COMPLETIONS}/_netplace; }}',
            "fish": f'source {COMPLETIONS}/netplace.fish; complete -C "$argv[2..]"',
        }
        self.env["PATH"] = f"{os.path.dirname(NETPLACE)}:{self.env['PATH']}"
        self.write(".config/netplace/config", "[all]\nformat = json")
        cases = {"plac": {"place", "placement"}, "cloud re": {"release"},
                 "place --eff": {"--effort"}, "place --effort ": {"fast", "default", "thorough"}}
        for shell, script in shells.items():
            for line, offers in cases.items():
                done = subprocess.run([shell, "-c", script, *["--"] * (shell == "fish"), "zero",
                                       "netplace", *line.split(" ")],
                                      env=self.env, cwd=self.folder, capture_output=True, text=True)
                self.assertEqual(set(done.stdout.split()), offers, f"{shell}: {done.stderr}")

    def test_a_result_that_cannot_be_written_fails(self):
        self.netplace("import", self.write("tree.json", TREE))
        full = ("sh", "-c", 'exec "$@" >/dev/full', "-")
        failed = self.netplace("place", "--nodes", 2, prefix=full, status=1)
        self.assertIn("No space", failed.stderr)
