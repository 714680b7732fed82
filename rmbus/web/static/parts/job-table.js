// A list of work: what it is, where it runs, and why it waits or has failed.

import { APPS_OWNER } from "../address.js";
import { feed } from "../data/feed.js";
import { useQuery } from "../data/queries.js";
import { keyOf } from "../data/things.js";
import { html } from "../html.js";
import { count } from "../words/amounts.js";
import { between, millisecondsOf, when } from "../words/times.js";
import { JobLink, NodeLinks, Sentence, Status, UserLink } from "./names.js";
import { Table, pageOf } from "./table.js";

export function JobTable({ work, empty, size = 50, parameter, without = [] }) {
  const estimates = useEstimates(pageOf(work, size, parameter).rows);
  const columns = [
    [
      "Job",
      (each) => html`<${JobLink} job=${each} />${each.kind !== "job" && html` <span class="tag">${each.kind}</span>`}`,
      "lead",
    ],
    ["Status", (each) => html`<${Status} of=${each.status} />`, "bare"],
    ["User", (each) => html`<${UserLink} name=${each.user} />`, "bare"],
    ["Tasks", (each) => progress(each)],
    ["Nodes", (each) => each.nodeNames.length > 0 && html`<${NodeLinks} names=${each.nodeNames} most=${2} />`],
    ["Since", (each) => each.since && when(each.since), "quiet"],
    ["Why", (each) => why(each, estimates.get(each.id)), "prose"],
  ].filter(([title]) => !without.includes(title));
  const toneOf = (each) => (["failed", "refused"].includes(each.status) ? "bad" : "");
  return html`<${Table} ...${{ columns, rows: work, keyOf, toneOf, empty, size, parameter }} />`;
}

// The master works out when jobs should start only if somebody asks.
function useEstimates(shown) {
  const ids = shown.filter((each) => each.status === "waiting" && each.owner === APPS_OWNER).map((each) => each.id);
  const { reply } = useQuery(ids.length > 0 && { type: "query_apps", ids }, { seconds: 30 });
  return new Map(reply?.apps.map((app) => [app.id, app.estimate]));
}

function progress({ tasks, owner, status, held, wanted }) {
  if (owner !== APPS_OWNER) return status !== "finished" && `${count(held)} of ${count(wanted)}`;
  if (!tasks) return false;
  const [number, word] = tasks.succeeded ? [tasks.succeeded, "done"] : [tasks.running, "running"];
  const ofAll = (part) => `${count(part)} of ${count(tasks.total)}`;
  if (!number && tasks.failed) return html`<span class="bad">${ofAll(tasks.failed)} failed</span>`;
  const going = number ? `${ofAll(number)} ${word}` : count(tasks.total);
  const failed = tasks.failed > 0 && html`, <span class="bad">${count(tasks.failed)} failed</span>`;
  return html`${going}${failed}`;
}

function why({ reason, estimate, status }, asked) {
  const start = (estimate ?? (status === "waiting" ? asked : null))?.start;
  return reason && html`${start && html`<b>${shouldStart(start)}</b> `}<${Sentence} text=${reason.message} />`;
}

export function shouldStart(start) {
  return millisecondsOf(start) > feed.now
    ? `Should start by ${when(start)}, in ${between(feed.now, start)}.`
    : "Should start now.";
}
