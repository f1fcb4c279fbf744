"""What a script imports to call tools. It turns their text into the dictionaries of Hermes.

This runs inside the script's process, so nothing here is a boundary: the gateway checks each call.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import linecache
import os
import re
import shlex
import sys
import threading
import time
import traceback
import types
from typing import Any, Callable, Dict, TypeVar

__all__ = [
    "call",
    "json_parse",
    "patch",
    "read_file",
    "retry",
    "search_files",
    "shell_quote",
    "terminal",
    "web_extract",
    "web_search",
    "write_file",
]

Result = Dict[str, Any]
T = TypeVar("T")

_ENDING = re.compile(r"\[(?:exit code (-?\d+)|killed by signal (\d+)|(stopped|killed|its keeper|the connection).*)\]")


class _Channel:
    """One request at a time, among all threads and forked children."""

    def __init__(self) -> None:
        self.answers, self.requests = open(3, "rb"), open(4, "wb")
        os.set_inheritable(3, False)
        os.set_inheritable(4, False)
        self.renew_lock()
        os.register_at_fork(after_in_child=self.renew_lock)

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    def lock_among_processes(self, how: int) -> None:
        # Only Linux can lock a pipe.
        with contextlib.suppress(OSError):
            fcntl.lockf(self.requests, how)

    def ask(self, request: Result) -> Result:
        tag, body = os.urandom(8).hex().encode(), json.dumps(request, default=str).encode()
        with self.lock:
            self.lock_among_processes(fcntl.LOCK_EX)
            try:
                self.requests.write(b"%s %s\n" % (tag, body))
                self.requests.flush()
                for line in self.answers:
                    # Any other answers a call that an exception cut short.
                    if line.startswith(tag):
                        return dict(json.loads(line[len(tag) :]))
            finally:
                self.lock_among_processes(fcntl.LOCK_UN)
        raise ConnectionError("the agent has stopped answering this script")


_channel = _Channel()


def call(tool: str, /, **arguments: Any) -> Result:
    """Any tool of the session. Returns {"output": text} or {"error": reason}."""
    return _channel.ask({"call": {"name": tool, "arguments": arguments}})


def __getattr__(name: str) -> Callable[..., Result]:
    if name.startswith("_"):
        raise AttributeError(name)
    return lambda **arguments: call(name, **arguments)


def terminal(command: str, timeout: int | None = None, workdir: str | None = None, **more: Any) -> Result:
    result = call("terminal", command=command, timeout=timeout, workdir=workdir, **more)
    if "error" in result:
        return {"output": "", "exit_code": -1, **result}
    lines = result["output"].split("\n")
    for index in reversed(range(len(lines))):
        if ending := _ENDING.fullmatch(lines[index]):
            code, signal, cause = ending.groups()
            return {
                "output": "\n".join(lines[:index]),
                "exit_code": int(code) if code else 128 + int(signal) if signal else 124 if cause == "stopped" else -1,
                "error": None if code else lines[index][1:-1],
                "hint": "\n".join(lines[index + 1 :]),
            }
    return {**result, "exit_code": 0 if more.get("background") else None, "error": None}


def read_file(path: str, offset: int = 1, limit: int = 500, **more: Any) -> Result:
    result = call("read_file", path=path, offset=offset, limit=limit, **more)
    if "error" in result:
        return {"content": "", "total_lines": 0, **result}
    rows = result["output"].split("\n")
    hint = rows.pop()[1:-1] if rows[-1].startswith("[") else ""
    truncated = bool(rows and hint)
    total = None if truncated else int(rows[-1].partition("|")[0]) if rows else 0
    if stated := re.search(r"has (\d+) lines|ends at line (\d+)", hint):
        total = int(stated[1] or stated[2])
    return {"content": "\n".join(rows), "total_lines": total, "truncated": truncated, "hint": hint}


def write_file(path: str, content: str, cross_profile: bool = False) -> Result:
    result = call("write_file", path=path, content=content)
    size = re.findall(r"^Wrote (\d+) bytes| with (\d+) bytes\.$", result.get("output", ""))
    return {"success": "error" not in result, "bytes_written": int("".join(size[0])) if size else 0, **result}


def patch(
    path: str | None = None,
    old_string: str | None = None,
    new_string: str | None = None,
    replace_all: bool = False,
    mode: str = "replace",
    patch: str | None = None,
    cross_profile: bool = False,
) -> Result:
    result = call(
        "patch", path=path, old_string=old_string, new_string=new_string, replace_all=replace_all, mode=mode, patch=patch
    )
    return {"success": "error" not in result, "diff": result.get("output", ""), **result}


def search_files(
    pattern: str,
    target: str = "content",
    path: str = ".",
    file_glob: str | None = None,
    limit: int = 50,
    offset: int = 0,
    output_mode: str = "content",
    context: int = 0,
) -> Result:
    result = call(
        "search_files",
        pattern=pattern,
        target=target,
        path=path,
        file_glob=file_glob,
        limit=limit,
        offset=offset,
        output_mode=output_mode,
        context=context,
    )
    found: Result = {"matches": [], "files": [], "counts": {}, "total_count": 0, "truncated": False}
    if "error" in result:
        return {**found, **result}
    rows, notes = result["output"].split("\n"), []
    while rows and re.fullmatch(r"\[(Cut;|Incomplete:|No matches|There are only|Skipped|Searched as) ?.*\]", rows[-1]):
        notes.append(rows.pop()[1:-1])
    found.update(total_count=len(rows), hint=" ".join(notes))
    found["truncated"] = any(note.startswith(("Cut;", "Incomplete:")) for note in notes)
    if target in ("files", "find") or output_mode in ("files_only", "files_with_matches"):
        found["files"] = rows
    elif output_mode == "count":
        found["counts"] = {name: int(count) for name, _, count in (row.rpartition(":") for row in rows)}
        found["total_count"] = sum(found["counts"].values())
    else:
        found["matches"] = _matches(rows, with_context=bool(context))
        found["total_count"] = len(found["matches"])
    return found


def _matches(rows: list[str], with_context: bool) -> list[Result]:
    """A match reads `path:line:text`, and a line beside one `path-line-text`."""
    hits = [re.fullmatch(r"(.*?):(\d+):(.*)", row) for row in rows]
    if with_context:
        paths = "|".join(sorted({re.escape(hit[1]) for hit in hits if hit}, key=len))
        hits = [re.fullmatch(rf"({paths})-(\d+)-(.*)", row) or hit for row, hit in zip(rows, hits)]
    return [{"path": hit[1], "line": int(hit[2]), "content": hit[3]} for hit in hits if hit]


def web_search(query: str, limit: int = 5) -> Result:
    result = call("web_search", query=query, limit=limit)
    entries = re.findall(r"(?:^|\n\n)(\d+)\. (.*)\n(.+)(?:\n(.+))?", result.get("output", ""))
    web = [{"position": int(n), "title": title, "url": url, "description": text} for n, title, url, text in entries]
    return {"success": "error" not in result, "data": {"web": web}, **result}


def web_extract(urls: list[str] | str, char_limit: int | None = None, **more: Any) -> Result:
    """One call for each page, so that no page can pass for the next."""
    pages = []
    for url in [urls] if isinstance(urls, str) else urls:
        result = call("web_extract", urls=[url], char_limit=char_limit, **more)
        content = result.get("output", "").partition("\n\n")[2]
        heading = re.match(r"#+ (.*)", content)
        title = heading[1] if heading else ""
        pages.append({"url": url, "title": title, "content": content, "error": result.get("error")})
    return {"results": pages}


def json_parse(text: str) -> Any:
    """Accepts raw control characters in strings."""
    return json.loads(text, strict=False)


def shell_quote(s: str) -> str:
    return shlex.quote(s)


def retry(fn: Callable[[], T], max_attempts: int = 3, delay: float = 2) -> T:
    """Calls `fn` until it raises nothing. The pause doubles each time."""
    for failures in range(max_attempts - 1):
        with contextlib.suppress(Exception):
            return fn()
        time.sleep(delay * 2**failures)
    return fn()


def _judge_commands(event: str, arguments: tuple[Any, ...]) -> None:
    """Keeps `subprocess` from being an accidental way round approvals."""
    if event == "os.system":
        text, folder = os.fsdecode(arguments[0]), None
    elif event == "subprocess.Popen":
        words, folder = [os.fsdecode(word) for word in arguments[1]], arguments[2]
        text = words[2] if words[:2] == ["/bin/sh", "-c"] and len(words) == 3 else shlex.join(words)
    else:
        return
    command = {"text": text, "folder": os.path.realpath(os.fsdecode(folder or "."))}
    readable = {name: value.encode(errors="replace").decode() for name, value in command.items()}
    if refusal := _channel.ask({"command": readable}).get("error"):
        raise PermissionError(refusal)


def _run(code: str) -> None:
    name = "<script>"
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(script).update(json_parse=json_parse, shell_quote=shell_quote, retry=retry)
    os.environ.pop("PYTHONSAFEPATH", None)
    sys.addaudithook(_judge_commands)
    try:
        exec(compile(code, name, "exec", dont_inherit=True), vars(script))
    except Exception as error:
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        sys.exit(1)
