"""Drives `petasos acp` with the official SDK. Arguments: the binary, and a folder."""

import asyncio
import logging
import os
import sys
from typing import Any

import acp
from acp import schema


class Editor(logging.Handler):
    """Also collects the SDK's log, which is where a notification that breaks the schema ends up."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.complaints: list[str] = []
        self.updates: list[Any] = []
        self.options: list[str] = []
        self.sleeping = asyncio.Event()

    def emit(self, record: logging.LogRecord) -> None:
        self.complaints.append(self.format(record))

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        self.updates.append(update)
        if isinstance(update, schema.ToolCallStart) and "sleep" in update.title:
            self.sleeping.set()

    async def request_permission(self, options: list[schema.PermissionOption], **_: Any) -> Any:
        self.options = [option.kind for option in options]
        chosen = schema.AllowedOutcome(outcome="selected", option_id=options[0].option_id)
        return schema.RequestPermissionResponse(outcome=chosen)

    def of(self, kind: type) -> list[Any]:
        return [update for update in self.updates if isinstance(update, kind)]

    def check_work(self) -> None:
        write, patch, command = self.of(schema.ToolCallStart)[:3]
        assert (write.kind, patch.kind, command.kind) == ("edit", "edit", "execute")
        assert (patch.content[0].old_text, patch.content[0].new_text) == ("one\n", "two\n")
        assert os.path.isfile(write.locations[0].path)
        done = [update for update in self.of(schema.ToolCallProgress) if update.status == "completed"]
        assert "two" in done[2].content[0].content.text
        assert "All is done." in "".join(chunk.content.text for chunk in self.of(schema.AgentMessageChunk))


def words(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


async def main(binary: str, folder: str) -> None:
    editor = Editor()
    logging.getLogger().addHandler(editor)
    async with acp.spawn_agent_process(editor, binary, "acp", env=os.environ) as (agent, _):
        hello = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        assert hello.agent_capabilities.load_session and hello.agent_capabilities.prompt_capabilities.image
        session = (await agent.new_session(cwd=folder, mcp_servers=[])).session_id
        blocks = [
            words("Do the work"),
            schema.ImageContentBlock(data="iVBORw0KGgoAAAANSUhEUg==", mime_type="image/png"),
            schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri="file:///plan.md", text="Plan")),
        ]
        assert (await agent.prompt(session_id=session, prompt=blocks)).stop_reason == "end_turn"
        waiting = asyncio.create_task(agent.prompt(session_id=session, prompt=[words("Wait")]))
        await editor.sleeping.wait()
        await agent.cancel(session_id=session)
        assert (await waiting).stop_reason == "cancelled"
    editor.check_work()
    assert editor.options == ["allow_once", "reject_once", "allow_always", "allow_always"], editor.options
    assert "status" in [it.name for it in editor.of(schema.AvailableCommandsUpdate)[0].available_commands]

    editor.updates.clear()
    async with acp.spawn_agent_process(editor, binary, "acp", env=os.environ) as (agent, _):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        await agent.load_session(cwd=folder, session_id=session, mcp_servers=[])
        assert (await agent.prompt(session_id=session, prompt=[words("/status")])).stop_reason == "end_turn"
    editor.check_work()
    assert editor.of(schema.UserMessageChunk)[0].content.text.startswith("Do the work")
    assert not editor.complaints, editor.complaints


asyncio.run(main(*sys.argv[1:]))
