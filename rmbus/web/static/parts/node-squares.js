// The map of many nodes: a small square for each, on one canvas.

import { linkTo } from "../address.js";
import { feed } from "../data/feed.js";
import { html, useLayoutEffect, useRef } from "../html.js";
import { colourOf, darkScheme, themed } from "../words/colours.js";

const AIMED_HEIGHT = 340;
const LEAST_PITCH = 4;
const MOST_PITCH = 24;
const LEAST_PITCH_FOR_STRIPES = 12;
const INK_OF = { draining: "--warn", unhealthy: "--warn", offline: "--text", lost: "--bad" };

function pitchOf(many, width) {
  return Math.min(Math.max(Math.floor(Math.sqrt((width * AIMED_HEIGHT) / many)), LEAST_PITCH), MOST_PITCH);
}

export const columnsOfSquares = (many, width) => Math.max(Math.floor(width / pitchOf(many, width)), 1);

export function NodeSquares({ nodes, colouring, columns, width, index, choose }) {
  const canvas = useRef();
  const pitch = pitchOf(nodes.length, width);
  const height = Math.ceil(nodes.length / columns) * pitch;
  const cornerOf = (at) => [(at % columns) * pitch, Math.floor(at / columns) * pitch];

  useLayoutEffect(() => {
    const scale = Math.ceil(devicePixelRatio);
    Object.assign(canvas.current, { width: width * scale, height: height * scale });
    const context = canvas.current.getContext("2d");
    context.scale(scale, scale);
    paint(context, nodes, colouring, pitch, cornerOf);
  }, [nodes, colouring, width, darkScheme.matches, feed.picture.version]);

  const nodeAt = ({ offsetX: x, offsetY: y }) =>
    x < columns * pitch && nodes[Math.floor(y / pitch) * columns + Math.floor(x / pitch)];
  const onPointerMove = (event) => nodeAt(event) && choose(nodeAt(event).name);
  // A finger can't point first, so its tap only chooses the node, whose link is then below the map.
  const onPointerUp = (event) => {
    if (event.pointerType === "touch") onPointerMove(event);
    else if (nodeAt(event) && event.button === 0) location.hash = linkTo("nodes", nodeAt(event).name);
  };
  const [left, top] = cornerOf(index).map((pixels) => `${pixels}px`);
  return html`
    <canvas ref=${canvas} style=${{ height: `${height}px` }} ...${{ onPointerMove, onPointerUp }}></canvas>
    ${index >= 0 && html`<i class="marker chosen" style=${{ left, top, width: `${pitch - 1}px` }}></i>`}
  `;
}

// Choosing a colour costs more than filling a square, so squares are gathered by colour, a layer at a time.
function paint(context, nodes, colouring, pitch, cornerOf) {
  const side = pitch - (pitch < LEAST_PITCH_FOR_STRIPES ? 1 : 2);
  const [ground, held, marks] = [new Map(), new Map(), new Map()];
  const add = (layer, key, ...box) => (layer.get(key) ?? layer.set(key, []).get(key)).push(box);
  nodes.forEach((node, at) => {
    const [x, y] = cornerOf(at);
    add(ground, "--free", x, y, side, side);
    let filled = 0;
    for (const { name, part } of stripesOf(node.holders(colouring), pitch)) {
      filled += part * side;
      add(held, name, x, y + side - filled, side, part * side);
    }
    const inset = Math.floor(side / 6);
    if (node.status !== "online")
      add(marks, INK_OF[node.status], x + inset, y + inset, side - 2 * inset, side - 2 * inset);
  });
  for (const [layer, colour] of [
    [ground, themed],
    [held, colourOf],
    [marks, themed],
  ]) {
    for (const [key, boxes] of layer) {
      context.fillStyle = colour(key);
      for (const box of boxes) context.fillRect(...box);
    }
  }
}

// A tiny square has only its largest holder's colour.
function stripesOf(holders, pitch) {
  if (pitch >= LEAST_PITCH_FOR_STRIPES || holders.length < 2) return holders;
  return [{ name: holders[0].name, part: holders.reduce((total, { part }) => total + part, 0) }];
}
