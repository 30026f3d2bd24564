// How far a curve is from a baseline's, at the same steps. No DOM here.

const LAST_SHARE = 0.1;

// The baseline at each of the curve's steps, on the line between its readings. Null outside it.
function baselineAlong({ steps }, baseline) {
  let next = 0;
  return steps.map((step) => {
    while (next > 0 && baseline.steps[next - 1] >= step) next--; // a resumed run steps back
    while (baseline.steps[next] < step) next++;
    if (baseline.steps[next] === step) return baseline.values[next];
    const [before, after] = [baseline.values[next - 1] ?? null, baseline.values[next] ?? null];
    if (before === null || after === null) return null;
    return before + ((after - before) * (step - baseline.steps[next - 1])) / (baseline.steps[next] - baseline.steps[next - 1]);
  });
}

const share = (ours, theirs) => (ours === null || !theirs ? null : (ours - theirs) / Math.abs(theirs));

export const changesAlong = (curve, baseline) => baselineAlong(curve, baseline).map((theirs, at) => share(curve.values[at], theirs));

// Of the means over the last tenth of the steps that both have, since one reading is mostly noise: {change, from, to}.
export function changeAgainst(curve, baseline) {
  const theirs = baselineAlong(curve, baseline);
  const shared = [...theirs.keys()].filter((at) => theirs[at] !== null && curve.values[at] !== null);
  const last = shared.slice(-Math.ceil(LAST_SHARE * shared.length));
  const change = share(...[curve.values, theirs].map((values) => last.reduce((sum, at) => sum + values[at], 0)));
  return change === null ? null : { change, from: curve.steps[last[0]], to: curve.steps[last.at(-1)] };
}
