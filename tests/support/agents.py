"""Runs single rounds on real agents, through tests/prober/drive_agents.c."""

import json
import os
import subprocess
import tempfile

from tests.support.program import BUILD, need

HOSTED_AGENT = str(BUILD / "tests" / "netplace-agent-hosted")
AGENT = str(BUILD / "bin" / "netplace-agent")


class StartFailure(Exception):
    pass


class Agents:
    def __init__(self, hosts, prefix=(), env=None, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        self.errors = tempfile.TemporaryFile("w+")
        self.process = subprocess.Popen(
            [*prefix, str(BUILD / "tests" / "drive_agents"), ",".join(hosts), *flags], env=env,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors, text=True)
        line = self.process.stdout.readline()
        if not line:
            raise StartFailure(self.close())
        self.about = json.loads(line)
        self.hosts = self.about["hosts"]

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        notes = self.close()
        assert kind or self.process.returncode == 0, notes

    def round(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.notes()
        return json.loads(line)

    def notes(self):
        self.errors.seek(0)
        return self.errors.read()

    def close(self):
        self.process.communicate(timeout=60)
        with self.errors:
            return self.notes()


# Runs every "host" on this machine, with the environment in FOLDER/HOST.env if there is one.
LOCAL_RSH = """#!/bin/sh
[ -e "${0%/*}/$1.env" ] && . "${0%/*}/$1.env"
exec sh -c "$2"
"""

KINDS = range(5)  # all-reduce, all-gather, reduce-scatter, all-to-all, send-receive


def script(test, name, text):
    path = test.write(name, text)
    os.chmod(path, 0o755)
    return path


def best_gbit(agents, flow, tries=5):
    """A busy machine slows a flow, so the best of a few is the link's rate. The window is long,
    because after a pause a shaper lets a burst through."""
    return max(agents.round(flows=[flow], seconds=0.4)["flows"][0]["gbit"] or 0
               for _ in range(tries))


def install_gpu_double(folder, library):
    """Puts the double in `folder`, as NVIDIA's driver and as that library."""
    double = BUILD / "tests" / "libgpu_double.so"
    need(double.exists(), "the headers of CUDA and NCCL")
    for name in "libcuda.so.1", library:
        (folder / name).symlink_to(double)
