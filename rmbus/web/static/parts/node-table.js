// A list of nodes, with who took each out of use, why, and until when.

import { html } from "../html.js";
import { describe } from "../words/amounts.js";
import { outagesOf } from "../words/causes.js";
import { Name, NodeLink, Status } from "./names.js";
import { Holders } from "./node-map.js";
import { Table } from "./table.js";

const COLUMNS = [
  ["Node", (node) => html`<${NodeLink} name=${node.name} />`, "lead"],
  ["Status", (node) => html`<${Status} of=${node.status} />`, "bare"],
  ["Pool", (node) => html`<${Name} of=${node.pool} />`, "quiet"],
  ["Load", (node) => html`<${Holders} node=${node} />`, "gauge"],
  ["Held", (node) => describe(node.held)],
  ["Capacity", (node) => describe(node.capacity), "quiet"],
  ["Why", (node) => outagesOf(node).join(" ") || null, "prose"],
];

export function NodeTable({ nodes, without = [], ...more }) {
  const columns = COLUMNS.filter(([title]) => !without.includes(title));
  return html`<${Table} columns=${columns} rows=${nodes} keyOf=${(node) => node.name} ...${more} />`;
}
