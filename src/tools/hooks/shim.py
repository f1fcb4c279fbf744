"""Gives one event to the handler.py of the current folder."""

import asyncio
import importlib
import inspect
import json
import os
import sys
from typing import Any


def main() -> None:
    given: dict[str, Any] = json.load(sys.stdin.buffer)
    context: dict[str, Any] = {**given["extra"], "session_id": given["session_id"]}
    # What the handler prints must not pass for its answer.
    answer: int = os.dup(1)
    os.dup2(2, 1)
    result: Any = importlib.import_module("handler").handle(given["hook_event_name"], context)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    if not isinstance(result, dict) or not given["hook_event_name"].startswith("command:"):
        return
    decision: str = str(result.get("decision") or "allow").strip().lower()
    if decision in ("deny", "handled"):
        usual: str = "A hook blocked this command." if decision == "deny" else "A hook handled this command."
        with os.fdopen(answer, "w") as stream:
            json.dump({"decision": "block", "reason": str(result.get("message") or usual)}, stream)
    elif decision != "allow":
        sys.exit(f"the decision {decision!r} is not supported; use allow, deny or handled")


main()
