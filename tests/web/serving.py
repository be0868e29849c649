"""The app, and a small reverse proxy, on loopback ports."""

import http.client
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from werkzeug.serving import make_server


def served(app):
    return _running(make_server("127.0.0.1", 0, app, threaded=True))


def proxied(url, prefix, *, strips, adds):
    """Passes on only what is under the prefix, with the headers in `adds`."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(prefix):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = (self.path.removeprefix(prefix) or "/") if strips else self.path
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            upstream = http.client.HTTPConnection(url.removeprefix("http://"))
            upstream.request(self.command, path, body, headers | adds)
            reply = upstream.getresponse()
            self.send_response_only(reply.status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.read())
            upstream.close()

        do_POST = do_GET

    return _running(ThreadingHTTPServer(("127.0.0.1", 0), Proxy))


@contextmanager
def _running(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        thread.join()
        server.server_close()
