// The cluster in figures. Each resource is held, free or out of use, and the three add up to all that the nodes have.

import { feed } from "../data/feed.js";
import { html, useMemo } from "../html.js";
import { amountOf, count, percent, plural, quantity, sum } from "../words/amounts.js";

const RESOURCES = { cpu: "Cores", memory_mb: "Memory", gpu: "GPUs" };
const TONE_OF_NODE = { online: "good", draining: "warn", unhealthy: "warn", offline: "out", lost: "bad" };

export function useCapacity() {
  return useMemo(() => sum(feed.picture.orderedNodes.map((node) => node.capacity)), [feed.picture.version]);
}

export function Totals() {
  const { picture } = feed;
  const tiles = useMemo(() => [nodesTile(picture), ...resourceTiles(picture), workTile(picture)], [picture.version]);
  return picture.time && html`<div class="totals">${tiles.map((tile) => html`<${Tile} ...${tile} />`)}</div>`;
}

export function Tile({ title, figure, unit, note, parts }) {
  const whole = parts?.reduce((total, [amount]) => total + amount, 0);
  const piece = ([amount, tone]) =>
    amount > 0 && html`<i class=${tone} style=${{ width: percent(amount / whole) }}></i>`;
  return html`
    <section class="card total" aria-label=${title}>
      <h2>${title}</h2>
      <p><b>${figure}</b> <span>${unit}</span></p>
      ${parts && html`<div class="meter">${parts.map(piece)}</div>`}
      <small>${note}</small>
    </section>
  `;
}

function nodesTile({ orderedNodes: nodes }) {
  const counts = Object.keys(TONE_OF_NODE).map((status) => [
    nodes.filter((node) => node.status === status).length,
    status,
  ]);
  const others = counts
    .slice(1)
    .filter(([number]) => number)
    .map(([number, status]) => `${count(number)}\u00a0${status}`);
  const parts = counts.map(([number, status]) => [number, TONE_OF_NODE[status]]);
  const note = others.join(" · ") || "none is out of use";
  return { title: "Nodes", figure: count(counts[0][0]), unit: `online of ${count(nodes.length)}`, note, parts };
}

function resourceTiles({ orderedNodes: nodes }) {
  return Object.entries(RESOURCES).flatMap(([resource, title]) => {
    let [held, free, out] = [0, 0, 0];
    for (const node of nodes) {
      const own = amountOf(node.held, resource);
      const rest = Math.max(amountOf(node.capacity, resource) - own, 0);
      held += own;
      if (node.status === "online") free += rest;
      else out += rest;
    }
    const show = (amount) => quantity(resource, amount);
    const note = `${show(free)} free${out ? ` · ${show(out)} out of use` : ""}`;
    const parts = [
      [held, "held"],
      [free, "free"],
      [out, "out"],
    ];
    return held + free + out
      ? [{ title, figure: show(held), unit: `held of ${show(held + free + out)}`, note, parts }]
      : [];
  });
}

function workTile(picture) {
  let [running, waiting, allocations] = [0, 0, 0];
  for (const work of picture.work.values()) {
    allocations += work.allocations.size;
    if (work.status === "running" && !work.isPart) running += 1;
    if (work.status === "waiting" && !work.isPart) waiting += 1;
  }
  const note = `${count(waiting)} waiting · ${plural(allocations, "allocation")}`;
  return {
    title: "Jobs",
    figure: count(running),
    unit: "running",
    note,
    parts: [
      [running, "held"],
      [waiting, "warn"],
    ],
  };
}
