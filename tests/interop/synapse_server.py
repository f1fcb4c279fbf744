"""Runs Synapse on a free loopback port: no federation, key servers, link previews or statistics.

usage: synapse_server.py EMPTY_FOLDER

Prints its address once it answers, and serves until SIGTERM. Anyone on this machine can register.
"""

import json
import secrets
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from signedjson.key import generate_signing_key, write_signing_keys


def configure(folder: Path, port: int) -> Path:
    with (folder / "signing.key").open("w") as file:
        write_signing_keys(file, [generate_signing_key("a")])
    ample = {"per_second": 1000, "burst_count": 1000}
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
    config: dict[str, Any] = {
        "server_name": "petasos.test",
        "listeners": [listener],
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(folder / "media"),
        "signing_key_path": str(folder / "signing.key"),
        "macaroon_secret_key": secrets.token_hex(),
        "report_stats": False,
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "rc_message": ample,
        "rc_registration": ample,
        "rc_room_creation": ample,
        "rc_login": {"address": ample, "account": ample},
        "rc_joins": {"local": ample},
        "rc_invites": {"per_room": ample, "per_user": ample, "per_issuer": ample},
    }
    (folder / "homeserver.yaml").write_text(json.dumps(config))
    return folder / "homeserver.yaml"


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serve(folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = int(listener.getsockname()[1])
    command = [sys.executable, "-m", "synapse.app.homeserver", "-c", str(configure(folder, port))]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        while not answers(port):
            if server.poll() is not None:
                sys.exit((folder / "log").read_text()[-3000:])
            time.sleep(0.2)
        print(f"http://127.0.0.1:{port}", flush=True)


serve(Path(sys.argv[1]))
