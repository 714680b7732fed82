// A job's tasks: how far they have come, how they have failed, and each attempt.

import { address } from "../address.js";
import { feed } from "../data/feed.js";
import { html } from "../html.js";
import { count, percent, plural, quantity } from "../words/amounts.js";
import { ending, endingInFull, statusOfAttempt } from "../words/causes.js";
import { between, when } from "../words/times.js";
import { Card } from "./layout.js";
import { Name, NodeLink, Status } from "./names.js";
import { Table } from "./table.js";

const TONES = { succeeded: "good", failed: "bad", running: "held", cancelled: "out", waiting: "free" };
const ORDER = ["failed", "running", "stopped", "succeeded"];

export function Progress({ counts }) {
  const present = Object.keys(TONES).filter((status) => counts[status]);
  const piece = (status) =>
    html`<i class=${TONES[status]} style=${{ width: percent(counts[status] / counts.total) }}></i>`;
  const item = (status) =>
    html`<li><span class="swatch ${TONES[status]}"></span>${count(counts[status])} ${status}</li>`;
  return html`
    <div class="meter tall">${present.map(piece)}</div>
    <ul class="legend">${present.map(item)}</ul>
  `;
}

// With `mayRead`, a task links to its output.
const taskLink = ({ task, attempt }, text, mayRead) =>
  mayRead ? html`<a href=${address.with({ task, attempt })}>${text}</a>` : text;

export function Failures({ app, mayRead }) {
  const columns = [
    ["Cause", ending, "lead"],
    ["Count", (group) => plural(group.count, "task"), "bare"],
    ["Tasks", (group) => html`<${Name} of=${group.tasks} />`],
    ["First", (group) => taskLink(group, `Task ${group.task}`, mayRead), "rest"],
  ];
  return html`
    <${Card} title="Failures" tone="bad"><${Table} columns=${columns} rows=${app.failures} parameter="failures" /><//>
  `;
}

export function Tasks({ app, mayRead }) {
  const { counts, tasks = [], attempts = 0 } = app;
  const rank = (each) => ORDER.indexOf(statusOfAttempt(each));
  const rows = tasks.toSorted((a, b) => rank(a) - rank(b) || a.task - b.task || b.attempt - a.attempt);
  const columns = [
    [
      "Task",
      (each) => [
        taskLink(each, `Task ${each.task}`, mayRead),
        each.attempt > 1 && html` <small>attempt ${each.attempt}</small>`,
      ],
      "lead",
    ],
    ["Status", (each) => html`<${Status} of=${statusOfAttempt(each)} />`, "bare"],
    ["Node", (each) => html`<${NodeLink} name=${each.node} />`],
    ["Started", (each) => when(each.started), "quiet"],
    ["Ran for", (each) => between(each.started, each.ended ?? feed.now)],
    ["Peak memory", (each) => each.peak_memory_mb > 0 && quantity("memory_mb", each.peak_memory_mb), "quiet"],
    ["Cause", (each) => each.cause && endingInFull(each), "prose"],
  ];
  const note =
    tasks.length < attempts ? `${count(tasks.length)} of ${plural(attempts, "attempt")}; the history has all` : null;
  return html`
    <${Card} title="Tasks" note=${note}>
      ${counts.total > 1 && html`<${Progress} counts=${counts} />`}
      <${Table} columns=${columns} rows=${rows} keyOf=${(each) => `${each.task}.${each.attempt}`} size=${15}
        empty="No task has started." />
    <//>
  `;
}
