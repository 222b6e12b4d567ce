// The server's Prometheus metrics. Nothing here is particular to lagswarm.

import { Counter, Gauge, Histogram, collectDefaultMetrics, exponentialBuckets, register } from "prom-client";

collectDefaultMetrics();

export const tickSeconds = new Histogram({
  name: "game_tick_duration_seconds",
  help: "One tick of one room.",
  buckets: [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05],
});
export const rewindSeconds = new Histogram({
  name: "game_rewind_seconds",
  help: "Judging one shot.",
  buckets: exponentialBuckets(0.00001, 2, 10),
});
export const shots = new Counter({ name: "game_shots_total", help: "Shots judged.", labelNames: ["result"] });
export const players = new Gauge({ name: "game_players", help: "Players connected." });

export async function serveMetrics(request, response) {
  if (request.url !== "/metrics") return response.writeHead(404).end();
  response.writeHead(200, { "content-type": register.contentType }).end(await register.metrics());
}
