// An echo server on `ws`, with the smallest windows and no context takeover.

import console from "node:console";
import { parseArgs } from "node:util";

import { WebSocketServer } from "ws";

const { values } = parseArgs({ options: { port: { type: "string", default: "9000" } } });
const server = new WebSocketServer({
  host: "127.0.0.1",
  port: Number(values.port),
  perMessageDeflate: {
    threshold: 0,
    clientNoContextTakeover: true,
    serverNoContextTakeover: true,
    clientMaxWindowBits: 8,
    serverMaxWindowBits: 9,
  },
});
server.on("listening", () => console.log(`ws://127.0.0.1:${server.address().port}`));
server.on("connection", (socket, request) => {
  let inflated = 0;
  socket.on("message", (data, binary) => {
    inflated += data.length;
    // It answers only a client that does compress.
    if (request.socket.bytesRead < inflated) socket.send(data, { binary });
  });
});
