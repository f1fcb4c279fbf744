"""FOLDER KIND ARGUMENT...: strict fakes of the back ends' clients, and the engine behind them.

The engine is the test's child and runs the programs, so killing a client kills none of them. It only
closes their streams, as the real ones do. Each fake knows a part of the real options, and refuses the rest.
"""

import argparse
import base64
import json
import os
import queue
import re
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace

FOLDER, KIND, ARGUMENTS = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
# What goes wrong with a hosted sandbox.
TROUBLE = (FOLDER / "trouble").read_text() if (FOLDER / "trouble").exists() else None


def background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def engine():
    def run(caller):
        argv, streams, _, _ = socket.recv_fds(caller, 1 << 16, 3)
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(FOLDER / "home"), "TMPDIR": str(FOLDER / "tmp")}
        child = subprocess.Popen(
            json.loads(argv), stdin=streams[0], stdout=streams[1], stderr=streams[2], env=environment, cwd="/"
        )
        for stream in streams:
            os.close(stream)
        # A test may have killed the client.
        with suppress(BrokenPipeError):
            caller.send(bytes([child.wait() % 256]))

    with socket.create_server(str(FOLDER / "engine"), family=socket.AF_UNIX) as server:
        print("listening", flush=True)
        while True:
            background(run, server.accept()[0])


