"""The three ways in, each with a SQLite store of its own."""

import ctypes
import http.client
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.common import BUILD, netplace, serving

Options = dict[str, Any]


def flags(options: Options) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}"
            for name, value in options.items()]


@dataclass
class CommandLine:
    db: Path

    def __call__(self, *words: object, **options: Any) -> str:
        return netplace(self.db, *words, *flags(options))


@dataclass
class Http:
    connection: http.client.HTTPConnection
    token: str = ""

    def __call__(self, method: str, path: str, body: Options | bytes | None = None) -> bytes:
        """A path that does not start with a slash is below the cluster's."""
        self.connection.request(method, path if path[0] == "/" else f"/v1/clusters/bench/{path}",
                                json.dumps(body).encode() if isinstance(body, dict) else body,
                                {"Authorization": f"Bearer {self.token}"} if self.token else {})
        response = self.connection.getresponse()
        text = response.read()
        if response.status >= 300:
            raise RuntimeError(text)
        return text


class Library:
    def __init__(self, db: Path) -> None:
        self.functions = ctypes.CDLL(str(BUILD / "libnetplace.so"))
        self.functions.np_ranking_id.restype = ctypes.c_int64
        self.session = self.make("np_session_open", bytes(db), None)

    def call(self, name: str, *arguments: object) -> None:
        error = ctypes.create_string_buffer(2048)
        if getattr(self.functions, name)(*arguments, error) != 0:
            raise RuntimeError(error.raw[ctypes.sizeof(ctypes.c_int):].rstrip(b"\0"))

    def make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        result = ctypes.c_void_p()
        self.call(name, *arguments, ctypes.byref(result))
        return result

    def __call__(self, operation: str, operand: object = None, /, **options: Any) -> None:
        operands = (ctypes.c_char_p * 2)(str(operand).encode(), None) if operand else None
        self.functions.np_text_free(self.make("np_session_call", self.session, operation.encode(),
                                              operands, json.dumps(options).encode()))

    def rank(self, name: str, options: Options, *arguments: object) -> ctypes.c_int64:
        """Makes a ranking, and gives the id of its record."""
        ranking = self.make(name, *arguments, json.dumps(options).encode())
        record = ctypes.c_int64(self.functions.np_ranking_id(ranking))
        self.functions.np_ranking_free(ranking)
        return record

    def close(self) -> None:
        self.functions.np_session_close(self.session)


@contextmanager
def clients(folder: Path, *server_flags: object) -> Iterator[tuple[CommandLine, Http, Library]]:
    with serving(folder / "http.db", *server_flags) as (url, _), \
            closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection, \
            closing(Library(folder / "library.db")) as library:
        yield CommandLine(folder / "command.db"), Http(connection), library
