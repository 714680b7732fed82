// Searching the work that has ended. The search is in the address.

import { address, linkTo } from "../address.js";
import { account } from "../data/account.js";
import { useQuery } from "../data/queries.js";
import { html } from "../html.js";
import { Card, Choices, Empty, Page, Problem } from "../parts/layout.js";
import { JobLink, NodeLinks, Sentence, Status, UserLink } from "../parts/names.js";
import { SignInForm } from "../parts/sign-in-form.js";
import { Table } from "../parts/table.js";
import { Gaps } from "../parts/usage.js";
import { ending } from "../words/causes.js";
import { between, when } from "../words/times.js";

const ON_A_PAGE = 50;
const LEVELS = { work: "Jobs", attempt: "Tasks" };
const STATUSES = ["failed", "succeeded", "cancelled", "requeued", "refused", "finished"];
const NO_RANGES = { message: "Ranges of nodes can't be searched here. Give whole names, as in n01, n02." };
// Each parameter of the address, with its label and the request's list.
const NAMES = {
  name: ["Name", "names"],
  id: ["Id", "ids"],
  user: ["User", "users"],
  node: ["Node", "nodes"],
  class: ["Class", "classes"],
  tag: ["Tag", "tags"],
};
const COLUMNS = [
  ["Job", job, "lead"],
  ["Status", (record) => html`<${Status} of=${record.status} />`, "bare"],
  ["User", (record) => html`<${UserLink} name=${record.user} />`, "bare"],
  ["Nodes", (record) => record.nodes && html`<${NodeLinks} names=${record.nodes} most=${2} />`],
  ["Ended", (record) => when(record.ended), "quiet"],
  ["Ran for", (record) => record.started && between(record.started, record.ended)],
  ["Cause", cause, "prose"],
];

export default function HistoryPage() {
  const form = html`<${SignInForm} purpose="to search the history" />`;
  return html`<${Page} title="History">${account.user ? html`<${Search} /><${Found} />` : form}<//>`;
}

function Search() {
  const onSubmit = (event) => {
    event.preventDefault();
    location.hash = linkTo("history", "", {
      ...Object.fromEntries(new FormData(event.target)),
      level: address.get("level"),
    });
  };
  const input = (name, label, type = "text") =>
    html`<label>${label}<input name=${name} type=${type} defaultValue=${address.get(name)} autocomplete="off" /></label>`;
  const option = (status) =>
    html`<option value=${status} defaultSelected=${status === address.get("status")}>${status || "any"}</option>`;
  return html`
    <form key=${location.hash} class="card search" role="search" onSubmit=${onSubmit}>
      ${Object.entries(NAMES).map(([name, [label]]) => input(name, label))}
      <label>Status<select name="status">${["", ...STATUSES].map(option)}</select></label>
      ${input("from", "Ended from", "date")}${input("to", "Ended up to", "date")}
      <button class="solid">Search</button>
    </form>
  `;
}

function Found() {
  const hasRange = /[[\]]/.test(address.get("node"));
  const { reply, error = hasRange ? NO_RANGES : null } = useQuery(!hasRange && request());
  const isFirst = !address.get("after");
  const toneOf = (record) => (record.status === "failed" ? "bad" : "");
  return html`
    <${Card} title="Found" note="the last to end first"
      tools=${html`<${Choices} name="level" label="Level" of=${LEVELS} />`}>
      <${Problem} error=${error} />
      <${Gaps} of=${reply?.gaps} />
      ${reply && html`
        <${Table} columns=${COLUMNS} rows=${reply.records} toneOf=${toneOf} size=${ON_A_PAGE}
          empty="Nothing matches. Names must be whole." />
      `}
      ${!reply && !error && html`<${Empty}>Searching.<//>`}
      <nav class="pager" aria-label="Pages">
        ${!isFirst && html`<a href=${address.with({ after: "" })}>Newest</a>`}
        ${reply?.next && html`<a href=${address.with({ after: reply.next })}>Older</a>`}
      </nav>
    <//>
  `;
}

function request() {
  // Only ids and nodes' names can have no comma or space, so only they can be given several at a time.
  const listed = (name) =>
    (["id", "node"].includes(name) ? address.get(name).split(/[\s,]+/) : [address.get(name).trim()]).filter(Boolean);
  return {
    type: "query_history",
    level: address.choice("level", LEVELS),
    ...Object.fromEntries(Object.entries(NAMES).map(([name, [, field]]) => [field, listed(name)])),
    statuses: listed("status"),
    since: midnight(address.get("from"), 0),
    until: midnight(address.get("to"), 1),
    after: address.get("after") || null,
    limit: ON_A_PAGE,
  };
}

// In the reader's zone, so many days after the date. Null if there is no date.
function midnight(date, days) {
  const time = new Date(`${date}T00:00`);
  time.setDate(time.getDate() + days);
  return /^\d{4}-\d\d-\d\d$/.test(date) ? time.toJSON() : null;
}

function job(record) {
  const { task, attempt } = record;
  const which = task >= 0 && html` <small>task ${task}</small>`;
  return html`<${JobLink} job=${record} parameters=${{ task, attempt }} />${which}`;
}

function cause(record) {
  if (record.level === "work") return record.message && html`<${Sentence} text=${record.message} />`;
  return record.cause && `${ending(record)}${record.message ? `: ${record.message}` : ""}`;
}
