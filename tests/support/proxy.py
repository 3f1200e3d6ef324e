"""Stands before a server on loopback, and holds back or spoils chosen answers."""

import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        proxy = self.server
        line = f"{self.command} {self.path}"
        upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream, timeout=120)
        upstream.request(self.command, self.path,
                         self.rfile.read(int(self.headers.get("Content-Length", 0))), self.headers)
        response = upstream.getresponse()
        status, kind, body = response.status, response.getheader("Content-Type"), response.read()
        upstream.close()
        if proxy.held and re.search(proxy.held, line):
            proxy.waiting.append(line)
            proxy.opened.wait(120)
        if proxy.spoiled and re.search(proxy.spoiled, line):
            status, kind, body = 502, "text/html", b"<h1>Bad Gateway</h1>"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """The server has done its work by the time that an answer to "METHOD PATH" matches `held`,
    which waits for `opened`, or `spoiled`, which becomes a gateway's error page."""

    request_queue_size = 64

    def __init__(self, test, server):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = server.port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.held = self.spoiled = None
        self.waiting = []
        self.opened = threading.Event()
        threading.Thread(target=self.serve_forever).start()
        for step in self.server_close, self.shutdown, self.opened.set:
            test.addCleanup(step)

    def handle_error(self, *_):
        """A browser may leave before its answer."""
