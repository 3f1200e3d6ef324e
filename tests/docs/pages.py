"""Runs the commands that a page of the manual shows, as one shell script."""

import re
import subprocess
from pathlib import Path

from tests.support.program import NETPLACE, SOURCE

PAGES = {path.name: path for path in [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]}

# A reader sees the server announce itself before typing on, and stops it in the end.
PROLOGUE = """
set -eo pipefail
trap 'stop_jobs' EXIT
stop_jobs() { jobs -p | xargs -r kill; wait; }
await_server() { until (: >/dev/tcp/127.0.0.1/8470) 2>&-; do kill -0 $!; sleep .1; done; }
set -v
"""


def commands_of(name, since="# ", until=None):
    """Its indented blocks that call netplace or kubectl, or what one of them has defined. `since`
    and `until` are headings, for a page whose parts need different surroundings."""
    text = PAGES[name].read_text()
    text = text[text.index(since):text.index(until) if until else None]
    blocks = re.findall(r"(?:^    .*\n)+", re.sub(r"(?ms)^```.*?^```", "", text), re.M)
    calls = r"^    (netplace |kubectl |api[ (]|NETPLACE_\w+=)"
    return "".join(re.sub(r"(?m)^    ", "", block) for block in blocks
                   if re.search(calls, block, re.M))


def shown(name, start):
    """The page's fenced block that starts so."""
    return re.search(rf"(?s)```\w+\n({re.escape(start)}.*?)```", PAGES[name].read_text())[1]


def run_page(test, name, prefix=(), stand_ins=None, **part):
    """`stand_ins` replaces what a reader would have to fill in. Returns all that was printed."""
    script = commands_of(name, **part)
    test.assertTrue(script, name)
    script = script.replace("netplace serve &", "netplace serve & await_server")
    for shown, instead in (stand_ins or {}).items():
        test.assertIn(shown, script)
        script = script.replace(shown, instead)
    path = f"{test.folder}/bin:{Path(NETPLACE).parent}:{test.env['PATH']}"
    done = subprocess.run([*prefix, "env", f"PATH={path}", "bash", "-c", PROLOGUE + script],
                          env=test.env, cwd=test.folder, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, timeout=500)
    test.assertEqual(done.returncode, 0, f"{name}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}")
    return done.stdout
