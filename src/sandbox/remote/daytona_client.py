"""NAME SHAPE PROGRAM...: runs a program in the Daytona sandbox of that name, with this process's streams."""

import base64
import json
import os
import signal
import sys
import threading
import time
from typing import Any

from daytona import Daytona  # type: ignore[import-not-found]
from daytona.v2 import ImageBuilder, ProcessHandle, Resources, Sandbox  # type: ignore[import-not-found]

LONGEST_LIFE = 86_400


def find_or_make(name: str, shape: dict[str, Any]) -> Sandbox:
    client = Daytona().v2
    ending = "stop" if shape["persistent"] else "delete"
    # A search may lag. Then the create, which is idempotent by name, finds it.
    sandbox = next(iter(client.find_by_name(name)), None) or client.create_from_build(
        ImageBuilder.from_registry(shape["image"]),
        name=name,
        persistent=shape["persistent"],
        resources=Resources(cpu=shape["cpus"], memory_mib=shape["memory_mb"], disk_mib=shape["disk_mb"]),
        lifecycle_policy={
            "timeout_seconds": LONGEST_LIFE,
            "on_timeout": ending,
            "idle_expiry_seconds": shape["idle_seconds"],
            "on_idle_timeout": ending,
        },
    )
    sandbox.refresh_data()
    if sandbox.state in ("stopping", "pausing"):
        sandbox.wait(until=("stopped", "paused"))
    if sandbox.state in ("stopped", "paused"):
        sandbox.start()
    return sandbox if sandbox.state == "started" else sandbox.wait(timeout=600)


def feed(process: ProcessHandle) -> None:
    while chunk := os.read(0, 1 << 16):
        process.write_stdin(chunk)
    process.close_stdin()


def keep_awake(sandbox: Sandbox) -> None:
    while True:
        time.sleep(30)
        sandbox.reset_idle_timer()


def main() -> int:
    sandbox = find_or_make(sys.argv[1], json.loads(sys.argv[2]))
    process = sandbox.process.start(argv=sys.argv[3:], stdin="open")
    # The moment before SIGKILL is needed to pass on the end of the input.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=feed, args=(process,), daemon=True).start()
    threading.Thread(target=keep_awake, args=(sandbox,), daemon=True).start()
    streams = {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer}
    for event in process.stream_logs(encoding="base64"):
        if event.type == "warning":
            sys.exit(f"Daytona dropped a part of the output: {event.message}")
        if event.type == "log" and (stream := streams.get(event.frame.channel)):
            stream.write(base64.b64decode(event.frame.data))
            stream.flush()
    code = process.wait().exit_code
    return 255 if code is None else code


sys.exit(main())
