"""A bot on qq-botpy that echoes a message's last word. Takes the fake's origin, the app's id and its secret."""

import sys
from typing import Any

import aiohttp
import botpy

ORIGIN, APP_ID, SECRET = sys.argv[1:]
send = aiohttp.ClientSession._request


def to_the_fake(session: aiohttp.ClientSession, method: str, url: Any, **options: Any) -> Any:
    # The package has both addresses built in. The socket's request passes here too.
    url = str(url).replace("https://bots.qq.com", ORIGIN).replace("https://api.sgroup.qq.com", ORIGIN)
    assert url.replace("ws://", "http://").startswith(ORIGIN + "/"), url
    return send(session, method, url, **options)


class Echo(botpy.Client):
    async def echo(self, message: Any) -> None:
        await message.reply(content=f"echo: {message.content.split()[-1]}")

    on_c2c_message_create = on_group_at_message_create = on_at_message_create = on_direct_message_create = echo


aiohttp.ClientSession._request = to_the_fake
intents = botpy.Intents(public_messages=True, public_guild_messages=True, direct_message=True)
Echo(intents=intents, ext_handlers=False).run(appid=APP_ID, secret=SECRET)
