"""Runs the built netplace as a user would, with a home and a store of the test's own."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("NETPLACE_BUILD", SOURCE / "build" / "release"))
NETPLACE = str(BUILD / "bin" / "netplace")
SANITIZED = os.environ.get("NETPLACE_SANITIZED") == "1"


def need(present, what):
    """For what a user's machine may lack: skips by name there, and fails in CI."""
    if not present:
        raise (AssertionError if os.environ.get("CI") else unittest.SkipTest)(f"needs {what}")


def environment(home):
    """Only a few variables pass, so no test sees the user's credentials, proxies or store."""
    kept = ("PATH", "ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "G_SLICE",
            "OMP_NUM_THREADS")
    return {**{name: os.environ[name] for name in kept if name in os.environ},
            "HOME": str(home), "NETPLACE_DB": str(home / "netplace.db")}


def with_library():
    """Goes before a Python that loads libnetplace. A sanitizer must come first, and Python frees
    little."""
    if not SANITIZED:
        return []
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True)
    return ["env", f"LD_PRELOAD={runtime.strip()}", "ASAN_OPTIONS=detect_leaks=0"]


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="netplace-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.env = environment(self.folder)

    def write(self, name, content):
        """Saves text, bytes or JSON data in the test's folder, and returns the path."""
        if not isinstance(content, (str, bytes)):
            content = json.dumps(content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    def netplace(self, *arguments, status=0, prefix=(), timeout=300, **more):
        """Runs netplace, behind the command `prefix` if any, and checks its exit status. None
        allows any of those that it documents."""
        command = [*prefix, NETPLACE, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True,
                              text=True, timeout=timeout, **more)
        self.assertIn(done.returncode, range(5) if status is None else [status],
                      f"{command}\n{done.stdout[-2000:]}{done.stderr}")
        return done

    def netplace_json(self, *arguments, **more):
        return json.loads(self.netplace(*arguments, "--format", "json", **more).stdout)
