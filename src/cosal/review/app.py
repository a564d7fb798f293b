"""The web application guards the review, serves its page, and explains errors to that page."""

import json
import mimetypes
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles

from cosal.core.errors import CosalError, UnreadableImageError
from cosal.review.assistant import Assistant
from cosal.review.catalogue import Catalogue
from cosal.review.corrections import ConflictError, NoChangeError
from cosal.review.photo_routes import photo_routes
from cosal.review.pictures import Palette
from cosal.review.run_routes import run_routes
from cosal.review.wording import plain_words

PAGE = Path(__file__).with_name("page")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
OUT_OF_DATE = (
    "This address is out of date or incomplete. Each start of cosal review prints a new one: open that. "
    "Your corrections are saved."
)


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
            return PlainTextResponse("This review answers only its own page.", 403)
        # A module's imports keep its folder, and not its query.
        given = request.query_params.get("token") or request.url.path.partition("/page/")[2].partition("/")[0]
        if not secrets.compare_digest(given.encode(), token.encode()):
            return PlainTextResponse(OUT_OF_DATE, 403)
        response = await answer(request)
        response.headers.update({"Cache-Control": response.headers.get("Cache-Control", "no-store"), **HEADERS})
        return response

    @app.exception_handler(CosalError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        status = {ConflictError: 409, NoChangeError: 412, UnreadableImageError: 410}.get(type(error), 400)
        return AsciiJson({"detail": plain_words(error)}, status)

    @app.get("/")
    def page() -> Response:
        return HTMLResponse((PAGE / "index.html").read_text(encoding="utf-8").replace("TOKEN", token))

    catalogue, palette = Catalogue(assistant.corrections), Palette(assistant.corrections.folder.plan.categories)
    for routes in (run_routes, photo_routes):
        app.include_router(routes(assistant, catalogue, palette))
    mimetypes.add_type("text/javascript", ".js")  # Windows's registry may say otherwise, and no module would load.
    app.mount(f"/page/{token}", StaticFiles(directory=PAGE))
    return app
