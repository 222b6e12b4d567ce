"""A small JSON game server: /login over HTTP, /play and /telemetry over WebSocket."""

import argparse
import asyncio
import csv
import itertools
import json
import secrets
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from game import Room
from telemetry import Telemetry
from websockets import ConnectionClosed, Request, Response, Subprotocol
from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.frames import CloseCode

ROOM_SIZE = 10
TICK_S = 0.2
SUBPROTOCOL = Subprotocol("arena.v1")


def send(sockets: Iterable[ServerConnection], **message: object) -> None:
    """Sends without waiting, so that a slow client holds up no other."""
    broadcast(sockets, json.dumps(message))


class Server:
    """The accounts, the rooms and their connections."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        with options.accounts.open(newline="") as file:
            rows = csv.DictReader(file)
            self.passwords = {row["user"]: row["password"] for row in rows}
        self.tokens: set[str] = set()
        self.ids = itertools.count()
        self.rooms: dict[Room, set[ServerConnection]] = {}
        self.telemetry = Telemetry(TICK_S)

    def route(self, socket: ServerConnection, request: Request) -> Response | None:
        """Answers a request over HTTP, or returns None to let it upgrade."""
        url = urlsplit(request.path)
        if url.path == "/login":
            password = self.passwords.get(request.headers.get("X-User", ""))
            if password is None or password != request.headers.get("X-Password"):
                return socket.respond(HTTPStatus.UNAUTHORIZED, "wrong password\n")
            token = f"token-{secrets.token_hex(16)}"
            self.tokens.add(token)
            return socket.respond(HTTPStatus.OK, json.dumps({"token": token}))
        if url.path == "/play":
            token = parse_qs(url.query).get("token", [""])[0]
            if token not in self.tokens:
                return socket.respond(HTTPStatus.FORBIDDEN, "log in first\n")
            self.tokens.remove(token)
        elif url.path != "/telemetry":
            return socket.respond(HTTPStatus.NOT_FOUND, "no such path\n")
        return None

    async def handle(self, socket: ServerConnection) -> None:
        """Serves one WebSocket."""
        with suppress(ConnectionClosed):
            if socket.request is not None and urlsplit(socket.request.path).path == "/telemetry":
                await self.telemetry.serve(socket)
            elif socket.subprotocol != SUBPROTOCOL:
                await socket.close(CloseCode.POLICY_VIOLATION, f"speak {SUBPROTOCOL}")
            else:
                await self.play(socket)

    async def play(self, socket: ServerConnection) -> None:
        """Seats a player, and takes its messages until it leaves."""
        name = json.loads(await socket.recv())["name"]
        await asyncio.sleep(self.options.join_delay / 1000)
        free = (room for room in self.rooms if len(room.positions) < ROOM_SIZE)
        room, player = next(free, Room()), next(self.ids)
        room.positions[player] = (0, 0)
        self.rooms.setdefault(room, set()).add(socket)
        try:
            send([socket], op="welcome", id=player, name=name)
            async for text in socket:
                self.act(socket, room, player, text)
        finally:
            del room.positions[player]
            self.rooms[room].remove(socket)
            if not room.positions:
                del self.rooms[room]

    def act(self, socket: ServerConnection, room: Room, player: int, text: str | bytes) -> None:
        """Carries out one message."""
        match json.loads(text):
            case {"op": "move", "n": n, "x": x, "z": z}:
                room.positions[player] = (float(x), float(z))
                delay_s = self.options.move_delay / 1000
                loop = asyncio.get_running_loop()
                loop.call_later(delay_s, lambda: send([socket], op="moved", ack=n))
            case {"op": "shoot", "n": n, "yaw": yaw, "ticks_ago": ticks_ago}:
                with self.telemetry.timing("rewind"):
                    victim = room.judge(player, yaw, ticks_ago)
                send([socket], op="verdict", shot=n, victim=victim)
                if victim is not None:
                    send(self.rooms[room], op="hit", victim=victim)
            case {"op": "ping", "n": n}:
                send([socket], op="pong", pong=n)
            case _:
                send([socket], op="error", why="unknown message")

    async def run_ticks(self) -> None:
        """Ticks every room on a fixed schedule."""
        while True:
            await asyncio.sleep(TICK_S - time.monotonic() % TICK_S)
            with self.telemetry.timing("tick"):
                if self.options.tick_delay:
                    # It blocks, as a slow simulation would.
                    time.sleep(self.options.tick_delay / 1000)  # noqa: ASYNC251
                for room, sockets in self.rooms.items():
                    room.tick()
                    send(sockets, op="state", players=room.positions)


def parse_options() -> argparse.Namespace:
    """Reads the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9000, help="0 for any free one")
    accounts = Path(__file__).with_name("accounts.csv")
    parser.add_argument("--accounts", type=Path, default=accounts)
    parser.add_argument("--cert", help="a PEM certificate, to serve wss")
    parser.add_argument("--key", help="its private key")
    for name in ("join", "move", "tick"):
        about = f"slow down every {name}, to see it in the report"
        parser.add_argument(f"--{name}-delay", type=float, default=0, metavar="MS", help=about)
    return parser.parse_args()


async def main() -> None:
    """Serves on loopback until interrupted."""
    options = parse_options()
    server, tls = Server(options), None
    if options.cert:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(options.cert, options.key)
    async with serve(
        server.handle,
        "127.0.0.1",
        options.port,
        ssl=tls,
        process_request=server.route,
        select_subprotocol=lambda _, offer: SUBPROTOCOL if SUBPROTOCOL in offer else None,
        backlog=1024,
    ) as listener:
        port = next(iter(listener.sockets)).getsockname()[1]
        print(f"{'wss' if tls else 'ws'}://127.0.0.1:{port}", flush=True)
        await server.run_ticks()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
