"""moto's S3 server on loopback, which can be made slow, refuse keys and lose connections."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

KEY, SECRET, TOKEN = "DUMMYACCESSKEY", "dummy-secret-key", "dummy-session-token"
_REFUSAL = b"<Error><Code>%s</Code><Message>Refused " + TOKEN.encode() + b"</Message></Error>"


class LoopbackS3:
    def __init__(self) -> None:
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends
        from moto.server import create_backend_app
        from werkzeug.serving import WSGIRequestHandler, make_server

        class Quiet(WSGIRequestHandler):
            def log(self, *_: object) -> None:
                pass

        self.backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self._app = create_backend_app("s3")
        self._server = make_server("127.0.0.1", 0, self._serve, True, request_handler=Quiet)
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self.url = f"http://127.0.0.1:{self._server.port}"
        self.reset()

    def __enter__(self) -> LoopbackS3:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._thread.join()
        self.backend.reset()

    def reset(self) -> None:
        self.delay = 0.0  # seconds added to each request
        self.downloads: list[str] = []
        self.requests = self.bytes_sent = 0  # Only objects' bytes count.
        self.downloads_left = float("inf")  # After these, a connection is cut halfway.
        self.denies: Callable[[str], bool] = lambda target: False
        self.before_download: Callable[[str], object] = lambda key: None

    def environment(self) -> dict[str, str]:
        """With these, the SDK looks nowhere else for credentials or for an endpoint."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": TOKEN,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
            "FSSPEC_S3_ENDPOINT_URL": self.url,
            "no_proxy": "127.0.0.1",
        }

    def put(self, address: str, content: bytes, **options: Any) -> None:
        bucket, _, key = address.removeprefix("s3://").partition("/")
        if bucket not in self.backend.buckets:
            self.backend.create_bucket(bucket, "us-east-1")
        self.backend.put_object(bucket, key, content, **options)

    def upload(self, folder: Path, address: str) -> str:
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{address}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return address

    def _serve(self, request: dict[str, Any], respond: Any) -> Iterable[bytes]:
        time.sleep(self.delay)
        self.requests += 1
        key = request["PATH_INFO"][1:].partition("/")[2]
        is_known = f"Credential={KEY}/" in request.get("HTTP_AUTHORIZATION", "")
        if not is_known or self.denies(f"{request['REQUEST_METHOD']} {request['RAW_URI']}"):
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            code = b"AccessDenied" if is_known else b"InvalidAccessKeyId"
            return [] if request["REQUEST_METHOD"] == "HEAD" else [_REFUSAL % code]
        if request["REQUEST_METHOD"] == "GET" and key:
            self.before_download(key)
            self.downloads_left -= 1
            if self.downloads_left < 0:
                connection = request["werkzeug.socket"]
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\nhalf")
                connection.shutdown(socket.SHUT_RDWR)
                raise ConnectionAbortedError
            self.downloads.append(key)
            content = b"".join(self._app(request, respond))
            self.bytes_sent += len(content)
            return [content]
        return self._app(request, respond)