class Process:
    def __init__(self, argv):
        self.engine = socket.socket(socket.AF_UNIX)
        self.engine.connect(str(FOLDER / "engine"))
        (stdin, ours), (out, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        socket.send_fds(self.engine, [json.dumps(argv).encode()], [stdin, stdout, stderr])
        for theirs in (stdin, stdout, stderr):
            os.close(theirs)
        self.input = open(ours, "wb")
        self.stdout, self.stderr = chunks(out), chunks(errors)

    def send(self, data):
        self.input.write(data)
        self.input.flush()

    def code(self):
        return self.engine.recv(1, socket.MSG_PEEK)[0]


class HostedProcess(Process):
    """Each write is a request, which fails with `lost` if the network does, and with `ended` once the program has."""

    def __init__(self, argv, lost, ended):
        super().__init__(argv)
        self.lost, self.ended, self.closers = lost, ended, queue.Queue()
        if TROUBLE == "late output":
            self.stdout = self.outlasting_the_input(self.stdout)

    def outlasting_the_input(self, output):
        yield next(output)
        self.closers.get().join()
        yield from output

    def poll(self):
        return self.code() if select.select([self.engine], [], [], 0)[0] else None

    def write(self, data):
        if TROUBLE == "lost input" and b"Undeliverable" in data:
            raise self.lost("no route")
        if self.poll() is not None:
            raise self.ended("the process has ended")
        self.send(data)

    def close(self):
        self.input.close()
        if TROUBLE == "late output":
            self.code()
            self.closers.put(threading.current_thread())
        if self.poll() is not None:
            raise self.ended("the process has ended")


def chunks(descriptor):
    return iter(lambda: os.read(descriptor, 1 << 16), b"")


def attach(argv):
    def feed():
        for chunk in chunks(0):
            process.send(chunk)
        process.input.close()

    def copy(source, stream):
        for chunk in source:
            stream.buffer.write(chunk)
            stream.buffer.flush()

    process = Process(argv)
    background(feed)
    errors = background(copy, process.stderr, sys.stderr)
    copy(process.stdout, sys.stdout)
    errors.join()
    os._exit(process.code())


def parse(arguments, switches, valued):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in switches.split():
        parser.add_argument(name, action="store_true")
    for name in valued.split():
        parser.add_argument(name, action="append", default=[])
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    return parser.parse_args(arguments)


def make(name, facts):
    (FOLDER / name).touch(exist_ok=False)
    with open(FOLDER / "made", "a") as log:
        print(json.dumps(facts), file=log)


def ssh():
    given = parse(ARGUMENTS, "-T -a -x", "-o -l -p -i")
    assert {"BatchMode=yes", "StrictHostKeyChecking=yes"} <= set(given.o)
    dashes, _host, command = given.rest
    assert dashes == "--"
    attach(["sh", "-c", "echo Welcome, says the login script; " + command])


def docker():
    verb, *arguments = ARGUMENTS
    if verb == "run":
        valued = "--name --label --pids-limit --security-opt --cap-drop --cap-add --env --network --user"
        given = parse(arguments, "--detach --init --rm", valued + " --cpus --memory --tmpfs --volume --entrypoint")
        assert given.detach and re.fullmatch(r"[a-zA-Z0-9][\w.-]+", given.name[0])
        return make(given.name[0], arguments)
    given = parse(arguments, {"exec": "--interactive", "start": ""}[verb], "")
    name, *argv = given.rest
    if not (FOLDER / name).exists():
        sys.exit(f"Error response from daemon: No such container: {name}")
    if verb == "exec":
        assert given.interactive
        attach(argv)


def singularity():
    verb, *arguments = ARGUMENTS
    if verb == "pull":
        file, address = arguments
        assert "://" in address
        return make(file, arguments)
    assert verb == "exec"
    given = parse(arguments, "--containall --no-eval --writable-tmpfs", "--home --cpus --memory")
    image, *argv = given.rest
    if not Path(image).exists() or not Path(given.home[0].split(":")[0]).is_dir():
        sys.exit(f"FATAL: could not open image {image}")
    attach(argv)


def run_with(**modules):
    for name, members in modules.items():
        sys.modules[name] = module = ModuleType(name)
        vars(module).update(members)
    assert ARGUMENTS[0] == "-c"
    sleep = time.sleep
    time.sleep = lambda seconds: sleep(seconds / 100)
    sys.argv = ["-c", *ARGUMENTS[2:]]
    exec(ARGUMENTS[1], {"__name__": "__main__"})


def modal():
    class NotFoundError(Exception):
        pass

    class Sandbox:
        @staticmethod
        def from_name(app_name, name):
            if not (FOLDER / name).exists():
                raise NotFoundError
            return Sandbox()

        @staticmethod
        def create(*argv, app, name, image, timeout, idle_timeout, cpu, memory, volumes):
            assert re.fullmatch(r"[\w.-]{1,63}", name) and idle_timeout <= timeout <= 86_400
            make(name, [image, cpu, memory, list(volumes)])
            return Sandbox()

        def exec(self, *argv, text):
            assert not text
            process = HostedProcess(argv, ConnectionError, ValueError)
            process.wait = process.code
            process.stdin = SimpleNamespace(write=process.write, drain=lambda: None, write_eof=process.close)
            return process

    assert os.environ["MODAL_TOKEN_SECRET"]
    members = {
        "Sandbox": Sandbox,
        "App": SimpleNamespace(lookup=lambda name, *, create_if_missing: name),
        "Volume": SimpleNamespace(from_name=lambda name, *, create_if_missing: name),
        "Image": SimpleNamespace(from_registry=lambda tag: tag),
        "exception": SimpleNamespace(NotFoundError=NotFoundError, AlreadyExistsError=FileExistsError),
    }
    run_with(modal=members)


def daytona():
    v2 = SimpleNamespace(DaytonaError=type("DaytonaError", (Exception,), {}))
    for parent, names in [
        ("DaytonaError", "ConflictError ConnectionError ClientTimeoutError RequestTimeoutError ProcessNotFoundError"),
        ("ConflictError", "ProcessTerminalError StdinClosedError SandboxTerminalStateError"),
    ]:
        vars(v2).update({name: type(name, (getattr(v2, parent),), {}) for name in names.split()})

    class ProcessHandle:
        def __init__(self, *, argv, stdin):
            assert stdin == "open"
            self.process = HostedProcess(argv, v2.ConnectionError, v2.ProcessTerminalError)
            self.write_stdin, self.close_stdin = self.process.write, self.process.close
            self.log, self.frames = [], self.collect()

        def collect(self):
            def read(channel):
                for chunk in getattr(self.process, channel):
                    frames.put(SimpleNamespace(channel=channel, data=base64.b64encode(chunk).decode()))
                frames.put(None)

            frames = queue.Queue()
            for _ in [background(read, channel) for channel in ("stdout", "stderr")]:
                yield from iter(frames.get, None)

        def stream_logs(self, *, cursor=None, encoding):
            assert encoding == "base64"
            if TROUBLE == "no stream" and len(self.log) > 1:
                raise v2.ConnectionError("no route")
            yield from self.log[int(cursor or 0) :]
            for frame in self.frames:
                self.log.append(SimpleNamespace(type="log", frame=frame, cursor=str(len(self.log) + 1)))
                yield self.log[-1]
                if TROUBLE in ("cut stream", "no stream"):
                    raise v2.ConnectionError("the stream ended")
            yield SimpleNamespace(type="eof", cursor=str(len(self.log)))

        def wait(self):
            return SimpleNamespace(exit_code=self.process.code())

    class Sandbox:
        """`state` is what was last read of `true_state`. To start or stop takes 100 s."""

        id = "sb-1"

        def __init__(self, state):
            self.state, self.true_state, self.resets = "unknown", state, 0

        def refresh_data(self):
            self.state = self.true_state

        def reset_idle_timer(self):
            self.resets += 1
            if self.resets == 1:
                raise v2.ConnectionError("no route")
            (FOLDER / "home/kept-awake").touch()

        def start(self, *, timeout=60):
            if TROUBLE == "another starts it":
                self.true_state = "starting"
            if TROUBLE == "no room" or self.true_state != "stopped":
                raise v2.ConflictError("it cannot be started now")
            self.true_state = "starting"
            self.wait(timeout=timeout)

        def wait(self, *, until=("started",), timeout=60):
            if self.true_state == "error":
                raise v2.SandboxTerminalStateError("error")
            self.true_state = {"starting": "started", "stopping": "stopped"}.get(self.true_state, self.true_state)
            if timeout < 100 or self.true_state not in until:
                raise v2.RequestTimeoutError("timed out")
            self.refresh_data()
            return self

        @property
        def process(self):
            assert self.state == "started"
            return SimpleNamespace(start=ProcessHandle)

    def create_from_build(builder, /, *, name, persistent, resources, lifecycle_policy):
        assert persistent or {lifecycle_policy["on_timeout"], lifecycle_policy["on_idle_timeout"]} == {"delete"}
        make(name, [builder, resources])
        return Sandbox("started")

    def find_by_name(name, /):
        state = TROUBLE if TROUBLE in ("stopping", "error") else "stopped"
        return (Sandbox(state),) if (FOLDER / name).exists() else ()

    assert os.environ["DAYTONA_API_KEY"]
    client = SimpleNamespace(v2=SimpleNamespace(create_from_build=create_from_build, find_by_name=find_by_name))
    members = {
        "Sandbox": Sandbox,
        "ProcessHandle": ProcessHandle,
        "ImageBuilder": SimpleNamespace(from_registry=lambda reference: reference),
        "Resources": lambda *, cpu, memory_mib, disk_mib: [cpu, memory_mib, disk_mib],
    }
    vars(v2).update(members)
    run_with(daytona={"Daytona": lambda: client, "v2": v2})


if (FOLDER / "down").exists():
    sys.exit("Connection refused")
{fake.__name__: fake for fake in (engine, ssh, docker, singularity, modal, daytona)}[KIND]()
