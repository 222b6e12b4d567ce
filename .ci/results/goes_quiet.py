"""Runs goes-quiet.toml against a server that answers each bot ten times, and then sends only news.

Usage: goes_quiet.py LAGSWARM RUN_DIR
"""

import asyncio
import sys
from pathlib import Path

from websockets.asyncio.server import ServerConnection, serve

ANSWERS = 10


async def answer(connection: ServerConnection) -> None:
    answers = 0
    async for message in connection:
        answers += 1
        await connection.send(message if answers <= ANSWERS else '{"news":1}')


async def main(lagswarm: str, out: str) -> None:
    scenario = Path(__file__).with_name("goes-quiet.toml")
    async with serve(answer, "127.0.0.1", 0) as server:
        port = next(iter(server.sockets)).getsockname()[1]
        flags = [f"--target=ws://127.0.0.1:{port}", f"--out={out}", "--quiet"]
        swarm = await asyncio.create_subprocess_exec(lagswarm, "run", scenario, *flags)
        code = await swarm.wait()
    assert code == 1, f"a server that went quiet gave exit {code}"


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
