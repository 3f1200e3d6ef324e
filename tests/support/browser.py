"""Headless Chromium, driven over WebDriver on loopback."""

import base64
import http.client
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.program import SOURCE, environment, need

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--hide-scrollbars",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-dev-shm-usage"]
AXE = SOURCE / "tools" / "web" / "node_modules" / "axe-core" / "axe.min.js"
WAIT_S = 120
DESKTOP, PHONE = 1200, 390
ENTER, RIGHT, DOWN, TAB = "\ue007", "\ue014", "\ue015", "\ue004"


class Browser(ExitStack):
    """Use it in a `with`, or call close(). It is slow to start, so a suite shares one."""

    def __init__(self):
        super().__init__()
        need(shutil.which("chromium") and shutil.which("chromedriver"), "chromium and chromedriver")
        self.home = Path(self.enter_context(
            tempfile.TemporaryDirectory(prefix="netplace-browser-", ignore_cleanup_errors=True)))
        driver = self.enter_context(subprocess.Popen(
            ["chromedriver", "--port=0"], env=environment(self.home), text=True,
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        self.callback(driver.terminate)
        self.port = next(int(found[1]) for line in driver.stdout
                         if (found := re.search(r"successfully on port (\d+)", line)))
        flags = FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        self.session = "/session"
        self.session += "/" + self.ask("", capabilities={"alwaysMatch": {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"}, "acceptInsecureCerts": True,
            "timeouts": {"implicit": WAIT_S * 1000, "script": WAIT_S * 1000}}})["sessionId"]
        self.callback(self.ask, "", "DELETE")
        self.devtools("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.home))
        self.emulate()

    def ask(self, path, method="POST", **body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        connection.request(method, self.session + path,
                           json.dumps(body) if method == "POST" else None)
        response = connection.getresponse()
        value = json.load(response)["value"]
        connection.close()
        assert response.status == 200, value
        return value

    def devtools(self, command, **parameters):
        return self.ask("/goog/cdp/execute", cmd=command, params=parameters)

    def emulate(self, width=DESKTOP, scheme="light", media="screen"):
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=900,
                      deviceScaleFactor=1, mobile=False)
        self.devtools("Emulation.setEmulatedMedia", media=media,
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, url):
        self.ask("/url", url=url)

    def find(self, selector):
        """Waits for the element, and returns its WebDriver path. "=TEXT" is a link or a button."""
        using = "css selector"
        if selector.startswith("="):
            using, selector = "xpath", f'(//a|//button)[.="{selector[1:]}"]'
        found = self.ask("/element", using=using, value=selector)
        return "/element/" + next(iter(found.values()))

    def text(self, selector):
        return self.ask(self.find(selector) + "/property/textContent", "GET")

    def until(self, expression, *arguments, showing="document.body.innerText"):
        """Waits for the expression's first true value."""
        deadline = time.monotonic() + WAIT_S
        while not (value := self.evaluate(expression, *arguments)):
            assert time.monotonic() < deadline, (expression, arguments, self.evaluate(showing),
                                                 self.errors())
            time.sleep(0.05)
        return value

    def expect(self, selector, text):
        """Waits until an element has the text, and returns all of its own."""
        return self.until("[...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
                          ".find(text => text.includes(arguments[1]))", selector, text)

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(e => e.textContent)",
                             selector)

    def press(self, selector, keys):
        self.ask(self.find(selector) + "/value", text=keys)

    def type(self, selector, text):
        """Replaces the field's text, as Control-A and typing do."""
        self.press(selector, "\ue009a\ue000\ue003" + text)

    def click(self, selector):
        self.ask(self.find(selector) + "/click")

    def mouse(self, selector, x=0, y=0, clicks=0):
        """Moves to an offset from the element's middle, and clicks there in quick succession."""
        self.find(selector)
        left, top = self.evaluate("(e => (e.scrollIntoView({block: 'center'}), (r => [r.x + r.width"
                                  " / 2, r.y + r.height / 2])(e.getBoundingClientRect())))"
                                  "(document.querySelector(arguments[0]))", selector)
        at = {"x": left + x, "y": top + y}
        self.devtools("Input.dispatchMouseEvent", type="mouseMoved", **at)
        for count in range(1, clicks + 1):
            for kind in "mousePressed", "mouseReleased":
                self.devtools("Input.dispatchMouseEvent", type=kind, button="left",
                              clickCount=count, **at)

    def evaluate(self, expression, *arguments):
        return self.ask("/execute/sync", script=f"return {expression}", args=arguments)

    def errors(self):
        """What the console has shown since the last call."""
        return [entry["message"] for entry in self.ask("/se/log", type="browser")]

    def barriers(self):
        """The serious and critical findings of axe-core."""
        need(AXE.exists(), "axe-core, which ./dev test installs with npm")
        if self.evaluate("typeof axe") == "undefined":
            self.devtools("Runtime.evaluate", expression=AXE.read_text())
        found = self.evaluate("axe.run({resultTypes: ['violations'], preload: false})"
                              ".then(result => result.violations)")
        return [(rule["id"], node["html"], node["failureSummary"]) for rule in found
                for node in rule["nodes"] if rule["impact"] in ("serious", "critical")]

    def smallest_text(self):
        """In pixels as drawn, of all that is shown."""
        return self.evaluate("""Math.min(...[...document.body.querySelectorAll('*')]
            .filter(e => e.getClientRects().length && [...e.childNodes].some(n => n.data?.trim()))
            .map(e => parseFloat(getComputedStyle(e).fontSize) *
                 (e.getScreenCTM ? Math.hypot(e.getScreenCTM().a, e.getScreenCTM().b) : 1)))""")

    def scrolls_sideways(self):
        return self.evaluate("(e => e.scrollWidth > e.clientWidth)(document.documentElement)")

    def screenshot(self, path):
        """Of the whole page."""
        size = self.devtools("Page.getLayoutMetrics")["cssContentSize"]
        shot = self.devtools("Page.captureScreenshot", captureBeyondViewport=True,
                             clip={**size, "height": min(size["height"], 8000), "scale": 1})
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(base64.b64decode(shot["data"]))
