"""A model on Chat Completions whose answers show what it was sent.

It answers `Q7.` with `A7 after 3`, where 3 counts the earlier questions in the request, so a lost or foreign history
gives a wrong answer. For `Q7 by todo.` it first calls that tool, and answers only if the result holds `T7`.
"""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from .loopback import Request

QUESTION = re.compile(r"^Q(\d+)(?: by (\w+))?\.$", re.MULTILINE)
ARGUMENTS: dict[str, Callable[[str], object]] = {
    "todo": lambda word: {"todos": [{"id": "1", "content": word, "status": "completed"}]},
    "terminal": lambda word: {"command": f"echo {word}"},
    "write_file": lambda word: {"path": f"{word}.txt", "content": word},
}


def question(number: int, tool: str | None = None) -> str:
    return f"Q{number} by {tool}." if tool else f"Q{number}."


def answer(number: int, earlier: int) -> str:
    return f"A{number} after {earlier}"


class Model:
    def __init__(self) -> None:
        self.delay = 0.0
        # Of a turn.
        self.latest = Request("", {}, 0)
        # By "answer", "side" or a tool's name.
        self.calls = Counter[str]()

    async def handle(self, request: Request) -> tuple[str, str]:
        if "messages" not in request.body:
            return "application/json", '{"data": []}'
        kind, delta = self.reply(request.body)
        self.calls[kind] += 1
        if kind != "side":
            self.latest = request
        if self.delay:
            await asyncio.sleep(self.delay)
        choice = {"index": 0, "delta": delta, "finish_reason": "stop" if "content" in delta else "tool_calls"}
        chunk = {"choices": [choice], "usage": {"prompt_tokens": request.size // 4, "completion_tokens": 5}}
        return "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"

    @staticmethod
    def reply(body: dict[str, Any]) -> tuple[str, dict[str, object]]:
        messages = body["messages"]
        asked = [found for one in messages if one["role"] == "user" for found in QUESTION.findall(one["content"])]
        # A memory review quotes the questions, and has one tool.
        if not asked or len(body.get("tools", ())) == 1:
            return "side", {"content": "Nothing of note."}
        (number, tool), last = asked[-1], messages[-1]
        if tool and last["role"] != "tool":
            function = {"name": tool, "arguments": json.dumps(ARGUMENTS[tool](f"T{number}"))}
            return tool, {"tool_calls": [{"index": 0, "id": f"c{number}", "type": "function", "function": function}]}
        if tool and f"T{number}" not in last["content"]:
            return "answer", {"content": f"The tool gave {last['content']}"}
        return "answer", {"content": answer(int(number), len(asked) - 1)}
