// One job: how it stands and why, its tasks, its output, and what its owner can do about it.

import { APPS_OWNER, address, linkTo, linkToJob } from "../address.js";
import { account } from "../data/account.js";
import { feed } from "../data/feed.js";
import { useQuery } from "../data/queries.js";
import { Work, keyOf, numberOf } from "../data/things.js";
import { html, useEffect, useMemo, useState } from "../html.js";
import { AskingButton, useActions } from "../parts/actions.js";
import { linkToSignIn } from "../parts/header.js";
import { JobFacts } from "../parts/job-facts.js";
import { JobTable } from "../parts/job-table.js";
import { Card, Empty, Facts, Notice, Page, Problem } from "../parts/layout.js";
import { JobLink, NodeLinks, Sentence, Status, UserLink } from "../parts/names.js";
import { Output } from "../parts/output.js";
import { Failures, Tasks } from "../parts/tasks.js";
import { Waiting } from "../parts/waiting.js";
import { count, describe, sum } from "../words/amounts.js";

export default function JobPage({ name }) {
  const owner = address.get("owner", APPS_OWNER);
  const isSubmitted = owner === APPS_OWNER && !feed.picture.work.get(keyOf({ id: name }))?.isAsk;
  return isSubmitted ? html`<${SubmittedJob} id=${name} />` : html`<${OrchestratedWork} owner=${owner} id=${name} />`;
}

function SubmittedJob({ id }) {
  const [wholeId, setWholeId] = useState(id); // The address may have only its number.
  const live = feed.picture.work.get(keyOf({ id: wholeId }));
  const news = JSON.stringify([live?.status, live?.tasks, live?.reason?.code, live?.since]);
  const { reply, error } = useQuery({ type: "query_app", id }, { seconds: 5, news });
  const [act, outcome] = useActions();
  const app = reply?.app;
  const isOneTask = app?.task !== undefined; // Its address, as in 12.3, leads to its job's page.
  useEffect(() => void (isOneTask && location.replace(linkToJob(app, { task: app.task }))), [isOneTask]);
  if (!app || isOneTask) return html`<${Unknown} id=${id} error=${error} />`;
  if (app.id !== wholeId) setWholeId(app.id);

  const isOwn = account.user === app.user || feed.isAdmin;
  const hasOutput = app.tasks?.length > 0;
  const about = html`${app.step ? "step" : app.kind} ${numberOf(app.id)} of <${UserLink} name=${app.user} />`;
  return html`
    <${Page} title=${app.name} badge=${html`<${Status} of=${app.status} />`} about=${about}
      tools=${isOwn && html`<${Actions} app=${app} act=${act} />`}>
      ${outcome}
      <${Problem} error=${error} />
      ${app.reason && html`<${Why} app=${app} />`}
      ${app.failures?.length > 0 && app.counts.total > 1 && html`<${Failures} app=${app} mayRead=${isOwn} />`}
      <${JobFacts} app=${app} />
      ${hasOutput && isOwn && html`<${Output} app=${app} />`}
      ${hasOutput && !account.user && html`
        <${Card} title="Output"><${Empty}>Its owner can <a href=${linkToSignIn()}>sign in</a> to read it.<//><//>
      `}
      ${app.kind !== "reservation" && html`<${Tasks} app=${app} mayRead=${isOwn} />`}
      <${Inside} app=${app} />
    <//>
  `;
}

function Why({ app }) {
  if (app.counts.waiting && !app.ended) {
    return html`<${Waiting} work=${{ ...app, owner: APPS_OWNER }} inside=${app.reservation ?? app.step} />`;
  }
  return html`<${Notice} tone=${app.status === "failed" ? "bad" : ""}><${Sentence} text=${app.reason.message} /><//>`;
}

function Unknown({ id, error }) {
  const isGone = error?.code === "not_found";
  return html`
    <${Page} title="Job ${numberOf(id) ?? id}">
      <${Problem} error=${error} />
      ${isGone && !account.user && html`<p><a href=${linkToSignIn()}>Sign in</a> to look for it in the history.</p>`}
    <//>
  `;
}

function Actions({ app, act }) {
  const { id, kind, status, ended, held_by: holder, counts } = app;
  const button = (type, label) => html`<button onClick=${() => act({ type, id })}>${label}</button>`;
  const hasProgram = kind !== "reservation" && !app.step;
  const mayRerun = kind === "job" && !app.step && (status === "failed" || (!ended && counts.failed > 0));
  return html`
    ${mayRerun && button("rerun", counts.total > 1 ? "Rerun failed tasks" : "Rerun")}
    ${!ended && hasProgram && (holder ? button("release", "Release") : button("hold", "Hold"))}
    ${!ended && html`
      <${AskingButton} label="Cancel" question="Cancel ${kind} ${numberOf(id)}?" answer="Cancel it"
        onConfirm=${() => act({ type: "cancel", id })}>
        <p>All that it runs is stopped, and it can't be rerun.</p>
      <//>
    `}
  `;
}

// A job's steps, the work in a reservation, or an application master's asks.
function Inside({ app }) {
  const { picture } = feed;
  const guests = useMemo(
    () => [...picture.work.values()].filter((each) => each.inside === app.id).reverse(),
    [picture.version],
  );
  const { reply } = useQuery(app.has_steps && { type: "query_apps", steps_of: app.id, limit: 200 }, { seconds: 5 });
  const work = reply ? [...reply.apps.map(Work.ofApp), ...guests.filter((each) => each.kind !== "step")] : guests;
  return work.length > 0 && html`
    <${Card} title="Inside it" note=${count(work.length)}>
      <${JobTable} work=${work} size=${15} parameter="inside" without=${["User"]} />
    <//>
  `;
}

// rmbus only grants its room, so the state stream has all that is known of it.
function OrchestratedWork({ owner, id }) {
  const work = feed.picture.work.get(keyOf({ owner, id }));
  if (!work) {
    const history = html`<a href=${linkTo("history", "", { id })}>history</a>`;
    const gone = html`There is no such work now. It may be in the ${history}.`;
    return html`<${Page} title=${id}><${Empty}>${feed.picture.time ? gone : "Waiting for the head."}<//><//>`;
  }
  const facts = {
    Orchestrator: !work.inside && owner,
    "Part of": work.inside && html`<${JobLink} job=${{ id: work.inside }} />`,
    Class: work.class,
    Processes: `${count(work.held)} of ${count(work.wanted)}`,
    Holds: describe(sum([...work.allocations.values()].map((each) => each.resources))),
    Nodes: work.nodeNames.length > 0 && html`<${NodeLinks} names=${work.nodeNames} most=${100} />`,
  };
  return html`
    <${Page} title=${id} badge=${html`<${Status} of=${work.status} />`}
      about=${html`work of <${UserLink} name=${work.user} />`}>
      ${work.reason && html`<${Waiting} work=${work} />`}
      <${Card} title="Details"><${Facts} of=${facts} /><//>
    <//>
  `;
}
