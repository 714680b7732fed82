"""Chromium by its own protocol. Playwright copies each frame of a WebSocket, which adds much to a large page's cost."""

import asyncio
import json
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

import aiohttp
import psutil

from tests.support.processes import eventually

_FLAGS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--window-size=1280,900", "--remote-debugging-port=0"),
    *("--no-first-run", "--no-proxy-server", "--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SETTLE_SECONDS = 10  # A new profile keeps the browser busy for a while.


class Tab:
    def __init__(self, socket, pid):
        self._socket, self._pid, self._ids = socket, pid, count(1)

    async def send(self, method, **parameters):
        """Returns the id of its answer, and doesn't wait for that."""
        await self._socket.send_json({"id": (own := next(self._ids)), "method": method, "params": parameters})
        return own

    async def call(self, method, **parameters):
        own = await self.send(method, **parameters)
        while (answer := await self._socket.receive_json(timeout=120)).get("id") != own:
            pass
        return answer["result"]

    async def run(self, function, *arguments):
        expression = f"({function})(...{json.dumps(arguments)})"
        answer = await self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    async def press(self, key):
        """A character, or "Backspace". Like a typist, it doesn't wait for the page."""
        fields = {"text": key} if len(key) == 1 else {"windowsVirtualKeyCode": 8}
        await self.send("Input.dispatchKeyEvent", type="keyDown", key=key, **fields)
        await self.send("Input.dispatchKeyEvent", type="keyUp", key=key)

    def pids(self):
        return [self._pid, *(each.pid for each in psutil.Process(self._pid).children(recursive=True))]


@asynccontextmanager
async def chromium_tab():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "there is no Chromium on PATH; `make bench` installs it"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = program, *_FLAGS, f"--user-data-dir={profile}", "about:blank"
        browser = await asyncio.create_subprocess_exec(*command, stderr=subprocess.DEVNULL)
        try:
            eventually((note := Path(profile, "DevToolsActivePort")).exists)
            await asyncio.sleep(_SETTLE_SECONDS)
            async with aiohttp.ClientSession() as session:
                listing = await session.get(f"http://127.0.0.1:{note.read_text().split()[0]}/json")
                tab = next(each for each in await listing.json() if each["type"] == "page")
                async with session.ws_connect(tab["webSocketDebuggerUrl"]) as socket:
                    yield Tab(socket, browser.pid)
        finally:
            browser.terminate()
            await browser.wait()
