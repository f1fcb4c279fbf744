"""Blocks the usual ways of writing a forced push. It catches slips, and is no sandbox."""

import json
import re
import sys

FORCED: re.Pattern[str] = re.compile(r"\bgit\b.*\bpush\b.*\s(--force|-f)(\s|$)")

command: str = json.load(sys.stdin.buffer)["tool_input"]["command"]
if FORCED.search(command):
    print(json.dumps({"decision": "block", "reason": "no forced pushes; read the skill safe-pushes"}))
