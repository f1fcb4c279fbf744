"""The least that a gateway can do and lose nothing: poll, sync, ask, sync, send.

It has no prompt, tools, access rules or recovery. Arguments: a folder, Telegram's port and the model's.
"""

import asyncio
import json
import os
import sys
from collections import defaultdict

from .loopback import message, read_message


class Client:
    def __init__(self, port: str) -> None:
        self.port = int(port)
        self.idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def post(self, path: str, body: object) -> bytes:
        reader, writer = self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(message(f"POST {path} HTTP/1.1", "application/json", json.dumps(body)))
        _, answer = await read_message(reader)
        self.idle.append((reader, writer))
        return answer


async def relay(folder: str, telegram: Client, model: Client) -> None:
    journal = os.open(f"{folder}/journal", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    histories = defaultdict[int, list[dict[str, str]]](list)

    def keep(record: bytes) -> None:
        os.write(journal, record)
        os.fdatasync(journal)

    async def turn(chat: int, text: str) -> None:
        histories[chat].append({"role": "user", "content": text})
        stream = await model.post("/v1/chat/completions", {"messages": histories[chat]})
        reply = json.loads(stream.splitlines()[0].removeprefix(b"data: "))["choices"][0]["delta"]["content"]
        histories[chat].append({"role": "assistant", "content": reply})
        keep(reply.encode())
        await telegram.post("/sendMessage", {"chat_id": chat, "text": reply})

    offset = 0
    async with asyncio.TaskGroup() as turns:
        while True:
            batch = await telegram.post("/getUpdates", {"offset": offset, "timeout": 25})
            if updates := json.loads(batch)["result"]:
                keep(batch)
            for update in updates:
                offset = update["update_id"] + 1
                turns.create_task(turn(update["message"]["chat"]["id"], update["message"]["text"]))


if __name__ == "__main__":
    asyncio.run(relay(sys.argv[1], Client(sys.argv[2]), Client(sys.argv[3])))
