// One room of the game: players who run in circles, their history, and the test of a shot.

export const ROOM_SIZE = 6;
const RADIUS = 0.5;
const SPEED = 4;

export class Arena {
  /** The seat of each player, by id. */
  seats = new Map();
  /** Past snapshots, the oldest first. */
  history = [];

  constructor(name, historyMs) {
    this.name = name;
    this.historyMs = historyMs;
  }

  join(id) {
    const taken = new Set(this.seats.values());
    let seat = 0;
    while (taken.has(seat)) seat++;
    this.seats.set(id, seat);
  }

  snapshot(t) {
    return { t, players: [...this.seats].map(([id, seat]) => ({ id, pos: position(seat, t) })) };
  }

  record(snapshot) {
    this.history.push(snapshot);
    while (this.history[0].t < snapshot.t - this.historyMs) this.history.shift();
  }

  /** The players at time `t`, blended as a client blends them, or as near to it as is known. */
  rewind(t, now) {
    const frames = [...this.history, this.snapshot(now)];
    const next = frames.findIndex((frame) => frame.t > t);
    if (next <= 0) return frames.at(next).players;
    const [older, newer] = frames.slice(next - 1);
    const weight = (t - older.t) / (newer.t - older.t);
    return older.players.map(({ id, pos }) => {
      const to = newer.players.find((player) => player.id === id)?.pos ?? pos;
      return { id, pos: pos.map((from, axis) => from + (to[axis] - from) * weight) };
    });
  }
}

/** Returns the id of the first of `players` that the ray meets, or null. */
export function trace(players, origin, direction) {
  let [victim, nearest] = [null, Infinity];
  for (const { id, pos } of players) {
    const offset = pos.map((coordinate, axis) => coordinate - origin[axis]);
    const along = dot(offset, direction);
    const entry = along - Math.sqrt(RADIUS ** 2 - dot(offset, offset) + along ** 2);
    if (entry >= 0 && entry < nearest) [victim, nearest] = [id, entry];
  }
  return victim;
}

function dot(a, b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

function position(seat, t) {
  const circle = 2 + seat * 0.3;
  const angle = seat + ((t / 1000) * SPEED) / circle;
  const [x, z] = [(seat % 3) * 9, Math.floor(seat / 3) * 9];
  return [x + circle * Math.cos(angle), 1, z + circle * Math.sin(angle)];
}
