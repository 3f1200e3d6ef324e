"""The three ways in, each with a SQLite store of its own."""

import ctypes
import http.client
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from bench.common import BUILD, netplace, serving

Options = dict[str, Any]


def flags(options: Options) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}"
            for name, value in options.items()]


class CommandLine(NamedTuple):
    db: Path

    def __call__(self, *words: object, **options: Any) -> str:
        return netplace(self.db, *words, *flags(options))


class Http(NamedTuple):
    connection: http.client.HTTPConnection

    def __call__(self, method: str, path: str, body: Options | bytes | None = None) -> bytes:
        """A path that does not start with a slash is below the cluster's."""
        self.connection.request(method, path if path[0] == "/" else f"/v1/clusters/bench/{path}",
                                json.dumps(body).encode() if isinstance(body, dict) else body)
        response = self.connection.getresponse()
        text = response.read()
        if response.status >= 300:
            raise RuntimeError(text)
        return text


class Library:
    def __init__(self, db: Path) -> None:
        self.functions = ctypes.CDLL(str(BUILD / "libnetplace.so"))
        self.session = self.call("np_session_open", bytes(db), None)

    def call(self, name: str, *arguments: object) -> ctypes.c_void_p:
        result, error = ctypes.c_void_p(), ctypes.create_string_buffer(2048)
        if getattr(self.functions, name)(*arguments, ctypes.byref(result), error) != 0:
            raise RuntimeError(error.raw[ctypes.sizeof(ctypes.c_int):].rstrip(b"\0"))
        return result

    def __call__(self, name: str, file: Path | None = None, **options: Any) -> None:
        paths = [(ctypes.c_char_p * 2)(bytes(file), None)] if file else []
        self.functions.np_text_free(
            self.call(f"np_session_{name}", self.session, *paths, json.dumps(options).encode()))

    def load(self) -> ctypes.c_void_p:
        return self.call("np_session_load", self.session)

    def place(self, loaded: ctypes.c_void_p, job: Options) -> None:
        self.functions.np_ranking_free(self.call("np_map_place", loaded, json.dumps(job).encode()))

    def close(self) -> None:
        self.functions.np_session_close(self.session)


@contextmanager
def clients(folder: Path, *server_flags: object) -> Iterator[tuple[CommandLine, Http, Library]]:
    with serving(folder / "http.db", *server_flags) as (url, _), \
            closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection, \
            closing(Library(folder / "library.db")) as library:
        yield CommandLine(folder / "command.db"), Http(connection), library
