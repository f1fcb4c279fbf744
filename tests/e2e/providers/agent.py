"""A strict ACP agent. Its one argument is a folder: `plan.json` there lists what to do for each
prompt, and `heard.jsonl` gets every message, with the process's id and variables."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

FOLDER = Path(sys.argv[1])


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive() -> Any:
    line = sys.stdin.readline()
    if not line:
        # Only a signal ends this agent.
        time.sleep(120)
        sys.exit()
    message = json.loads(line)
    assert message["jsonrpc"] == "2.0"
    with (FOLDER / "heard.jsonl").open("a") as heard:
        heard.write(json.dumps({**message, "pid": os.getpid(), "env": dict(os.environ)}) + "\n")
    return message


def prompt(request: Any) -> None:
    assert request["params"]["sessionId"] == "s1"
    first, *later = json.loads((FOLDER / "plan.json").read_text())
    (FOLDER / "plan.json").write_text(json.dumps(later or [first]))
    for kind, value, *more in first:
        if kind == "ask":
            send(id=request["id"], method=value, params={"sessionId": "s1", **more[0]})
            assert receive()["id"] == request["id"]
        elif kind == "hang":
            return
        elif kind == "exit":
            sys.exit(value)
        elif kind == "fail":
            send(id=request["id"], error=value)
            return
        else:
            content = {"type": "text", "text": value * (more[0] if more else 1)}
            update = {"sessionUpdate": f"agent_{kind}_chunk", "content": content}
            send(method="session/update", params={"sessionId": "s1", "update": update})
    send(id=request["id"], result={"stopReason": "end_turn"})


def main() -> None:
    print("A banner", flush=True)
    print("noise\n" * 50_000, file=sys.stderr, flush=True)
    hello = receive()
    assert hello["method"] == "initialize" and hello["params"]["protocolVersion"] == 1
    send(id=hello["id"], result={"protocolVersion": 1})
    opening = receive()
    assert opening["method"] == "session/new" and opening["params"]["mcpServers"] == []
    assert os.path.samefile(opening["params"]["cwd"], ".") and not os.listdir()
    models = [{"value": name, "name": name} for name in ["small", "large"]]
    option = {"id": "m", "name": "Model", "category": "model", "type": "select", "currentValue": "small"}
    options = [{**option, "options": models}]
    send(id=opening["id"], result={"sessionId": "s1", "configOptions": options})
    while True:
        request = receive()
        if request["method"] == "session/prompt":
            prompt(request)
        elif request["method"] == "session/set_config_option":
            send(id=request["id"], result={"configOptions": options})
        else:
            assert request["method"] == "session/cancel" and "id" not in request


main()
