// k6's side of scripts/bench-k6: what workload.toml does, with one virtual user for each connection.
/* global __ENV, __VU, setInterval, clearInterval, setTimeout */
import { WebSocket } from "k6/experimental/websockets";
import { Trend } from "k6/metrics";

const RATE = 30;
const reply = new Trend("reply", true);

export default function () {
  const socket = new WebSocket(__ENV.TARGET);
  const sentAt = new Map();
  let n = 0;
  socket.onopen = () => {
    const timer = setInterval(() => {
      n += 1;
      sentAt.set(n, Date.now());
      socket.send(`{"op":"move","bot":${__VU},"n":${n}}`);
    }, 1000 / RATE);
    setTimeout(() => {
      clearInterval(timer);
      socket.close();
    }, __ENV.SECONDS * 1000);
  };
  socket.onmessage = (message) => {
    const { ack } = JSON.parse(message.data);
    reply.add(Date.now() - sentAt.get(ack));
    sentAt.delete(ack);
  };
}
