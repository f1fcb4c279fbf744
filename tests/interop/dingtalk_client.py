"""A robot on dingtalk-stream that echoes texts and pictures, at DINGTALK_OPENAPI_ENDPOINT alone."""

import asyncio
import json
import os
import sys
from typing import Any

import dingtalk_stream
import requests

ORIGIN = os.environ["DINGTALK_OPENAPI_ENDPOINT"]
send = requests.Session.request


def to_the_fake(session: requests.Session, method: str, url: str, **options: Any) -> requests.Response:
    # The package has the address of uploads built in.
    url = url.replace("https://oapi.dingtalk.com", ORIGIN)
    assert url.startswith(ORIGIN + "/"), url
    return send(session, method, url, **options)


class Client(dingtalk_stream.DingTalkStreamClient):
    def get_host_ip(self) -> str:
        # The package would find it by way of a public address.
        return "127.0.0.1"


class Echo(dingtalk_stream.ChatbotHandler):
    async def process(self, callback: dingtalk_stream.CallbackMessage) -> tuple[int, str]:
        message = dingtalk_stream.ChatbotMessage.from_dict(callback.data)
        if codes := message.get_image_list():
            picture = requests.get(self.get_image_download_url(codes[0])).content
            self.answer(message, "sampleImageMsg", {"photoURL": self.dingtalk_client.upload_to_dingtalk(picture)})
        else:
            self.answer(message, "sampleMarkdown", {"title": "echo", "text": f"echo: {message.text.content}"})
        return dingtalk_stream.AckMessage.STATUS_OK, "OK"

    def answer(self, message: dingtalk_stream.ChatbotMessage, template: str, fields: dict[str, str]) -> None:
        """The package has no call for the robot's messages, so only the token is its own."""
        body = {"robotCode": message.robot_code, "msgKey": template, "msgParam": json.dumps(fields)}
        if message.conversation_type == "2":
            path, body["openConversationId"] = "groupMessages/send", message.conversation_id
        else:
            path, body["userIds"] = "oToMessages/batchSend", [message.sender_staff_id]
        headers = {"x-acs-dingtalk-access-token": self.dingtalk_client.get_access_token()}
        requests.post(f"{ORIGIN}/v1.0/robot/{path}", json=body, headers=headers).raise_for_status()


requests.Session.request = to_the_fake
client = Client(dingtalk_stream.Credential(*sys.argv[1:]))
client.register_callback_handler(dingtalk_stream.ChatbotMessage.TOPIC, Echo())
asyncio.run(client.start())
