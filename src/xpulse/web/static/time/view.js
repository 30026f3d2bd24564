// The range, the zone and the cursor that all of a page's time charts share.
import { remember, remembered } from "xpulse/page";
import { isZone, offsetName, wallClock } from "xpulse/time/clock";
import { param, setParams } from "xpulse/url";

const LAST_TIME = Date.UTC(2100, 0);
const SHORTEST_MS = 10_000;
export const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

let serverAhead = 0;
let knownZone = [null, localZone];

// The viewer's own clock may be wrong, so "now" is the server's.
export const setServerTime = (time) => { serverAhead = time - Date.now(); };
export const now = () => Date.now() + serverAhead;

export function zone() {
  const asked = param("zone") ?? remembered("zone");
  if (asked !== knownZone[0]) knownZone = [asked, isZone(asked) ? asked : localZone];
  return knownZone[1];
}

export function setZone(name) {
  remember("zone", name);
  setParams({ zone: name });
}

export const timeText = (time) => wallClock(time, zone());

// For a time that no zone menu or column title explains.
export const zonedText = (time) => `${timeText(time)} ${offsetName(time, zone())}`;

// A column's title, with the zone of the times under it.
export const withZone = (title) => `${title} (${offsetName(now(), zone())})`;

// `start` and `end` in the address fix the range. Otherwise it is live: the `last` so many seconds.
export function range(defaultSeconds = 900) {
  const [start, end, last] = ["start", "end", "last"].map((name) => Math.round(Number(param(name) ?? NaN)));
  if (start >= 0 && start < end && end <= LAST_TIME) return { start, end, isLive: false };
  const seconds = last > 0 ? last : defaultSeconds;
  const present = now();
  return { start: Math.max(0, present - 1000 * seconds), end: present, isLive: true, seconds };
}

export function showRange(start, end) {
  const first = Math.min(Math.max(0, Math.round(start)), LAST_TIME - SHORTEST_MS);
  setParams({ start: first, end: Math.min(LAST_TIME, Math.max(Math.round(end), first + SHORTEST_MS)) });
}

export const showLive = (seconds = param("last")) => setParams({ start: null, end: null, last: seconds });

export const cursor = new EventTarget();

// Null hides it.
export function moveCursor(time) {
  cursor.time = time;
  cursor.dispatchEvent(new Event("move"));
}
