// A small Colyseus room: players walk where their inputs point, and the state acknowledges them.

import console from "node:console";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";

import { ErrorCode, Room, Server, ServerError } from "@colyseus/core";
import { schema } from "@colyseus/schema";
import { WebSocketTransport } from "@colyseus/ws-transport";

const TICK_MS = 50;
const STEP = 0.5;

const { values: options } = parseArgs({
  options: {
    port: { type: "string", default: "2567" },
    // Milliseconds to slow these down by, to see it in the report.
    "join-delay": { type: "string", default: "0" },
    "chat-delay": { type: "string", default: "0" },
    "input-delay": { type: "string", default: "0" },
  },
});

// state.rs reads these fields by their order and their types.
const Player = schema({ x: "float32", z: "float32", lastInput: "uint32" });
const State = schema({ tick: "uint32", players: { map: Player } });

class Arena extends Room {
  maxClients = 10;
  patchRate = TICK_MS;

  static async onAuth(token) {
    if (process.env.ARENA_KEY && token !== process.env.ARENA_KEY) {
      throw new ServerError(ErrorCode.AUTH_FAILED, "wrong key");
    }
    return true;
  }

  onCreate() {
    this.state = new State({ tick: 0 });
    this.onMessage("ping", (client) => client.send("pong"));
    this.onMessage("chat", async (client, text) => {
      await sleep(Number(options["chat-delay"]));
      client.send("chat_taken");
      this.broadcast("chat", text, { except: client });
    });
    this.onMessage("input", async (client, { seq, heading }) => {
      await sleep(Number(options["input-delay"]));
      const player = this.state.players.get(client.sessionId);
      if (player) {
        player.x += STEP * Math.sin(heading);
        player.z += STEP * Math.cos(heading);
        player.lastInput = seq;
      }
    });
  }

  onBeforePatch() {
    this.state.tick += 1;
  }

  async onJoin(client) {
    await sleep(Number(options["join-delay"]));
    const player = new Player({ x: 0, z: 0, lastInput: 0 });
    this.state.players.set(client.sessionId, player);
  }

  onLeave(client) {
    this.state.players.delete(client.sessionId);
  }
}

const transport = new WebSocketTransport();
const server = new Server({ transport, greet: false });
server.define("arena", Arena);
await server.listen(Number(options.port), "127.0.0.1");
console.log(`ws://127.0.0.1:${transport.server.address().port}`);
