"""A bot made with lark-oapi. It acknowledges an event only if every call about it succeeds.

usage: feishu_client.py SETTINGS_AS_JSON
"""

import io
import json
import os
import sys
import traceback
from typing import Any

import lark_oapi as lark
from lark_oapi.api.contact.v3 import GetUserRequest
from lark_oapi.api.im import v1 as im
from lark_oapi.channel.outbound.markdown.to_post import markdown_to_post_ast

setting = json.loads(sys.argv[1])
client = lark.Client.builder().app_id(setting["app_id"]).app_secret(setting["app_secret"]).domain(setting["origin"]).build()
api = client.im.v1


def build(kind: Any, **fields: Any) -> Any:
    builder = kind.builder()
    for name, value in fields.items():
        getattr(builder, name)(value)
    return builder.build()


def done(response: Any) -> Any:
    assert response.success(), (response.code, response.msg)
    return response.data


def answer(event: Any) -> None:
    message, sender = event.event.message, event.event.sender.sender_id.open_id
    about = {"message_id": message.message_id}
    words, (image,) = json.loads(message.content)["content"]

    def reply(kind: str, content: Any) -> None:
        body = build(im.ReplyMessageRequestBody, msg_type=kind, content=json.dumps(content), reply_in_thread=True, uuid=kind)
        assert done(api.message.reply(build(im.ReplyMessageRequest, request_body=body, **about))).thread_id == message.thread_id

    user = done(client.contact.v3.user.get(build(GetUserRequest, user_id=sender))).user
    chat = done(api.chat.get(build(im.GetChatRequest, chat_id=message.chat_id)))
    assert "Plans" in done(api.message.get(build(im.GetMessageRequest, message_id=message.root_id))).items[0].body.content
    count = words[1]["text"].count("飞书")
    for _ in range(2):
        reply("post", markdown_to_post_ast(f"**{user.name}** wrote {count} times to {message.mentions[0].name} in {chat.name}"))

    resource = build(im.GetMessageResourceRequest, file_key=image["image_key"], type="image", **about)
    pixels = api.message_resource.get(resource).file.read()
    body = build(im.CreateImageRequestBody, image_type="message", image=io.BytesIO(pixels))
    reply("image", {"image_key": done(api.image.create(build(im.CreateImageRequest, request_body=body))).image_key})
    body = build(im.CreateFileRequestBody, file_type="stream", file_name="cat.bin", file=io.BytesIO(pixels))
    content = json.dumps({"file_key": done(api.file.create(build(im.CreateFileRequest, request_body=body))).file_key})
    body = build(im.CreateMessageRequestBody, receive_id=sender, msg_type="file", content=content)
    done(api.message.create(build(im.CreateMessageRequest, receive_id_type="open_id", request_body=body)))

    body = build(im.CreateMessageReactionRequestBody, reaction_type=build(im.Emoji, emoji_type="Typing"))
    reaction = done(api.message_reaction.create(build(im.CreateMessageReactionRequest, request_body=body, **about)))
    done(api.message_reaction.delete(build(im.DeleteMessageReactionRequest, reaction_id=reaction.reaction_id, **about)))


def answer_or_exit(event: Any) -> None:
    try:
        answer(event)
    except Exception:  # The SDK would log it and go on.
        traceback.print_exc()
        os._exit(1)


def dispatcher(handle: Any) -> Any:
    return lark.EventDispatcherHandler.builder(setting["key"], setting["token"]).register_p2_im_message_receive_v1(handle).build()


opened: list[Any] = []
request = lark.RawRequest()
request.uri, request.headers, request.body = "/", dict(setting["headers"]), setting["body"].encode()
assert dispatcher(opened.append).do(request).status_code == 200 and len(opened) == 1

lark.ws.Client(
    setting["app_id"], setting["app_secret"], event_handler=dispatcher(answer_or_exit), domain=setting["origin"], auto_reconnect=False
).start()
