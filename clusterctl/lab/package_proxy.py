"""The lab's only link outward: an HTTP proxy that fetches from the image's Debian mirrors and nowhere else."""

import shutil
import socket
import urllib.error
import urllib.request
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PORT = 3142


def serve_packages(listener: socket.socket, mirrors: frozenset[str]) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            if url.scheme != "http" or url.netloc not in mirrors:
                self.send_error(HTTPStatus.FORBIDDEN, "The lab reaches only its Debian mirrors")
                return
            try:
                response = urllib.request.urlopen(self.path, timeout=120)
            except urllib.error.HTTPError as error:
                response = error
            except OSError as error:
                self.send_error(HTTPStatus.BAD_GATEWAY, explain=str(error))
                return
            with response:
                self.send_response(response.status)
                for name in ("Content-Length", "Last-Modified"):
                    if name in response.headers:
                        self.send_header(name, response.headers[name])
                if "Content-Length" not in response.headers:
                    self.send_header("Connection", "close")
                self.end_headers()
                shutil.copyfileobj(response, self.wfile)

        def log_message(self, *arguments: object) -> None:
            pass

    server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.serve_forever()
