// One node: whether it is in use and why not, what runs on it, and what is planned for it.

import { linkTo } from "../address.js";
import { feed } from "../data/feed.js";
import { useQuery } from "../data/queries.js";
import { byUrgency, useFailures } from "../data/selection.js";
import { html, useMemo } from "../html.js";
import { AskingButton, useActions } from "../parts/actions.js";
import { Events } from "../parts/heads.js";
import { JobTable } from "../parts/job-table.js";
import { Card, Empty, Facts, Notice, Page } from "../parts/layout.js";
import { JobLink, Status, joined } from "../parts/names.js";
import { Schedule, SpanChoices, useAgenda } from "../parts/schedule.js";
import { Tile } from "../parts/totals.js";
import { amountOf, count, quantity } from "../words/amounts.js";
import { outagesOf } from "../words/causes.js";
import { when } from "../words/times.js";

const TITLES = new Map([
  ["cpu", "Cores"],
  ["memory_mb", "Memory"],
  ["gpu", "GPUs"],
]);

export default function NodePage({ name }) {
  const node = feed.picture.nodes.get(name);
  if (node) return html`<${KnownNode} node=${node} />`;
  const words = feed.picture.time ? "There is no such node." : "Waiting for the head.";
  return html`<${Page} title=${name}><${Empty}>${words}<//><//>`;
}

function KnownNode({ node }) {
  const { name } = node;
  const { picture } = feed;
  const details = useQuery({ type: "query_occupancy", nodes: [name] }, { seconds: 5 }).reply?.nodes[0] ?? {};
  const work = useMemo(
    () => byUrgency([...picture.work.values()].filter((each) => each.nodeNames.includes(name))),
    [picture.version],
  );
  const failures = useFailures({ nodes: [name] }).failures;
  const agenda = useAgenda().reply;
  const [act, outcome] = useActions();
  const facts = {
    Pool: node.pool,
    Rack: details.rack,
    Labels: Object.entries(details.labels ?? {})
      .map((label) => label.join("="))
      .join(", "),
    "Limits kept by": details.limits,
    "Next maintenance": details.next_window && when(details.next_window),
    "Avoided by": details.avoided_by && joined(details.avoided_by.map((id) => html`<${JobLink} job=${{ id }} />`)),
  };
  const history = html`<a href=${linkTo("history", "", { node: name, level: "attempt" })}>All that ran here</a>`;
  return html`
    <${Page} title=${name} badge=${html`<${Status} of=${node.status} />`} about="node"
      tools=${feed.isAdmin && html`<${Actions} node=${node} act=${act} />`}>
      ${outcome}
      ${outagesOf(node).map((text) => html`<${Notice} tone=${node.status === "lost" ? "bad" : "warn"}>${text}<//>`)}
      <div class="totals">${Object.keys(node.capacity)
        .filter((each) => node.capacity[each])
        .map((each) => tileOf(node, each, details.used))}</div>
      <${Card} title="Work on it" note=${count(work.length)} tools=${history}>
        <${JobTable} work=${work} size=${15} empty="Nothing runs on it." />
      <//>
      <${Card} title="Timeline" tools=${html`<${SpanChoices} />`}><${Schedule} nodes=${[node]} agenda=${agenda} /><//>
      ${failures.length > 0 && html`
        <${Card} title="Failed jobs that ran here" tone="bad">
          <${JobTable} work=${failures} size=${5} parameter="failed" without=${["Tasks", "Nodes"]} />
        <//>
      `}
      <div class="columns">
        <${Card} title="Details"><${Facts} of=${facts} /><//>
        <${Events} about=${(event) => event.node === name || event.message?.split(/[\s,;:]+/).includes(name)} />
      </div>
    <//>
  `;
}

function tileOf(node, resource, used = {}) {
  const [held, capacity] = [amountOf(node.held, resource), node.capacity[resource]];
  const show = (amount) => quantity(resource, amount);
  const [rest, isOnline] = [Math.max(capacity - held, 0), node.status === "online"];
  const measured = Object.hasOwn(used, resource) ? ` · ${show(used[resource])} really used` : "";
  const note = `${show(rest)} ${isOnline ? "free" : "out of use"}${measured}`;
  const parts = [
    [held, "held"],
    [rest, isOnline ? "free" : "out"],
  ];
  const title = TITLES.get(resource) ?? resource;
  return html`<${Tile} ...${{ title, note, parts }} figure=${show(held)} unit="held of ${show(capacity)}" />`;
}

function Actions({ node, act }) {
  const nodes = [node.name];
  const drain = ({ reason, deadline }) => act({ type: "vary_off", nodes, reason, deadline: deadline.trim() || null });
  return html`
    ${(node.varied_off || node.status === "unhealthy") && html`
      <button onClick=${() => act({ type: "vary_on", nodes })}>Restore</button>
    `}
    ${!node.varied_off && html`
      <${AskingButton} label="Drain" question="Drain this node?" answer="Drain it" onConfirm=${drain}>
        <label>Reason<input name="reason" maxlength="1000" autocomplete="off" /></label>
        <label>Deadline<input name="deadline" defaultValue="7d" autocomplete="off" /></label>
        <small>It takes no new work, and what still runs at the deadline is evicted.</small>
        <small>With no deadline, preemptable work leaves now and the rest runs to its end.</small>
      <//>
    `}
  `;
}
