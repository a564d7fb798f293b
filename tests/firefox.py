"""Drive an ordinary Firefox over Marionette, its own protocol. Playwright drives only its own build."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager


def wait_for(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextmanager
def firefox(program, profile):
    """Give a function that sends one WebDriver command, and returns its value."""
    profile.mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    command, port = [program, "--headless", "--marionette", "--profile", profile], profile / "MarionetteActivePort"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = "127.0.0.1", int(wait_for(lambda: port.exists() and port.read_text()))
            with socket.create_connection(address, timeout=60) as connection, connection.makefile("rb") as stream:

                def receive():
                    length = b"".join(iter(lambda: stream.read(1) or None, b":"))
                    return json.loads(stream.read(int(length)))

                def send(name, **parameters):
                    message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
                    connection.sendall(b"%d:%b" % (len(message), message))
                    _, _, error, result = receive()
                    assert error is None, error
                    return result.get("value")

                receive()
                send("NewSession")
                yield send
        finally:
            process.kill()
