"""Runs Home Assistant's core with its APIs and a few helpers, on a free loopback port.

usage: home_assistant_server.py EMPTY_FOLDER

Prints one line, the address and an administrator's long-lived token, and serves until SIGTERM.
The `hass` command would also load the front end and discovery, which scans the network.
"""

import asyncio
import socket
import sys
from datetime import timedelta
from typing import Any

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.components import notify
from homeassistant.helpers import area_registry, entity_registry, service
from homeassistant.setup import async_setup_component


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


async def serve(folder: str) -> None:
    port = free_port()
    config: dict[str, Any] = {
        "homeassistant": {},
        "http": {"server_host": "127.0.0.1", "server_port": port},
        "api": {},
        "websocket_api": {},
        "persistent_notification": {},
        "notify": [],
        "input_boolean": {"lamp": {"name": "Kitchen lamp"}, "fan": {"name": "Fan"}},
        "input_number": {"heat": {"name": "Heat", "min": 5, "max": 30, "initial": 17}},
        "schedule": {"bins": {"name": "Bins", "monday": [{"from": "07:00:00", "to": "08:00:00"}]}},
        "shell_command": {"hello": "true"},
    }
    # To describe notify's services it would import every kind of entity, and their packages.
    service._base_components = lambda: {"notify": notify}
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    for domain in config:
        if not await async_setup_component(hass, domain, config):
            sys.exit(f"Home Assistant could not set up {domain}")

    attic = area_registry.async_get(hass).async_create("Attic")
    entity_registry.async_get(hass).async_update_entity("input_boolean.fan", area_id=attic.id)
    user = await hass.auth.async_create_user("Owner", group_ids=["system-admin"])
    grant = await hass.auth.async_create_refresh_token(
        user, client_name="tests", token_type="long_lived_access_token", access_token_expiration=timedelta(days=1)
    )
    token = hass.auth.async_create_access_token(grant)
    hass.bus.async_listen_once("homeassistant_started", lambda _: print(f"http://127.0.0.1:{port} {token}", flush=True))
    await hass.async_run()


asyncio.run(serve(sys.argv[1]))
