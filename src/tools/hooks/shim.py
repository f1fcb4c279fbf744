"""Gives one event to the handler.py of the current folder."""

import asyncio
import importlib
import inspect
import json
import sys
from typing import Any


def main() -> None:
    given: dict[str, Any] = json.load(sys.stdin.buffer)
    context: dict[str, Any] = {**given["extra"], "session_id": given["session_id"]}
    result: Any = importlib.import_module("handler").handle(given["hook_event_name"], context)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    if isinstance(result, dict) and result.get("decision") not in (None, "", "allow"):
        sys.exit("a handler's decision is not supported, and had no effect")


main()
