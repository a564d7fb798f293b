"""Serve one run's review on this machine only."""

import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from cosal.core.errors import UsageError
from cosal.review.assistant import Assistant
from cosal.runs.folder import open_folder


def serve(output: Path, port: int, device: str, weights: Path | None, announce: Callable[[str], None]) -> None:
    """Return after Ctrl-C. `announce` gets the page's address as soon as it can be opened."""
    with open_folder(output, must_hold_run=True) as folder, listening(port) as listener:
        folder.check_complete()
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        for name in ("SIGTERM", "SIGHUP"):  # As after Ctrl-C, the run's files are brought up to date.
            signal.signal(getattr(signal, name, signal.SIGTERM), signal.default_int_handler)
        with closing(Assistant(folder, device, weights)) as assistant, suppress(KeyboardInterrupt):
            announce(f"http://127.0.0.1:{port}/?token={token}")
            # The browser starts and the networks load meanwhile.
            import uvicorn

            from cosal.review.app import make_app

            config = uvicorn.Config(make_app(assistant, port, token), log_level="warning", access_log=False)
            uvicorn.Server(config).run([listener])


def listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: choose another, or leave --port out") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
