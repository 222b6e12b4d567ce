"""A WebSocket server whose path picks the shape of its answers. It accepts compression."""

import argparse
import asyncio
import contextlib
import json
from collections.abc import Callable
from typing import Any

from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed

BATCH_S = 0.1
ROSTER_DELAY_S = 0.3
ROSTER: dict[ServerConnection, dict[str, int]] = {}
BATCHES: dict[ServerConnection, list[Any]] = {}
PACK: dict[str, Callable[[list[Any]], str]] = {
    "/array": json.dumps,
    "/lines": lambda answers: "\n".join(map(json.dumps, answers)),
}


def path_of(socket: ServerConnection) -> str:
    assert socket.request
    return socket.request.path


async def answer(socket: ServerConnection, text: str) -> None:
    match path_of(socket):
        case "/array" | "/lines":
            BATCHES.setdefault(socket, []).append(json.loads(text))
        case "/roster":
            request = json.loads(text)
            player = ROSTER.setdefault(socket, {"id": request["bot"], "last": 0})
            loop = asyncio.get_running_loop()
            loop.call_later(ROSTER_DELAY_S, player.__setitem__, "last", request["n"])
        case "/ahead":
            await socket.send(json.dumps({"n": json.loads(text)["n"] + 1}))
        case "/nested":
            await socket.send(json.dumps({"data": text}))
        case "/fragments":
            await socket.send([text[:5], text[5:]])
        case _:
            await socket.send(text)


async def play(socket: ServerConnection) -> None:
    with contextlib.suppress(ConnectionClosed):
        async for text in socket:
            await answer(socket, str(text))
    ROSTER.pop(socket, None)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9000)
    parser.add_argument("--no-compression", action="store_true")
    options = parser.parse_args()
    compression = None if options.no_compression else "deflate"
    async with serve(play, "127.0.0.1", options.port, compression=compression) as server:
        print(f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}", flush=True)
        while True:
            await asyncio.sleep(BATCH_S)
            # The newest player is first, so a bot's number is not its place.
            broadcast(ROSTER, json.dumps({"players": list(ROSTER.values())[::-1]}))
            while BATCHES:
                socket, answers = BATCHES.popitem()
                broadcast([socket], PACK[path_of(socket)](answers))


asyncio.run(main())
