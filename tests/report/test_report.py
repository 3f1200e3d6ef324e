"""The report, in a real browser. Screenshots stay in the build folder."""

import xml.etree.ElementTree as ElementTree

from tests.report.clusters import LONG, store_checks, store_rails
from tests.support.browser import PHONE, Browser
from tests.support.isolation import isolate_network
from tests.support.program import BUILD, ProgramTest
from tests.support.topologies import numbered

PHASES = "phase,start,seconds\nqueue,0,20\n" + "".join(
    f"data,{at},3\ncompute,{at + 3},5\ntransfer,{at + 8},2\n" for at in range(20, 200, 10))


class Report(ProgramTest):
    @classmethod
    def setUpClass(cls):
        isolate_network()
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def read(self, *arguments):
        self.netplace("report", *arguments, "--output", "report.html")
        self.browser.emulate()
        self.browser.open((self.folder / "report.html").as_uri())
        return self.browser

    def store_pairs(self):
        tree = numbered(4, 6)
        tree["hosts"]["r1h2"]["mbit"] = 25_000
        self.netplace("import", self.write("tree.json", tree), "--cluster", "lab")
        for day, gbit in (1, 98), (2, 97), (3, 40):
            pairs = f"from,to,value\nr0h0,r0h1,99\nr2h0,r3h1,{gbit}\nr2h3,r2h4,98\n"
            self.netplace("import", self.write("pairs.csv", pairs), "--metric", "bandwidth",
                          "--unit", "Gbit/s", "--merge", "--cluster", "lab",
                          "--date", f"2027-01-0{day}")

    def test_the_report_has_each_picture_and_loads_nothing(self):
        self.store_pairs()
        browser = self.read("--order-list", "r0h0,r1h0,r0h1,r1h2", "--allreduce-bytes", "1GiB",
                            "--phases", self.write("phases.csv", PHASES))
        browser.screenshot(BUILD / "screens" / "report.png")
        self.assertIn("24 hosts; 1 host, 1 pair at fault", browser.text("#summary"))
        self.assertIn("r1h2", browser.text("#findings"))
        self.assertIn("takes 4.0 times as long", browser.text("#findings"))
        self.assertIn("r2h0 → r3h1: 40 Gbit/s, imported", browser.text("#heat-map svg"))
        self.assertIn("r2h0 → r3h2: 100 Gbit/s, inferred", browser.text("#heat-map svg"))
        self.assertIn("rack2 · 6 hosts · 100 Gbit/s", browser.text("#hierarchy svg"))
        self.assertIn("#3 r1h2", browser.text(".placement svg"))
        self.assertIn("the worst pair", browser.text("#history"))
        self.assertIn("checkpoint", browser.text("#timeline svg"))
        self.assertEqual(browser.evaluate("performance.getEntriesByType('resource').length"), 0)
        self.assertEqual(browser.errors(), [])
        self.assertNotIn("no data", browser.text("#findings > table"))
        self.assertEqual(browser.barriers(), [])

        browser.emulate(PHONE, "dark")
        browser.screenshot(BUILD / "screens" / "report-phone.png")
        self.assertFalse(browser.scrolls_sideways())
        self.assertGreaterEqual(browser.smallest_text(), 10)
        self.assertEqual(browser.barriers(), [])

    def test_a_large_heat_map_is_small_well_formed_svg(self):
        self.netplace("import", self.write("large.json", numbered(128, 32)))
        svg = self.netplace("export", "--format", "svg").stdout
        self.assertLess(len(svg), 300_000)
        self.assertIn("the worst of 16 × 16", "".join(ElementTree.fromstring(svg).itertext()))

    def test_each_fault_has_its_dates_and_links_that_fall_together_show(self):
        store_checks(self)
        browser = self.read()
        rows = browser.texts("#faults tr")[1:]
        self.assertEqual(len(rows), 6)
        self.assertRegex(rows[0], "uplink of rack0 .* 120 Gbit/s, against 400 .*since 2026-12-04")
        self.assertRegex(rows[4], "openr1h2 .*since 2026-12-03")
        self.assertRegex(rows[5], "goner0h1 .*since 2026-12-02.*gone by 2026-12-03")
        self.assertIn("Uplinks of level 1", browser.text("#history"))
        self.assertIn("rack2 · 6 hosts · slow uplink · 120 Gbit/s", browser.text("#hierarchy"))

    def test_on_paper_the_latency_map_is_there_and_long_names_differ(self):
        store_rails(self)
        browser = self.read()
        browser.emulate(720, "dark", "print")
        browser.screenshot(BUILD / "screens" / "report-paper.png")
        shown = "[...document.querySelectorAll('#heat-map svg')].filter(e => e.checkVisibility())"
        self.assertEqual(browser.evaluate(shown + ".map(e => e.ariaLabel)"),
                         ["Bandwidth heat map", "Latency heat map"])
        self.assertLessEqual({f"…{host:02}…" for host in range(16)},
                             set(browser.texts("#heat-map .wide text")))
        self.assertGreaterEqual(browser.smallest_text(), 9)
        self.assertEqual(browser.evaluate("getComputedStyle(document.querySelector('.problem'))"
                                          ".color"), "rgb(0, 0, 0)")

    def test_a_slow_rail_is_one_finding_that_names_it(self):
        store_rails(self)
        findings = self.read().text("#findings")
        self.assertIn(f"Rail 2 of {LONG.format('02')} gets 100 Gbit/s", findings)
        self.assertEqual(findings.count(LONG.format("02")), 1)

    def test_hosts_keep_their_labels_past_a_hundred(self):
        self.netplace("import", self.write("tree.json", numbered(8, 16)))
        self.assertIn("r7h15 · 100 Gbit/s", self.read().texts("#hierarchy .wide text"))
