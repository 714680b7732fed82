// What a job waits for, and when it should start.

import { useQuery } from "../data/queries.js";
import { html } from "../html.js";
import { count, describe } from "../words/amounts.js";
import { objection } from "../words/causes.js";
import { span } from "../words/times.js";
import { shouldStart } from "./job-table.js";
import { Card, Facts } from "./layout.js";
import { JobLink, Sentence, UserLink } from "./names.js";

const MOST_NAMED = 8;
const AWAITED = {
  success: "to succeed",
  same_task: "task by task",
  end: "to end",
  failure: "to fail",
  start: "to start",
};

// `work` is a reply's app, or the picture's work.
export function Waiting({ work, inside }) {
  const { owner, id, reason, dependencies } = work;
  // Work inside a reservation or a job asks the scheduler for nothing, so it has nothing more to say.
  const { reply } = useQuery(!inside && { type: "explain", id, owner }, { seconds: 30, news: reason.code });
  const more = reply?.held < reply?.wanted ? reply : {};
  const estimate = work.estimate ?? more.estimate;
  const listed = (items, show) =>
    items?.length > 0 && html`<ul>${items.slice(0, MOST_NAMED).map((each) => html`<li>${show(each)}</li>`)}</ul>`;
  const facts = {
    "Waits for": listed(dependencies?.after, awaited),
    "Place in line": more.position && count(more.position),
    "Could start now": more.limit_to_start_now && `with a time limit of ${span(more.limit_to_start_now)}`,
    "Nodes ruled out": listed(more.rejected, ({ nodes, cause }) => `${count(nodes)} ${objection(cause)}`),
    "Room is held by": listed(more.holders, ({ user, held }) => html`<${UserLink} name=${user} /> (${describe(held)})`),
  };
  return html`
    <${Card} title=${work.status === "running" ? "Why it has no more" : "Why it waits"} tone="warn">
      <p class="lede"><${Sentence} text=${reason.message} /></p>
      ${estimate && html`
        <p>
          ${estimate.start && html`<b>${shouldStart(estimate.start)}</b> `}
          <span class="quiet">${estimate.assumes}</span>
        </p>
      `}
      <${Facts} of=${facts} />
    <//>
  `;
}

function awaited({ id, until = "success" }) {
  const [job, task] = id.split(".");
  return html`${task && `task ${task} of `}<${JobLink} job=${{ id: job }} /> ${AWAITED[until]}`;
}
