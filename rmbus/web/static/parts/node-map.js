// The map of nodes, coloured by who holds them. The pointer and the arrow keys choose one, and Enter opens its page.

import { address, linkTo } from "../address.js";
import { feed } from "../data/feed.js";
import { html, useMemo, useRef, useState, useWidth } from "../html.js";
import { count, describe, percent } from "../words/amounts.js";
import { outagesOf } from "../words/causes.js";
import { colourOf } from "../words/colours.js";
import { Nothing } from "./filter-box.js";
import { Card, Choices, Empty } from "./layout.js";
import { Name, NodeLink, Status, Swatch, joined } from "./names.js";
import { NodeSquares, columnsOfSquares } from "./node-squares.js";

const COLOURINGS = { user: "By user", class: "By class" };
const MOST_TILES = 200;
const TILE_WIDTH = 82;
const HOLDERS_NAMED = 12;

export function NodeMap({ nodes }) {
  const box = useRef();
  const width = useWidth(box);
  const [chosenName, choose] = useState(null);
  const colouring = address.choice("colour", COLOURINGS);
  const hasTiles = nodes.length <= MOST_TILES;
  const columns = hasTiles ? Math.max(Math.floor(width / TILE_WIDTH), 1) : columnsOfSquares(nodes.length, width);
  const index = chosenName ? nodes.findIndex((node) => node.name === chosenName) : -1;

  const onKeyDown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (event.key === "Enter" && index >= 0) location.hash = linkTo("nodes", chosenName);
    if (!step) return;
    event.preventDefault();
    choose((nodes[index + step] ?? nodes[index] ?? nodes[0])?.name);
  };
  const all = feed.picture.nodes.size;
  const note = nodes.length === all ? count(all) : `${count(nodes.length)} of ${count(all)} match`;
  const Drawing = hasTiles ? NodeTiles : NodeSquares;
  return html`
    <${Card} title="Map" note=${note} tools=${html`<${Choices} name="colour" label="Colours" of=${COLOURINGS} />`}>
      <div ref=${box} class="map" tabindex="0" role="application"
        aria-label="Nodes. The arrow keys choose one, and Enter opens it."
        onKeyDown=${onKeyDown} onFocus=${() => index < 0 && choose(nodes[0]?.name)}>
        ${width > 0 && html`<${Drawing} ...${{ nodes, colouring, columns, width, index, choose }} />`}
      </div>
      ${nodes.length
        ? html`<${Caption} node=${nodes[index]} colouring=${colouring} />`
        : html`<${Empty}><${Nothing} what="node" otherwise="No node has reported yet." /><//>`}
      <${Legend} nodes=${nodes} colouring=${colouring} />
    <//>
  `;
}

function NodeTiles({ nodes, colouring, columns, index, choose }) {
  const tile = (node, at) => html`
    <a key=${node.name} class="tile ${node.status} ${at === index ? "chosen" : ""}" href=${linkTo("nodes", node.name)}
      tabindex="-1" onPointerEnter=${() => choose(node.name)}>
      <${Name} of=${node.name} />
      ${node.status === "online"
        ? html`<${Holders} node=${node} colouring=${colouring} />`
        : html`<small>${node.status}</small>`}
    </a>
  `;
  const style = { gridTemplateColumns: `repeat(${columns}, minmax(0, 1fr))` };
  return html`<div class="tiles" style=${style}>${nodes.map(tile)}</div>`;
}

export function Holders({ node, colouring = "user" }) {
  const piece = ({ name, part }) =>
    html`<i title=${name} style=${{ width: percent(part), background: colourOf(name) }}></i>`;
  return html`<div class="meter">${node.holders(colouring).map(piece)}</div>`;
}

function Caption({ node, colouring }) {
  if (!node) return html`<p class="caption quiet" aria-live="polite">Point at a node to see who holds it.</p>`;
  const holders = node
    .holders(colouring)
    .slice(0, HOLDERS_NAMED)
    .map(({ name }) => html`<${Name} of=${name} />`);
  const held = holders.length ? html`${describe(node.held)} held by ${joined(holders)}.` : "Nothing runs on it.";
  return html`
    <p class="caption" aria-live="polite">
      <${NodeLink} name=${node.name} /> <${Status} of=${node.status} /> ${held} ${outagesOf(node).join(" ")}
    </p>
  `;
}

function Legend({ nodes, colouring }) {
  const names = useMemo(() => {
    const totals = new Map();
    for (const node of nodes)
      for (const { name, part } of node.holders(colouring)) totals.set(name, (totals.get(name) ?? 0) + part);
    return [...totals.keys()].sort((a, b) => totals.get(b) - totals.get(a));
  }, [nodes, colouring, feed.picture.version]);
  const item = (name) => html`
    <li key=${name}>
      <a class="named plain" href=${address.with({ q: name, page: "" })}>
        <${Swatch} colour=${colourOf(name)} /><${Name} of=${name} />
      </a>
    </li>
  `;
  const more = names.length - HOLDERS_NAMED;
  const rest = more > 0 && html`<li class="quiet">and ${count(more)} more</li>`;
  return html`<ul class="legend">${names.slice(0, HOLDERS_NAMED).map(item)}${rest}</ul>`;
}
