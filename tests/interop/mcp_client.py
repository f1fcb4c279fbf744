"""Drives `petasos mcp serve` with the official SDK. Arguments: the binary, and a word that was said."""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client


async def main(binary: str, word: str) -> None:
    server = StdioServerParameters(command=binary, args=["mcp", "serve"], env=dict(os.environ))
    async with Client(stdio_client(server)) as client:
        uncalled = {tool.name for tool in (await client.list_tools()).tools}

        async def call(name: str, **arguments: Any) -> Any:
            uncalled.remove(name)
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result
            return json.loads(result.content[0].text)

        (conversation,) = (await call("conversations_list"))["conversations"]
        assert (await call("conversation_get", session_key=conversation["session_key"]))["message_count"] == 2
        hit = (await call("messages_search", query=word))["messages"][0]
        assert word in (await call("messages_read", session_key=hit["session_id"]))["messages"][0]["content"]
        channel = (await call("channels_list"))["channels"][0]
        assert (await call("messages_send", target=channel["target"], message="Found it."))["success"]
        assert not uncalled, uncalled
        assert (await client.call_tool("messages_read", {"session_key": "none"})).is_error


asyncio.run(main(*sys.argv[1:]))
