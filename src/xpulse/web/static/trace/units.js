// Nanoseconds, bytes and shares, to three figures.
import { UNKNOWN } from "xpulse/i18n";

function scaled(value, base, units) {
  if (value === null || value === undefined) return UNKNOWN;
  let power = 0;
  while (Math.abs(value) >= base && power < units.length - 1) [value, power] = [value / base, power + 1];
  const decimals = !power || Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 10 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[power]}`;
}

export const duration = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const signed = (value, show) => `${value > 0 ? "+" : value < 0 ? "−" : ""}${show(Math.abs(value))}`;

export function percent(part, whole = 1) {
  if (part === null || part === undefined || !whole) return UNKNOWN;
  const share = 100 * part / whole;
  if (share > 0 && share < 0.01) return "<0.01%";
  return `${share.toFixed(share && share < 0.1 ? 2 : 1)}%`;
}

export const isTime = (mode) => mode === "device" || mode === "cpu";

// About `count` round values from `from` to `to`, labelled with as many decimals as tell them apart.
export function ticks(from, to, count, inTime = true) {
  const [base, units] = inTime ? [1000, ["ns", "µs", "ms", "s"]] : [1024, ["B", "KiB", "MiB", "GiB", "TiB"]];
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log(to) / Math.log(base))));
  const unit = base ** power;
  const rough = Math.max(1, (to - from) / Math.max(1, count)) / unit;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough * 0.999);
  const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  const found = [];
  for (let index = Math.ceil(from / unit / step); index * step * unit <= to; index++) {
    found.push({ at: index * step * unit, label: `${Math.abs(index * step).toFixed(decimals)} ${units[power]}` });
  }
  return found;
}
