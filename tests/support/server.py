"""A download site on loopback, which can also stall or break off."""

import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@dataclass
class Mirror:
    folder: Path
    url: str = ""
    requests: list = field(default_factory=list)
    pause_seconds: float = 0  # halfway through each file
    breaks_off: bool = False
    takes_ranges: bool = True
    starts: list = field(default_factory=list)  # the first byte of each answer


@contextmanager
def serving(folder):
    folder.mkdir(exist_ok=True)
    mirror = Mirror(folder)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = folder / self.path.rpartition("/")[2]
            mirror.requests.append(path.name)
            if not path.is_file():
                self.send_error(404)
                return
            content = path.read_bytes()
            start = int(self.headers.get("Range", "=0").strip("bytes=-")) * mirror.takes_ranges
            if start and start >= len(content):
                self.send_error(416)
                return
            content = content[start:]
            mirror.starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2])
            time.sleep(mirror.pause_seconds)
            if not mirror.breaks_off:
                self.wfile.write(content[len(content) // 2 :])

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    mirror.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield mirror
    finally:
        server.shutdown()
        server.server_close()
