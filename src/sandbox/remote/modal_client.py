"""NAME SHAPE PROGRAM...: runs a program in the Modal sandbox of that name, with this process's streams."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO

import modal  # type: ignore[import-not-found]

APP = "petasos"
LONGEST_LIFE = 86_400


def find_or_make(name: str, shape: dict[str, Any]) -> modal.Sandbox:
    app = modal.App.lookup(APP, create_if_missing=True)
    try:
        return modal.Sandbox.from_name(APP, name)
    except modal.exception.NotFoundError:
        pass
    volumes = {}
    if shape["persistent"]:
        volumes["/workspace"] = modal.Volume.from_name(shape["volume"], create_if_missing=True)
    try:
        return modal.Sandbox.create(
            "sleep",
            "infinity",
            app=app,
            name=name,
            image=modal.Image.from_registry(shape["image"]),
            timeout=LONGEST_LIFE,
            idle_timeout=shape["idle_seconds"],
            cpu=shape["cpus"],
            memory=shape["memory_mb"],
            volumes=volumes,
        )
    except modal.exception.AlreadyExistsError:
        return modal.Sandbox.from_name(APP, name)


def feed(process: Any) -> None:
    try:
        while chunk := os.read(0, 1 << 20):
            process.stdin.write(chunk)
            process.stdin.drain()
        process.stdin.write_eof()
        process.stdin.drain()
    except Exception as error:
        # The SDK has retried already. A program that is ending takes no input, but its output is still wanted.
        time.sleep(1)
        with suppress(Exception):
            if process.poll() is not None:
                return
        os.write(2, f"Modal did not take the input: {error}\n".encode())
        os._exit(255)


def copy(chunks: Iterable[bytes], stream: BinaryIO) -> None:
    for chunk in chunks:
        stream.write(chunk)
        stream.flush()


def main() -> int:
    process = find_or_make(sys.argv[1], json.loads(sys.argv[2])).exec(*sys.argv[3:], text=False)
    # The moment before SIGKILL is needed to pass on the end of the input.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=feed, args=(process,), daemon=True).start()
    errors = threading.Thread(target=copy, args=(process.stderr, sys.stderr.buffer), daemon=True)
    errors.start()
    copy(process.stdout, sys.stdout.buffer)
    errors.join()
    return int(process.wait())


sys.exit(main())
