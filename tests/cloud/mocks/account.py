"""What the mock clouds share: machines, a server on loopback, and the faults that it injects."""

import itertools
import json
import os
import random
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

LEASE, DEADLINE, KEPT = "netplace-lease", "netplace-deadline", "netplace-kept"


@dataclass
class Machine:
    id: str
    host: str
    tags: dict
    hidden: int = 0  # listings that will still miss it
    booting: int = 0  # listings that will still show it starting
    state: str = "running"  # or stopped, or ended
    more: dict = field(default_factory=dict)


@dataclass
class Request:
    method: str
    target: str
    headers: object
    body: bytes

    def __post_init__(self):
        self.path = urlsplit(self.target).path
        self.query = dict(parse_qsl(urlsplit(self.target).query))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))

    @property
    def json(self):
        return json.loads(self.body)


class Reply(Exception):
    """Returned, or raised from deep inside a handler."""

    def __init__(self, status, body=b"", **headers):
        self.status = status
        self.body = body if isinstance(body, (str, bytes)) else json.dumps(body)
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.respond(Request(self.command, self.path, self.headers, body))
        if reply is None:
            self.close_connection = True
            return
        data = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Answers with `respond(request)`; None hangs up. `tls` is an SSLContext."""

    request_queue_size = 256

    def __init__(self, respond, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond = respond
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(3600,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # clients are killed on purpose

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)  # wakes the loop, so it need not poll
        self.shutdown()
        self.server_close()


class Account:
    """One account of one cloud. A subclass gives `name`, `handle`, `throttle`, `is_kept`,
    `environment`, `place` (the flags that find the account) and `launch` (those that launch)."""

    has_tags = True
    secrets = ()

    def __init__(self, folder, hosts, tls=None):
        self.folder = folder
        self.hosts = list(hosts)  # the capacity; an ended machine's host goes to the back
        self.machines = {}
        self.leftovers = {}  # disks, NICs and groups that outlive their machines
        self.requests = []
        self.mistakes = []  # what a real cloud would not have accepted
        self.most_alive = 0
        self.page_size = 500
        self.throttle_share = self.lose_share = self.latency = 0
        self.late = self.slow = 0  # listings before a machine shows; polls before something ends
        self.token_uses = 10**9
        self.tokens = {}
        self.watch = lambda request, applied: True  # False hangs up
        self.injected = {"throttled": 0, "lost": 0, "paged": 0, "expired": 0}
        self.random = random.Random(1)
        self.numbers = itertools.count(1)
        self.lock = threading.RLock()
        self.server = Server(self.respond, tls)
        self.url = self.server.url

    def close(self):
        self.server.close()

    def respond(self, request):
        time.sleep(self.latency)
        with self.lock:
            self.requests.append(request)
            if not self.watch(request, False):
                return None
            if self.random.random() < self.throttle_share:
                self.injected["throttled"] += 1
                return self.throttle(request)
            try:
                reply = self.handle(request)
            except Reply as refusal:
                reply = refusal
            except Exception as error:
                self.mistakes.append(f"{request.method} {request.target}: {error!r}")
                reply = Reply(400, "{}")
            if self.random.random() < self.lose_share:
                self.injected["lost"] += 1
                return None
            return reply if self.watch(request, True) else None

    def add(self, id, tags, host=None, **more):
        assert id not in self.machines, f"{id} exists"
        machine = Machine(id, host or self.hosts.pop(0), dict(tags), self.late, self.slow,
                          more=more)
        self.machines[id] = machine
        self.most_alive = max(self.most_alive, len(self.alive()))
        return machine

    def add_bystander(self, tags, host="127.9.9.9"):
        """Someone else's machine, which nothing may touch."""
        machine = self.add(f"other-{next(self.numbers)}", tags, host, bystander=True)
        machine.hidden = machine.booting = 0
        return machine

    def end(self, machine):
        if machine.state != "ended" and not machine.more.get("bystander"):
            self.hosts.append(machine.host)
        machine.state = "ended"

    def ours(self):
        return [m for m in self.machines.values() if not m.more.get("bystander")]

    def alive(self):
        return [machine for machine in self.ours() if machine.state != "ended"]

    def is_empty(self):
        return not self.alive() and not self.leftovers

    def listing(self, machines, first_page):
        """Those that are visible by now. A new listing moves time on."""
        if first_page:
            for machine in machines:
                machine.more["visible"] = machine.hidden == 0
                machine.more["starting"] = machine.hidden + machine.booting > 0
                machine.booting = max(machine.booting - (machine.hidden == 0), 0)
                machine.hidden = max(machine.hidden - 1, 0)
        return [machine for machine in machines if machine.more.get("visible")]

    def page(self, items, token):
        """The page that `token` names, and the token of the next or None."""
        start = int(token.removeprefix("at+")) if token else 0
        more = start + self.page_size < len(items)
        self.injected["paged"] += more
        return items[start:start + self.page_size], f"at+{start + self.page_size}" if more else None

    def issue_token(self):
        token = "bearer-secret-" + os.urandom(12).hex()
        self.tokens[token] = self.token_uses
        return token

    def accepts_token(self, token):
        if self.tokens.get(token, 0) <= 0:
            self.injected["expired"] += token in self.tokens
            return False
        self.tokens[token] -= 1
        return True

    def timer_is_armed(self, machine):
        """Whether it would power off once its deadline passed."""
        return False
