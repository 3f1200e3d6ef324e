"""A `netplace serve` on loopback. Each answer under /v1 is held against the OpenAPI file."""

import http.client
import json
import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.program import NETPLACE, SOURCE

OPENAPI = json.loads((SOURCE / "server" / "openapi.json").read_text())
TYPES = {"string": str, "integer": int, "number": (int, float), "boolean": bool, "array": list,
         "object": dict, "null": type(None)}


def resolve(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return OPENAPI["components"][kind][name]


def check_schema(value, schema, where):
    schema = resolve(schema)
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    assert any(isinstance(value, TYPES[kind]) for kind in kinds), f"{where}: not {kinds}"
    assert value in schema.get("enum", [value]), f"{where}: {value} is not listed"
    if isinstance(value, list):
        for item in value:
            check_schema(item, schema["items"], f"{where}[]")
    if isinstance(value, dict):
        assert set(schema.get("required", [])) <= set(value), f"{where}: lacks a member"
        for key, member in value.items():
            rule = schema.get("properties", {}).get(key, schema.get("additionalProperties", True))
            assert rule is not False, f"{where}.{key} is not described"
            if rule is not True:
                check_schema(member, rule, f"{where}.{key}")


def find_operation(method, path):
    for pattern, operations in OPENAPI["paths"].items():
        if re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path.split("?")[0]):
            return operations.get(method.lower())
    return None


def wait_for(condition, what, seconds=120):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.02)
    return result


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: object  # JSON data, or else text


class Server:
    """Stops when `test` ends, and must then exit with 0 unless it was killed."""

    def __init__(self, test, *arguments, listen="127.0.0.1:0", prefix=()):
        self.succeeded = set()
        self.tls = None
        with tempfile.NamedTemporaryFile(dir=test.folder, delete=False) as log:
            self.log = Path(log.name)
            self.process = subprocess.Popen(
                [*prefix, NETPLACE, "serve", "--listen", listen, *map(str, arguments)],
                env=test.env, cwd=test.folder, stderr=log)
        test.addCleanup(self.stop)
        self.url, port = wait_for(self.announcement, "the server to listen").groups()
        self.port = int(port)

    def announcement(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"Listening on (\S+:(\d+))\n", self.log.read_text())

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) in (0, -signal.SIGKILL), self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def request(self, method, path, body=None, token=None, headers=()):
        headers = dict(headers, **({"Authorization": f"Bearer {token}"} if token else {}))
        connection = self.connect()
        try:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                               headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        is_json = response.headers.get_content_type().endswith("json")
        reply = Reply(response.status, response.headers, json.loads(text) if is_json else text)
        self.check(method, path, reply)
        return reply

    def check(self, method, path, reply):
        operation = find_operation(method, path)
        if reply.status >= 400:
            assert reply.headers.get_content_type() == "application/problem+json"
            check_schema(reply.body, OPENAPI["components"]["schemas"]["Problem"], "the problem")
        elif operation or path.startswith("/v1/"):
            content = operation["responses"][str(reply.status)]["content"]
            if "*/*" not in content:
                check_schema(reply.body, content[reply.headers.get_content_type()]["schema"], path)
            self.succeeded.add(operation["operationId"])

    def call(self, method, path, body=None, status=200, **more):
        """The body of a reply that must have this status."""
        reply = self.request(method, path, body, **more)
        assert reply.status == status, f"{method} {path}: {reply.status} {reply.body}"
        return reply.body
