// A Socket.IO server that uses each part of the protocol, and pings far more often than usual.

import { Buffer } from "node:buffer";
import console from "node:console";
import { createServer } from "node:http";
import { setInterval, setTimeout } from "node:timers";
import { parseArgs } from "node:util";

import { Server } from "socket.io";

const SHOT_DELAY_MS = 200;

const { values } = parseArgs({ options: { port: { type: "string", default: "9000" } } });
const http = createServer();
const io = new Server(http, {
  pingInterval: 300,
  pingTimeout: 1000,
  perMessageDeflate: { threshold: 0 },
});
const arena = io.of("/arena");
const players = new Map();

arena.use((socket, next) => {
  next(socket.handshake.auth.token === "key-of-the-arena" ? undefined : new Error("wrong key"));
});
arena.on("connection", (socket) => {
  const player = { id: socket.id, last: 0 };
  players.set(socket.id, player);
  socket.on("disconnect", () => players.delete(socket.id));
  socket.on("move", ({ n }) => (player.last = n));
  socket.on("shoot", (ack) => setTimeout(() => ack({ hit: true }), SHOT_DELAY_MS));
  socket.on("cheat", () => socket.disconnect());
  socket.emit("map", Buffer.from([1, 2]), Buffer.from([3]));
  socket.emit("ready?", 7, (answer) => answer === 7 && socket.emit("go"));
});
setInterval(() => arena.emit("state", [...players.values()]), 50);

http.listen(Number(values.port), "127.0.0.1", () => {
  console.log(`ws://127.0.0.1:${http.address().port}`);
});
