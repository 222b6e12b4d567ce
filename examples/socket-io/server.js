// A small shooter on Socket.IO. Its rewind is correct unless --bug or --error-ms breaks it.
// --slower-rewind makes it that many percent dearer, for trying `lagswarm gate`.

import console from "node:console";
import { createServer } from "node:http";
import { performance } from "node:perf_hooks";
import process from "node:process";
import { setInterval } from "node:timers";
import { parseArgs } from "node:util";

import { Server } from "socket.io";

import { Arena, ROOM_SIZE, trace } from "./arena.js";
import * as metrics from "./metrics.js";

const SNAPSHOT_MS = 50;
const INTERPOLATION_MS = 100;
const PING_MS = 250;
const PINGS_KEPT = 9;
// A rewind that takes longer than this was interrupted, and --slower-rewind scales only work.
const LONGEST_WORK_MS = 0.2;

// The moment at which a shot is judged. `seen` is the moment that was on the shooter's screen.
const REWINDS = {
  none: ({ seen }) => seen,
  "no-interpolation": ({ seen }) => seen + INTERPOLATION_MS,
  "half-rtt-too-much": ({ seen, rtt }) => seen - rtt / 2,
  "half-rtt-too-little": ({ seen, rtt }) => seen + rtt / 2,
  "no-rewind": ({ now }) => now,
  "short-history": ({ seen }) => seen,
};

const { values } = parseArgs({
  options: {
    port: { type: "string", default: "3000" },
    bug: { type: "string", default: "none" },
    "error-ms": { type: "string", default: "0" },
    "slower-rewind": { type: "string", default: "0" },
  },
});
const errorMs = Number(values["error-ms"]);
const slowdown = Number(values["slower-rewind"]) / 100;
if (!Object.hasOwn(REWINDS, values.bug) || !Number.isFinite(errorMs + slowdown)) {
  const bugs = Object.keys(REWINDS).join("|");
  console.error(`usage: server.js [--port N] [--bug ${bugs}] [--error-ms=N] [--slower-rewind PERCENT]`);
  process.exit(2);
}
const historyMs = values.bug === "short-history" ? 300 : 1000;

const http = createServer(metrics.serveMetrics);
const io = new Server(http);
const arenas = [];
const clock = () => performance.timeOrigin + performance.now();
const isVector = (value) => Array.isArray(value) && value.length === 3 && value.every(Number.isFinite);

function openArena() {
  const open = arenas.find((arena) => arena.seats.size < ROOM_SIZE);
  if (!open) arenas.push(new Arena(`arena-${arenas.length}`, historyMs));
  return open ?? arenas.at(-1);
}

io.on("connection", (socket) => {
  const arena = openArena();
  arena.join(socket.id);
  socket.join(arena.name);
  socket.data.rtts = [];
  metrics.players.inc();
  socket.on("disconnect", () => {
    arena.seats.delete(socket.id);
    metrics.players.dec();
  });
  socket.on("fire", (shot) => {
    const { n, from, dir, seen } = shot ?? {};
    if (!isVector(from) || !isVector(dir) || !Number.isFinite(seen)) return socket.disconnect();
    const rtts = socket.data.rtts.toSorted((a, b) => a - b);
    const [now, rtt] = [clock(), rtts[rtts.length >> 1] ?? 0];
    const start = performance.now();
    const players = arena.rewind(REWINDS[values.bug]({ seen, now, rtt }) + errorMs, now);
    const others = players.filter((player) => player.id !== socket.id);
    const victim = trace(others, from, dir);
    let end = performance.now();
    const slowedEnd = end + slowdown * Math.min(end - start, LONGEST_WORK_MS);
    while (end < slowedEnd) end = performance.now();
    metrics.rewindSeconds.observe((end - start) / 1000);
    metrics.shots.inc({ result: victim === null ? "miss" : "hit" });
    socket.emit("verdict", { n, victim });
  });
});

setInterval(() => {
  for (const arena of arenas) {
    const stopTimer = metrics.tickSeconds.startTimer();
    const snapshot = arena.snapshot(clock());
    arena.record(snapshot);
    io.to(arena.name).emit("state", snapshot);
    stopTimer();
  }
}, SNAPSHOT_MS);

setInterval(() => {
  for (const socket of io.sockets.sockets.values()) {
    const sent = clock();
    socket.timeout(5000).emit("latency", (error) => {
      if (!error) socket.data.rtts = [...socket.data.rtts, clock() - sent].slice(-PINGS_KEPT);
    });
  }
}, PING_MS);

http.listen(Number(values.port), "127.0.0.1", () => {
  console.log(`ws://127.0.0.1:${http.address().port}`);
});
