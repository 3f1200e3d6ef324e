"""Holds the given C files against the folder table in docs/architecture.md: what they include, and
whose functions they call. Also refuses modules that include each other in a circle, and options
read by name in the folders that compute."""

import graphlib
import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'^#include ["<](\S+)[">]', re.M)
CALL = re.compile(r"\b(np_\w+)\(")
READ_BY_NAME = re.compile(r"\bnp_options_(?:flag|text|list|count|number|choice)\(")
TAKE_SETTINGS = ("matrix/", "sql/", "prober/", "placer/", "report/")


def read_table() -> dict[str, list[str]]:
    rows = re.findall(r"^\| `(\S+/)` \|.*\|(.*)\|$", Path("docs/architecture.md").read_text(), re.M)
    return {folder: [folder, *re.findall(r"`(\S+/)`", allowed)] for folder, allowed in rows}


def code_of(path: Path) -> str:
    return re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)


def find_circle(sources: dict[str, str]) -> list[str]:
    """A module is a header and the C file of its name."""
    uses: dict[str, set[str]] = {}
    for path, code in sources.items():
        uses.setdefault(path[:-2], set()).update({name[:-2] for name in INCLUDE.findall(code)}
                                                 - {path[:-2]})
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def main(paths: list[str]) -> int:
    table = read_table()
    sources = {str(path): code_of(path)
               for folder in table for path in Path(folder).rglob("*.[ch]")}

    # A header of an allowed folder brings in others, so includes alone would not show such a call.
    stores = {name for path, code in sources.items() if re.fullmatch(r"sql/.*\.h", path)
              for name in CALL.findall(code) if name.startswith(("np_store_", "np_db_"))}
    faults = []
    for path in sorted(sources.keys() & set(paths)):
        folder = max((name for name in table if path.startswith(name)), key=len)
        for header in INCLUDE.findall(sources[path]):
            ours = ".." in header or header.startswith(("tests/", *table))
            if ours and not header.startswith(tuple(table[folder])):
                faults.append(f"{path}: {folder} may not include {header}")
        if "sql/" not in table[folder]:
            faults += [f"{path}: {folder} may not call {name}"
                       for name in sorted(stores & set(CALL.findall(sources[path])))]
        if path.startswith(TAKE_SETTINGS) and READ_BY_NAME.search(sources[path]):
            faults.append(f"{path}: reads an option by its name; give its row an NP_INTO")
    if circle := find_circle(sources):
        faults.append(f"these include each other in a circle: {' <- '.join(circle)}")
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
