"""The web application guards the review, serves its page, and explains errors to that page."""

import json
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from cosal.core.errors import CosalError, UnreadableImageError
from cosal.review.assistant import Assistant
from cosal.review.corrections import ConflictError
from cosal.review.routes import make_routes

PAGE = Path(__file__).with_name("page")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class AsciiJson(JSONResponse):
    def render(self, content: Any) -> bytes:
        """Escape all but ASCII, since a file's name may hold bytes that are not text."""
        return json.dumps(content).encode()


def make_app(assistant: Assistant, port: int, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None, default_response_class=AsciiJson)
    hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        host = request.headers.get("host")
        if host not in hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return AsciiJson({"detail": "This review answers only its own page."}, 403)
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
            return AsciiJson({"detail": "Open the whole address that `cosal review` printed."}, 403)
        response = await answer(request)
        response.headers.update({"Cache-Control": response.headers.get("Cache-Control", "no-store"), **HEADERS})
        return response

    @app.exception_handler(CosalError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        status = {ConflictError: 409, UnreadableImageError: 410}.get(type(error), 400)
        return AsciiJson({"detail": str(error)}, status)

    @app.get("/")
    def page() -> Response:
        return HTMLResponse((PAGE / "index.html").read_text(encoding="utf-8").replace("TOKEN", token))

    app.include_router(make_routes(assistant))
    app.mount("/page", StaticFiles(directory=PAGE))
    return app
