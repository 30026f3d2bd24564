// How the dashboard words and scales a metric. `present` is the answer of ui/node.
import { number, quantity } from "xpulse/format";
import { t } from "xpulse/i18n";
import { roundTop } from "xpulse/time/plot";

export const metricLabel = (name) => t(`metrics.${name}`);

export function metricText(present, name, value) {
  const { unit, decimals } = present.metrics[name];
  return quantity(value, unit, value >= 100 ? 0 : decimals);
}

// One series of ui/history as a line of a figure.
export function lineOf(present, series, colour, more = {}) {
  const text = (value) => metricText(present, series.metric, value);
  return { ...series, label: metricLabel(series.metric), colour, text, ...more };
}

// An axis that holds these series and `least`.
export function axisOf(present, name, seriesList, least = 0) {
  const { unit } = present.metrics[name];
  const highest = Math.max(least, ...seriesList.map((series) => Math.max(...(series.highs ?? series.means))));
  const lowest = Math.min(0, ...seriesList.map((series) => Math.min(...(series.lows ?? series.means))));
  if (unit === "MiB") {
    const [size, label] = highest >= 2 ** 20 ? [2 ** 20, "TiB"] : [1024, "GiB"];
    return { max: size * roundTop(highest / size), tick: (value) => `${number(value / size, 2)} ${label}` };
  }
  const top = roundTop(Math.max(highest, unit === "%" || unit === "°C" ? 100 : unit ? 0 : 4));
  const suffix = { "%": "%", "°C": "°", W: " W", V: " V" }[unit] ?? "";
  return { min: lowest < 0 ? -roundTop(-lowest) : 0, max: top, tick: (value) => `${number(value, top < 20 ? 3 : 1)}${suffix}` };
}

export function throttleText(present, mask) {
  const reasons = Object.entries(present.throttle_bits).filter(([, bit]) => mask & bit);
  return t("node.throttle.label", { reasons: reasons.map(([name]) => t(`node.throttle.${name}`)) });
}

// Running into the power cap is how a busy card is meant to work, so that alone is shown quietly.
export const throttleTone = (present, mask) => (mask === present.throttle_bits.power_cap ? "neutral" : "warning");

// The stretches in which a card was throttled.
export function shadesOf(present, seriesList, step) {
  const shades = [];
  for (const { times, means } of seriesList) {
    means.forEach((mask, at) => {
      if (!mask) return;
      const edge = (other) => ((means[other] ?? null) === null ? times[at] + ((other - at) * step) / 2 : (times[other] + times[at]) / 2);
      if (means[at - 1] === mask) shades.at(-1).to = edge(at + 1);
      else shades.push({ from: edge(at - 1), to: edge(at + 1), label: throttleText(present, mask), tone: throttleTone(present, mask) });
    });
  }
  return shades;
}

export const cardTitle = (present, card) => {
  const isMixed = present.devices.some((other) => other.vendor !== card.vendor);
  return `${t("node.card", card)}${isMixed ? ` (${card.vendor})` : ""}`;
};
