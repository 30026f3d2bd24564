// Where the map puts each card: a cell for a card, a tile for a node, a block for a group. No DOM here.

const SIZES = [
  { upTo: 60, cell: 39, high: 30, gap: 3, name: 20, space: 14 },
  { upTo: 320, cell: 17, high: 13, gap: 2, name: 16, space: 9 },
  { upTo: Infinity, cell: 9, high: 8, gap: 1, name: 0, space: 4 },
];
const [HEADING_PX, LEAST_BLOCK_PX, BLOCK_GAP_PX] = [26, 170, 22];
const NARROW_PX = 360; // a phone, where two nodes should still stand side by side

// The cards of ui/fleet as objects, in the server's order.
export function cardsOf({ nodes, cards }) {
  const jobs = cards.jobs.map(([id, name, owner, launcherId]) => ({ id, name, owner, launcherId }));
  const all = nodes.names.flatMap((node, at) => Array.from({ length: nodes.counts[at] }, () => ({ node, skewMs: nodes.skews_ms[at] })));
  all.forEach((card, row) => Object.assign(card, {
    device: cards.labels[row], model: cards.model_names[cards.models[row]], state: STATES[cards.states[row]],
    value: cards.values[row], jobs: cards.holders[row] < 0 ? [] : [jobs[cards.holders[row]]],
  }));
  for (const [row, place] of cards.shared) all[row].jobs.push(jobs[place]);
  return all;
}

export const STATES = ["healthy", "idle", "faulty", "silent"];

// Every word must be found in the card's node, model, job or owner.
export function matching(cards, search, state) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (card) => [card.node, card.model, ...card.jobs.flatMap(Object.values)].join(" ").toLowerCase();
  return cards.filter((card) => (!state || card.state === state) && words.every((word) => textOf(card).includes(word)));
}

// `groupsOf(card)` gives [{key, title, link?, isLast?}]: a shared card is in the group of each of its tenants.
export function grouped(cards, groupsOf) {
  const groups = new Map();
  for (const card of cards) {
    for (const group of groupsOf(card)) {
      if (!groups.has(group.key)) groups.set(group.key, { ...group, count: 0, tiles: new Map() });
      const own = groups.get(group.key);
      if (!own.tiles.has(card.node)) own.tiles.set(card.node, []);
      own.tiles.get(card.node).push(card);
      own.count += 1;
    }
  }
  return [...groups.values()].sort((a, b) => Boolean(a.isLast) - Boolean(b.isLast) || b.count - a.count);
}

export function arrange(groups, width) {
  const all = groups.flatMap((group) => [...group.tiles.values()]);
  const fitting = SIZES.find(({ upTo }) => all.length <= upTo);
  const size = { ...fitting, cell: Math.min(fitting.cell, width < NARROW_PX ? 35 : Infinity) };
  const most = all.reduce((count, cards) => Math.max(count, cards.length), 1);
  const columns = most > 16 ? 8 : 4;
  const [stepX, stepY] = [size.cell + size.gap, size.high + size.gap];
  const [tileX, tileY] = [columns * stepX - size.gap + size.space, size.name + Math.ceil(most / columns) * stepY - size.gap + size.space];
  const across = Math.max(1, Math.floor((width + size.space) / tileX));
  const [cells, labels] = [[], []];
  let [left, top, bottom] = [0, 0, 0];
  for (const group of groups) {
    const wide = Math.max(Math.min(group.tiles.size, across) * tileX - size.space, LEAST_BLOCK_PX);
    if (left && left + wide > width) [left, top] = [0, bottom + 4];
    const first = top + (group.title ? HEADING_PX : 0);
    if (group.title) labels.push({ x: left, y: top, w: wide, h: HEADING_PX - 4, text: group.title, group });
    [...group.tiles].forEach(([node, cards], at) => {
      const [x, y] = [left + (at % across) * tileX, first + Math.floor(at / across) * tileY];
      if (size.name) labels.push({ x, y, w: tileX - size.space, h: size.name - 2, text: node, node });
      cards.forEach((card, slot) => cells.push({
        x: x + (slot % columns) * stepX, y: y + size.name + Math.floor(slot / columns) * stepY, w: size.cell, h: size.high, card,
      }));
      bottom = Math.max(bottom, y + tileY);
    });
    left += wide + BLOCK_GAP_PX;
  }
  return { cells, labels, height: Math.max(0, bottom - size.space + 2) };
}

export const hit = (boxes, x, y) => boxes.find((box) => x >= box.x && x <= box.x + box.w && y >= box.y && y <= box.y + box.h);
