"""Downloading a job's tarball on the controller."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from clusterctl.runs.images.delivery import Delivery
from clusterctl.runs.images.tarball import _through_here
from clusterctl.runs.job.image_source import Tarball


def test_a_cancelled_download_ends_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    began, hung_up = threading.Event(), threading.Event()

    class Long(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            try:
                for _ in range(1000):
                    self.wfile.write(bytes(256 * 1024))
                    if any(tmp_path.glob("clusterctl/*/image")):
                        began.set()
                    hung_up.wait(0.01)
            except ConnectionError:
                hung_up.set()

    async def cancel(url):
        delivery = Delivery(None, {}, None, print)
        download = asyncio.create_task(_through_here(delivery, [], Tarball(url, None, "sha256:0")))
        assert await asyncio.to_thread(began.wait, 30)
        download.cancel()
        with pytest.raises(asyncio.CancelledError):
            await download

    with HTTPServer(("127.0.0.1", 0), Long) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        asyncio.run(cancel(f"http://127.0.0.1:{server.server_port}/image.tar"))
        assert hung_up.wait(30)
    assert list((tmp_path / "clusterctl").iterdir()) == []
