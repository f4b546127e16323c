"""The live page's server, in a process of its own. It listens on loopback, and its one order is to stop."""

import json
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from dmctrl.core.worker import Channel, channel_to_parent, defer_to_the_loop, give_way
from dmctrl.runtime.remote import STOP
from dmctrl.viz.view import View

_FILES = {"/": ("live.html", "text/html"), "/live.js": ("live.js", "text/javascript")}
_POLICY = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_LAST_LOOK_S = 1.0  # an open page gets this long to fetch the run's end


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, channel: Channel, view: View) -> None:
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)  # HTTPServer's own would look the host's name up
        self.server_activate()
        self.port = self.socket.getsockname()[1]
        self.channel, self.view, self.lock = channel, view, threading.Lock()
        self.asked_at, self.end_was_seen = -_LAST_LOOK_S, threading.Event()

    def handle_error(self, *_: object) -> None:
        """A browser that hangs up is no news on the run's terminal."""

    def state(self, after_s: float) -> dict[str, Any]:
        view, self.asked_at = self.view, time.monotonic()
        return {
            "rig": view.meta,
            "state": view.lifecycle,
            "t": max(view.index, 0) * view.meta["period"],
            "missed": view.missed,
            "underruns": view.underruns,
            "shapes": {source: shape.tolist() for source, shape in view.shapes.items()},
            "envelope": view.envelope.tolist(),
            "sensors": view.sensors,
            "history": [row for row in view.history if row["t"] >= after_s],
            "warnings": view.warnings,
            "result": {key: view.summary[key] for key in ("stop_reason", "fault", "disarm_confirmed") if view.summary},
        }


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5  # s, for a browser that stalls

    def log_message(self, *_: object) -> None:
        pass

    def _is_ours(self, needs_origin: bool) -> bool:
        """Another site's page may reach loopback too: by a name that it points here, or by a plain request."""
        host, origin = self.headers.get("Host"), self.headers.get("Origin")
        is_here = host in (f"127.0.0.1:{self.server.port}", f"localhost:{self.server.port}")
        if is_here and (origin == f"http://{host}" or (origin is None and not needs_origin)):
            return True
        self.send_error(HTTPStatus.FORBIDDEN)
        return False

    def _answer(self, content: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self) -> None:
        if not self._is_ours(needs_origin=False):
            return
        address = urlsplit(self.path)
        if address.path in _FILES:
            name, kind = _FILES[address.path]
            self._answer(Path(__file__).with_name(name).read_bytes(), kind)
        elif address.path == "/state":
            after_s = 0.0
            with suppress(KeyError, ValueError):
                after_s = float(parse_qs(address.query)["after"][0])
            with self.server.lock:
                content, has_ended = json.dumps(self.server.state(after_s)), bool(self.server.view.summary)
            self._answer(content.encode(), "application/json")
            if has_ended:
                self.server.end_was_seen.set()
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if not self._is_ours(needs_origin=True):
            return
        if self.path != "/stop":
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        with self.server.lock:
            self.server.channel.send((STOP, "stopped"))
        self._answer(b"{}", "application/json")


def main() -> None:
    defer_to_the_loop()
    channel = channel_to_parent()
    ((meta, estimator),) = channel.receive(None)
    server = _Server(channel, View(meta, estimator))
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()
    channel.send(f"http://127.0.0.1:{server.port}/")
    with suppress(EOFError):
        while True:
            for events in channel.receive(None):
                with server.lock:
                    server.view.take(events)
                give_way()
    if time.monotonic() - server.asked_at < _LAST_LOOK_S:
        server.end_was_seen.wait(_LAST_LOOK_S)


if __name__ == "__main__":
    with suppress(EOFError):  # the loop's process gave up before it described the run
        main()
