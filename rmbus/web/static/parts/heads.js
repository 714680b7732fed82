// The heads, what they warn of, and what has lately happened to them and to nodes.

import { feed } from "../data/feed.js";
import { html } from "../html.js";
import { count } from "../words/amounts.js";
import { inWords } from "../words/causes.js";
import { when } from "../words/times.js";
import { Card, Empty, Notice } from "./layout.js";
import { Name, NodeLink, Status } from "./names.js";
import { Table } from "./table.js";

const MOST_WARNINGS = 10;
const DEEDS = new Map([
  ["boot", "started"],
  ["shutdown", "stopped"],
  ["init_as_master", "began as the master"],
  ["init_as_backup", "began as a backup"],
  ["switch_to_master", "became the master"],
  ["switch_to_backup", "became a backup"],
  ["node_lost", "was lost"],
  ["node_returned", "came back"],
  ["node_removed", "was removed"],
  ["node_quarantined", "was taken out of use"],
]);
const COLUMNS = [
  ["Head", (head) => html`<${Name} of=${head.name} />`, "lead"],
  ["Role", (head) => html`<${Status} of=${head.role} />`, "bare"],
  ["Host", (head) => html`<${Name} of=${head.host} />`, "quiet"],
  ["Version", (head) => head.version, "quiet"],
  ["Lag", (head) => count(head.lag), "number"],
];

export function Heads() {
  const heads = feed.heads?.heads ?? [];
  return html`<${Card} title="Heads"><${Table} columns=${COLUMNS} rows=${heads} empty="Waiting for the head." /><//>`;
}

export function Warnings() {
  const { heads, load, picture } = feed;
  const ofHead = (head) =>
    [head.warning, ...(head.problems ?? [])].filter(Boolean).map((text) => `Head ${head.name}: ${text}`);
  const warnings = [
    ...(load?.ready === false ? ["The cluster is new, and is waiting for its nodes to report."] : []),
    ...(heads?.warnings ?? []),
    ...(heads?.heads ?? []).flatMap(ofHead),
    ...[...picture.orchestrators.values()]
      .filter((each) => each.silent)
      .map((each) => `Orchestrator ${each.name} is silent.`),
  ];
  const more = warnings.splice(MOST_WARNINGS).length;
  return [...warnings, ...(more ? [`And ${count(more)} more.`] : [])].map((text) => html`<${Notice}>${text}<//>`);
}

export function Events({ about = () => true }) {
  const events = feed.events.filter(about).reverse();
  const item = (event) => html`
    <li class=${event.event === "node_lost" || event.ok === false ? "bad" : ""}>
      <time>${when(event.time)}</time>
      <span>${sentence(event)}</span>
    </li>
  `;
  return html`
    <${Card} title="Events">
      ${feed.areEventsStopped && html`<${Notice}>Events are not arriving, so newer ones may be missing.<//>`}
      ${events.length
        ? html`<ol class="events" tabindex="0">${events.map(item)}</ol>`
        : html`<${Empty}>No recent events.<//>`}
    <//>
  `;
}

function sentence({ event, head, node, user, request, message }) {
  if (event === "admin") return html`<${Name} of=${user ?? "someone"} /> sent ${request}: ${message}`;
  const details = message && `: ${message}`;
  if (!node && !DEEDS.has(event)) return html`${inWords(event)}${details}`;
  const subject = node ? html`<${NodeLink} name=${node} />` : html`<${Name} of=${head} />`;
  return html`${subject} ${DEEDS.get(event) ?? inWords(event)}${details}`;
}
