"""Files of a Debian package that is too large to install, unpacked once for all test runs."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.program import need


def unpack(package, *patterns):
    """Returns the folder that stands for the root. It needs no privileges."""
    root = Path.home() / ".cache" / "netplace-tests" / package
    if root.exists():
        return root
    need(shutil.which("apt-get"), f"apt, to fetch {package}")
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as work:
        script = """mkdir -p lists/partial root
            apt="apt-get -qq -o Dir::State::lists=$PWD/lists -o Dir::Cache=$PWD"
            $apt update
            $apt download "$0" && dpkg-deb --fsys-tarfile ./*.deb | tar x -C root --wildcards "$@"
            """
        done = subprocess.run(["sh", "-c", script, package, *patterns], cwd=work, text=True,
                              capture_output=True)
        need(done.returncode == 0, f"Debian 12's {package}: {done.stderr[-200:]}")
        Path(work, "root").rename(root)
    return root
