"""One new user of a homeserver, played by matrix-nio.

usage: matrix_person.py HOMESERVER NAME PASSWORD

Registers, prints the user's id and token, then answers each line `[method, arguments...]` with a line of JSON.
"""

import asyncio
import io
import json
import sys
from typing import Any

import nio


def sound(response: Any) -> Any:
    if isinstance(response, (nio.ErrorResponse, nio.BadEvent, nio.UnknownBadEvent)):
        sys.exit(f"matrix-nio reports {response}")
    return response


class Person:
    def __init__(self, client: nio.AsyncClient) -> None:
        self.client = client

    async def create(self, guests: list[str], encrypted: bool) -> str:
        state = [nio.EnableEncryptionBuilder().as_dict()] if encrypted else []
        created = await self.client.room_create(invite=guests, is_direct=len(guests) == 1, initial_state=state)
        return str(sound(created).room_id)

    async def invite(self, room: str, user: str) -> None:
        sound(await self.client.room_invite(room, user))

    async def join(self, room: str) -> None:
        sound(await self.client.join(room))

    async def members(self, room: str) -> list[str]:
        return [member.user_id for member in sound(await self.client.joined_members(room)).members]

    async def send(self, room: str, kind: str, content: dict[str, Any]) -> str:
        return str(sound(await self.client.room_send(room, kind, content)).event_id)

    async def upload(self, text: str) -> str:
        data = text.encode()
        response, _ = await self.client.upload(io.BytesIO(data), filesize=len(data))
        return str(sound(response).content_uri)

    async def download(self, address: str) -> str:
        return str(sound(await self.client.download(address)).body.decode())

    async def read(self, room: str, sender: str) -> list[dict[str, Any]]:
        """What someone has posted, oldest first. Each event must pass nio's schemas."""
        only = {"senders": [sender], "types": ["m.room.message", "m.reaction"]}
        page = sound(await self.client.room_messages(room, limit=200, message_filter=only))
        return [sound(event).source for event in reversed(page.chunk)]


async def play(homeserver: str, name: str, password: str) -> None:
    client = nio.AsyncClient(homeserver)
    account = sound(await client.register(name, password))
    print(json.dumps([account.user_id, account.access_token]), flush=True)
    person = Person(client)
    while line := await asyncio.to_thread(sys.stdin.readline):
        method, *arguments = json.loads(line)
        print(json.dumps(await getattr(person, method)(*arguments)), flush=True)
    await client.close()


asyncio.run(play(*sys.argv[1:]))
