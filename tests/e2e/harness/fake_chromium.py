#!/usr/bin/env python3
"""Speaks as much of the DevTools protocol as opening a page takes, and loads it through the proxy it was given.

Like Chromium it reads descriptor 3 and writes 4. It notes its start in the current folder. The paths /hang and
/crash do as they say, /away ends at a file: address, and /load?PORT also asks for that port of localhost.
Each line of a page is a button, or a frame if it begins with "Frame". At /events, each line is an event to send.
The calls that it gets are noted in the file `calls`.
"""

import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

PROXY = next(urlsplit(flag.split("=")[1]) for flag in sys.argv if flag.startswith("--proxy-server="))
page = {"url": "about:blank", "text": ""}


def send(message: dict[str, Any]) -> None:
    os.write(4, json.dumps(message, separators=(",", ":")).encode() + b"\0")


def load(host: str, port: int) -> str:
    with socket.create_connection(("127.0.0.1", PROXY.port or 0)) as proxy, proxy.makefile("rb") as answer:
        proxy.sendall(b"\5\1\0")
        answer.read(2)
        proxy.sendall(b"\5\1\0\3" + bytes([len(host)]) + host.encode() + port.to_bytes(2, "big"))
        if answer.read(10)[1] != 0:
            return ""
        proxy.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return answer.read().decode().split("\r\n\r\n")[1]


def navigate(written: str) -> None:
    url = urlsplit(written)
    if url.path == "/hang":
        Path("hanging").touch()
        time.sleep(600)
    if url.path == "/crash":
        os._exit(1)
    if url.path == "/load":
        load("localhost", int(url.query))
    page["url"] = "file:///nothing" if url.path == "/away" else written
    page["text"] = load(url.hostname or "", url.port or 80)
    send({"method": "Page.frameNavigated", "sessionId": "S", "params": {"frame": {"id": "T"}}})
    if url.path == "/events":
        for event in map(json.loads, page["text"].splitlines()):
            if event["params"].get("state") == "completed":
                Path("downloads", event["params"]["guid"]).write_text("Downloaded")
            send(event)
        page["text"] = ""


def node(number: int, name: str) -> dict[str, Any]:
    role = "Iframe" if name.startswith("Frame") else "button"
    return {"nodeId": name, "backendDOMNodeId": number, "role": {"value": role}, "name": {"value": name}}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "Target.createTarget":
        return {"targetId": "T"}
    if method == "Target.attachToTarget":
        session = "S" + params["targetId"].removeprefix("T")
        send({"method": "Target.attachedToTarget", "params": {"sessionId": session, "targetInfo": params}})
    if method == "DOM.describeNode":
        return {"node": {"frameId": str(params["backendNodeId"])}}
    if method == "Page.navigate":
        navigate(params["url"])
    if method == "Page.getNavigationHistory":
        return {"currentIndex": 0, "entries": [{"url": page["url"], "title": "Half an emoji \ud83d"}]}
    if method == "Accessibility.getFullAXTree":
        names = [f"Inside {params['frameId']}"] if "frameId" in params else page["text"].splitlines()
        root = {"nodeId": "root", "childIds": names}
        return {"nodes": [root, *(node(number, name) for number, name in enumerate(names))]}
    if method == "Browser.close":
        sys.exit()
    return {}


Path("started").write_text(json.dumps({"pid": os.getpid(), "flags": sys.argv, "variables": list(os.environ)}))
unread = b""
while chunk := os.read(3, 65536):
    *calls, unread = (unread + chunk).split(b"\0")
    for call in map(json.loads, calls):
        with open("calls", "a") as log:
            print(call["method"], *call["params"].values(), file=log)
        send({"id": call["id"], "result": answer(call["method"], call["params"])})
time.sleep(600)
