"""The web page in headless Chromium, against a server on loopback, in ms by the page's own clock.
The cluster has pods of partly rented racks, labels, a slow host and 24 snapshots. A view is timed
from the start of a fresh page load to the first frame that has its data, and a search from a key to
the next frame. Each is the median of five; the server's first request after it starts stands apart.
"""

import json
import statistics
from pathlib import Path

from bench.common import netplace, print_table, rented_tree, scratch, serving, store_tree
from tests.support.browser import Browser

VIEWS = {"overview": "#verdict .problem", "overview, with history": ".faults time",
         "hosts": "#matches", "heat-map": "canvas", "tree": ".group"}
WORDS = ["g", "gpu0", "rack17", "zone=b h100", "gpu00777"]
FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
WATCH = """window.shown = new Promise(done => new MutationObserver(
    () => document.querySelector(%s) && done()).observe(document, {childList: true, subtree: true}))
    .then(() => %s).then(() => performance.now())"""
SEARCH = """(async (field, start) => {
    field.value = arguments[0];
    field.dispatchEvent(new Event('input'));
    await %s;
    return performance.now() - start;
})(document.querySelector('[name=q]'), performance.now())""" % FRAME


def store(db: Path, host_count: int) -> None:
    tree = rented_tree(host_count, 1)
    for number, host in enumerate(tree["hosts"].values()):
        host["labels"] = {"zone": "abc"[number % 3], "gpu": "h100", "serial": f"s{number}"}
    store_tree(db, db.parent, tree, "--cluster", "bench")
    snapshot = json.loads(netplace(db, "export", "--format", "json"))
    for hour in range(1, 24):
        snapshot["created"] = date = f"2026-12-01T{hour:02}:00:00Z"
        for link in snapshot["fabric"]["ports"] + snapshot["fabric"]["switches"][1:]:
            link.update(origin="measured", measured_at=date)
        snapshot["fabric"]["ports"][7]["up_gbit"] = 50 if hour > 20 else 200
        (db.parent / "snapshot.json").write_text(json.dumps(snapshot))
        netplace(db, "import", db.parent / "snapshot.json", "--cluster", "bench")


def load(browser: Browser, url: str, view: str) -> float:
    browser.open("about:blank")
    watcher = browser.devtools("Page.addScriptToEvaluateOnNewDocument",
                               source=WATCH % (json.dumps(VIEWS[view]), FRAME))
    browser.open(f"{url}/#cluster=bench&view={view.split(',')[0]}")
    shown = float(browser.evaluate("shown"))
    browser.devtools("Page.removeScriptToEvaluateOnNewDocument", **watcher)

    # What is still on its way would slow the next load.
    browser.until("!document.querySelector('.loading')")
    return shown


def measure(browser: Browser, host_count: int) -> list[object]:
    with scratch() as folder:
        store(folder / "db", host_count)
        with serving(folder / "db") as (url, _):
            first = load(browser, url, "overview")
            views = [statistics.median(load(browser, url, view) for _ in range(5))
                     for view in VIEWS]
            load(browser, url, "hosts")
            searches = [float(browser.evaluate(SEARCH, word)) for word in WORDS]
    return [host_count, first, *views, statistics.median(searches), max(searches)]


def main() -> None:
    with Browser() as browser:
        print_table(["hosts", "first request", *VIEWS, "search", "slowest search"],
                    (measure(browser, host_count) for host_count in (1024, 16384)))
