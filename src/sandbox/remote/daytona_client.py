"""NAME SHAPE PROGRAM...: runs a program in the Daytona sandbox of that name, with this process's streams."""

import base64
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from daytona import Daytona, v2  # type: ignore[import-not-found]

LONGEST_LIFE = 86_400
LONGEST_WAIT = 600
ASLEEP = ("stopped", "paused")
MOST_RESUMES = 5
# A stream that lasted so many seconds had worked, even if it brought nothing.
SOUND_STREAM = 20


def find_or_make(name: str, shape: dict[str, Any]) -> v2.Sandbox:
    client = Daytona().v2
    ending = "stop" if shape["persistent"] else "delete"
    # A search may lag. Then the create, which is idempotent by name, finds it.
    return next(iter(client.find_by_name(name)), None) or client.create_from_build(
        v2.ImageBuilder.from_registry(shape["image"]),
        name=name,
        persistent=shape["persistent"],
        resources=v2.Resources(cpu=shape["cpus"], memory_mib=shape["memory_mb"], disk_mib=shape["disk_mb"]),
        lifecycle_policy={
            "timeout_seconds": LONGEST_LIFE,
            "on_timeout": ending,
            "idle_expiry_seconds": shape["idle_seconds"],
            "on_idle_timeout": ending,
        },
    )


def wake(sandbox: v2.Sandbox) -> None:
    """Other calls may be waking it at the same time."""
    sandbox.refresh_data()
    if sandbox.state in ("stopping", "pausing"):
        sandbox.wait(until=(*ASLEEP, "starting", "started"), timeout=LONGEST_WAIT)
    if sandbox.state in ASLEEP:
        try:
            sandbox.start(timeout=LONGEST_WAIT)
        except v2.ConflictError:
            sandbox.refresh_data()
            if sandbox.state in ASLEEP:
                raise
    if sandbox.state == "error":
        sys.exit(f"the sandbox {sandbox.id} has failed for good: delete it at Daytona, and the next call makes another")
    if sandbox.state != "started":
        sandbox.wait(timeout=LONGEST_WAIT)


def feed(process: v2.ProcessHandle) -> None:
    try:
        while chunk := os.read(0, 1 << 16):
            process.write_stdin(chunk)
        process.close_stdin()
    except (v2.ProcessTerminalError, v2.StdinClosedError, v2.ProcessNotFoundError):
        # The program is done with its input, and its output may still be on its way.
        pass
    except Exception as error:
        # The write may have arrived, so it cannot be repeated.
        os.write(2, f"Daytona did not take the input: {error}\n".encode())
        os._exit(255)


def keep_awake(sandbox: v2.Sandbox) -> None:
    while True:
        time.sleep(30)
        with suppress(v2.DaytonaError):
            sandbox.reset_idle_timer()


def follow(process: v2.ProcessHandle) -> Iterator[Any]:
    """Each event of the log once, also if the stream is cut."""
    cursor, resumes = None, 0
    while True:
        began = time.monotonic()
        try:
            for event in process.stream_logs(cursor=cursor, encoding="base64"):
                cursor, resumes = event.cursor, 0
                yield event
            return
        except (v2.ConnectionError, v2.ClientTimeoutError) as error:
            if time.monotonic() - began > SOUND_STREAM:
                resumes = 0
            if resumes == MOST_RESUMES:
                sys.exit(f"Daytona's output broke off: {error}")
            time.sleep(resumes)
            resumes += 1


def main() -> int:
    sandbox = find_or_make(sys.argv[1], json.loads(sys.argv[2]))
    wake(sandbox)
    process = sandbox.process.start(argv=sys.argv[3:], stdin="open")
    # The moment before SIGKILL is needed to pass on the end of the input.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=feed, args=(process,), daemon=True).start()
    threading.Thread(target=keep_awake, args=(sandbox,), daemon=True).start()
    streams = {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer}
    for event in follow(process):
        if event.type == "warning":
            sys.exit(f"Daytona dropped a part of the output: {event.message}")
        if event.type == "log" and (stream := streams.get(event.frame.channel)):
            stream.write(base64.b64decode(event.frame.data))
            stream.flush()
    code = process.wait().exit_code
    return 255 if code is None else code


sys.exit(main())
