"""As much of the Bot API as private chats in plain text need, and the people in them."""

import asyncio
import itertools
import json
import time
from collections import deque
from contextlib import suppress
from typing import Any

from .loopback import Request
from .model import answer, question
from .report import Wrong, expect

PATIENCE_SECONDS = 60
ME = {
    "id": 1, "is_bot": True, "first_name": "Bench", "username": "bench_bot", "can_join_groups": False,
    "can_read_all_group_messages": False, "supports_inline_queries": False, "has_main_web_app": False,
}


class Telegram:
    def __init__(self) -> None:
        self.numbers = itertools.count(1)
        self.updates = deque[dict[str, Any]]()
        self.news = asyncio.Event()
        # Set by each poll that leaves no update unacknowledged.
        self.drained = asyncio.Event()
        self.chats: dict[int, Chat] = {}

    def chat(self, user: int) -> "Chat":
        if user not in self.chats:
            self.chats[user] = Chat(self, user)
        return self.chats[user]

    def post(self, user: int, text: str) -> dict[str, Any]:
        chat = {"id": user, "type": "private", "first_name": f"Person {user}"}
        return {"message_id": next(self.numbers), "date": int(time.time()), "chat": chat, "text": text}

    async def handle(self, request: Request) -> tuple[str, str]:
        result: object = True
        match request.path.rsplit("/", 1)[-1].lower():
            case "getme":
                result = ME
            case "getupdates":
                result = await self.poll(request.body)
            case "sendmessage" | "editmessagetext":
                user, text = int(request.body["chat_id"]), request.body["text"]
                self.chat(user).unread.put_nowait((text, time.perf_counter()))
                result = self.post(user, text)
        return "application/json", json.dumps({"ok": True, "result": result})

    async def poll(self, body: dict[str, Any]) -> list[dict[str, Any]]:
        while self.updates and self.updates[0]["update_id"] < (body.get("offset") or 0):
            self.updates.popleft()
        if not self.updates:
            self.drained.set()
            self.news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(body.get("timeout") or 0):
                    await self.news.wait()
        return list(itertools.islice(self.updates, body.get("limit") or 100))

    async def until_drained(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self.drained.wait()
        except TimeoutError:
            raise Wrong(f"no poll within {PATIENCE_SECONDS} s") from None


class Chat:
    def __init__(self, telegram: Telegram, user: int) -> None:
        self.telegram, self.user = telegram, user
        # Each text with the time of its arrival.
        self.unread = asyncio.Queue[tuple[str, float]]()
        # In this session.
        self.asked = 0

    def says(self, text: str) -> None:
        post = self.telegram.post(self.user, text)
        post["from"] = {"id": self.user, "is_bot": False, "first_name": post["chat"]["first_name"]}
        if text.startswith("/"):
            post["entities"] = [{"type": "bot_command", "offset": 0, "length": len(text)}]
        self.telegram.updates.append({"update_id": post["message_id"], "message": post})
        self.telegram.drained.clear()
        self.telegram.news.set()

    async def hears(self) -> tuple[str, float]:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self.unread.get()
        except TimeoutError:
            raise Wrong(f"chat {self.user} got no answer within {PATIENCE_SECONDS} s") from None

    async def asks(self, tool: str | None = None, may_be_reset: bool = False) -> float:
        """Checks the very next message, and gives the seconds that it took."""
        number, began = next(self.telegram.numbers), time.perf_counter()
        self.says(question(number, tool))
        text, arrived = await self.hears()
        if may_be_reset and text == answer(number, 0):
            self.asked = 0
        expected = answer(number, self.asked)
        expect(text == expected, f"chat {self.user} expected {expected!r}, and got {text!r}")
        self.asked += 1
        return arrived - began

    async def starts_anew(self) -> list[str]:
        """Gives what came before the command's answer."""
        self.says("/new")
        earlier = []
        while "new conversation" not in (text := (await self.hears())[0]).lower():
            earlier.append(text)
        self.asked = 0
        return earlier
