"""An HTTP server for JSON requests. http.server would cost more for each request than the gateway does for a turn."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple


class Request(NamedTuple):
    path: str
    body: dict[str, Any]
    size: int


# Gives a content type and a body.
Handler = Callable[[Request], Awaitable[tuple[str, str]]]


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """The head and the body of a request or a response."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


def message(first_line: str, content_type: str, body: str) -> bytes:
    content = body.encode()
    return f"{first_line}\r\nContent-Type: {content_type}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content


@asynccontextmanager
async def serve(handler: Handler) -> AsyncIterator[int]:
    """Gives the port."""

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                head, body = await read_message(reader)
                request = Request(head.split()[1].decode(), json.loads(body or "{}"), len(body))
                writer.write(message("HTTP/1.1 200 OK", *await handler(request)))
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
