"""Programs from conda-forge, installed once for all test runs."""

import shutil
import subprocess
from pathlib import Path

from tests.support.program import need


def create(name, sign, *arguments):
    """`sign` is a path that exists once it has been made."""
    prefix = Path.home() / ".cache" / "netplace-tests" / name
    if not (prefix / sign).exists():
        need(shutil.which("micromamba"), f"micromamba, to install {name}")
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge",
                        *arguments], check=True)
    return prefix


def fetch(name, package):
    """Returns the folder that holds one package's files, without what it needs to run."""
    return create(name, "conda-meta/history", "--no-deps", package)


def install(name, program, *packages):
    """Returns the folder that holds `program`."""
    return create(name, f"bin/{program}", *packages) / "bin"


def pytorch():
    return install("pytorch", "accelerate", "pytorch-cpu", "accelerate")
