// Times as a wall clock in some zone shows them, and where an axis puts its ticks. No DOM here.

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TICK_STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 91, 365, 3650].map((count) => count * DAY),
].sort((a, b) => a - b);
const formats = new Map();

export function isZone(zone) {
  try {
    return Boolean(zone && new Intl.DateTimeFormat("en", { timeZone: zone }));
  } catch {
    return false;
  }
}

// "2026-03-29 02:14:05"
export function wallClock(time, zone) {
  if (!formats.has(zone)) {
    formats.set(zone, new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "medium" }));
  }
  return formats.get(zone).format(time);
}

const asIfUtc = (wall) => Date.parse(`${wall.replace(" ", "T")}Z`);
const offsetAt = (time, zone) => asIfUtc(wallClock(time, zone)) - Math.floor(time / SECOND) * SECOND;
const fromShifted = (shifted, zone) => shifted - offsetAt(shifted - offsetAt(shifted, zone), zone);

export function fromWallClock(wall, zone) {
  const shifted = asIfUtc(wall);
  return Number.isNaN(shifted) ? NaN : fromShifted(shifted, zone);
}

export const offsetName = (time, zone) => offsetText(Math.round(offsetAt(time, zone) / MINUTE));

export function offsetText(minutes) {
  const rest = Math.abs(minutes) % 60;
  return `UTC${minutes < 0 ? "−" : "+"}${Math.floor(Math.abs(minutes) / 60)}${rest ? `:${rest}` : ""}`;
}

// At most `most` ticks, on round wall-clock times.
export function ticks(start, end, most, zone) {
  const step = TICK_STEPS.find((size) => (end - start) / size <= most) ?? TICK_STEPS.at(-1);
  const offset = offsetAt(start, zone);
  const values = [];
  for (let shifted = Math.ceil((start + offset) / step) * step; shifted - offset <= end; shifted += step) {
    // Long steps follow the wall clock across a daylight-saving change; short ones keep their spacing.
    values.push(step > HOUR ? fromShifted(shifted, zone) : shifted - offset);
  }
  const labels = values.map((time) => {
    const wall = wallClock(time, zone);
    if (step >= 91 * DAY) return wall.slice(0, 7);
    if (step >= DAY || (step >= HOUR && wall.endsWith("00:00:00"))) return wall.slice(5, 10);
    return wall.slice(11, step < MINUTE ? 19 : 16);
  });
  return { values, labels };
}
