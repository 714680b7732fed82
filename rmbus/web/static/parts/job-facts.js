// All else that is known of a job. The master gives its command and its folder only to its owner and to admins.

import { feed } from "../data/feed.js";
import { html } from "../html.js";
import { describe, quantity } from "../words/amounts.js";
import { between, span, when } from "../words/times.js";
import { Card, Facts } from "./layout.js";
import { JobLink, NodeLink, NodeLinks, joined } from "./names.js";

// As a shell would need it.
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

export function JobFacts({ app }) {
  const time = (moment) => moment && when(moment);
  const job = (id, name) => id && html`<${JobLink} job=${{ id, name }} />`;
  const code = (text) => text && html`<code>${text}</code>`;
  const listed = (items, show) => items?.length > 0 && joined(items.map(show));
  const facts = {
    Class: app.class,
    [app.kind === "reservation" ? "Each place" : "Each task"]:
      Object.values(app.resources).some(Boolean) && describe(app.resources),
    "Time limit": app.time_limit && span(app.time_limit),
    Submitted: time(app.submitted),
    "May begin": time(app.begin),
    Started: time(app.started),
    Ended: time(app.ended),
    "Ran for": app.started && between(app.started, app.ended ?? feed.now),
    Expires: !app.ended && time(app.expires),
    "Exit code": app.exit_code,
    "Peak memory": app.peak_memory_mb && quantity("memory_mb", app.peak_memory_mb),
    "Held by": !app.ended && app.held_by,
    Inside: job(app.reservation, "reservation") ?? job(app.step?.job),
    "Submitted by": job(app.parent),
    Nodes: app.nodes.length > 0 && html`<${NodeLinks} names=${app.nodes} most=${20} />`,
    Avoids: listed(app.avoided, ({ node, until }) => html`<${NodeLink} name=${node} /> until ${when(until)}`),
    "Listens at": listed(app.endpoints, (each) => each.address),
    Tags: app.tags.join(", "),
    Notes: listed(Object.entries(app.notes ?? {}), (note) => note.join("=")),
    Folder: code(app.folder),
    "Output file": code(app.output),
    "Error file": app.error !== app.output && code(app.error),
  };
  return html`
    <${Card} title="Details" note=${app.id}>
      ${app.command?.length > 0 && html`
        <pre class="command" tabindex="0" role="group" aria-label="Command">${app.command.map(quoted).join(" ")}</pre>
      `}
      <${Facts} of=${facts} />
    <//>
  `;
}
