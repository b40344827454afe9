"""Ledgers behind asgi-idempotency-header, on a free port that is written to the file named first.

POST /ledgers/NAME adds its body as an entry, and GET lists the entries. With ?hold, a POST takes
effect at once but is not answered until DELETE /ledgers/NAME/hold.
"""

import asyncio
import socket
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn
from idempotency_header_middleware import IdempotencyHeaderMiddleware
from idempotency_header_middleware.backends import MemoryBackend
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route


@dataclass
class Ledger:
    entries: list[str] = field(default_factory=list)
    released: asyncio.Event = field(default_factory=asyncio.Event)


ledgers: defaultdict[str, Ledger] = defaultdict(Ledger)


async def add(request: Request) -> Response:
    ledger = ledgers[request.path_params["name"]]
    ledger.entries.append((await request.body()).decode())
    number = len(ledger.entries)
    if "hold" in request.query_params:
        await ledger.released.wait()
    return JSONResponse({"id": number}, 201)


async def entries(request: Request) -> Response:
    return JSONResponse(ledgers[request.path_params["name"]].entries)


async def release(request: Request) -> Response:
    ledgers[request.path_params["name"]].released.set()
    return Response(status_code=204)


def main(port_file: Path) -> None:
    routes = [
        Route("/ledgers/{name}", add, methods=["POST"]),
        Route("/ledgers/{name}", entries, methods=["GET"]),
        Route("/ledgers/{name}/hold", release, methods=["DELETE"]),
    ]
    app = IdempotencyHeaderMiddleware(Starlette(routes=routes), MemoryBackend())
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port_file.write_text(str(listener.getsockname()[1]))
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
