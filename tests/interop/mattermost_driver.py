"""A bot on mattermostdriver: sends one post's file back in its thread. Arguments: port, token, channel."""

import asyncio
import json
import sys

from mattermostdriver import Driver

port, token, channel = sys.argv[1:]
driver = Driver({"url": "127.0.0.1", "scheme": "http", "port": int(port), "token": token})
bot = driver.login()


def answer(post: dict) -> None:
    name = driver.users.get_user(post["user_id"])["first_name"]
    file = post["metadata"]["files"][0]
    content = driver.files.get_file(file["id"]).content
    upload = driver.files.upload_file(channel, {"files": (file["name"], content)})
    draft = {
        "channel_id": channel,
        "root_id": post["id"],
        "message": "...",
        "file_ids": [upload["file_infos"][0]["id"]],
        "pending_post_id": f"{bot['id']}:1",
    }
    reply = driver.posts.create_post(draft)
    assert driver.posts.create_post(draft)["id"] == reply["id"]
    driver.posts.patch_post(reply["id"], {"message": f"{post['message']}, {name}"})
    driver.reactions.create_reaction({"user_id": bot["id"], "post_id": post["id"], "emoji_name": "eyes"})
    driver.reactions.delete_reaction(bot["id"], post["id"], "eyes")
    assert driver.channels.get_channel(channel)["type"] == "D"
    assert driver.posts.get_posts_for_channel(channel, {"page": 1, "per_page": 1})["order"] == [post["id"]]


async def on_event(text: str) -> None:
    event = json.loads(text)
    if event.get("event") == "posted":
        answer(json.loads(event["data"]["post"]))
        sys.exit(0)


asyncio.set_event_loop(asyncio.new_event_loop())
driver.init_websocket(on_event)
