// When will nodes be free, and what is to start on them?

import { feed } from "../data/feed.js";
import { useSelection } from "../data/selection.js";
import { html } from "../html.js";
import { FilterBox, Nothing } from "../parts/filter-box.js";
import { Card, Empty, Page, Problem } from "../parts/layout.js";
import { JobLink, Name, NodeLinks, UserLink } from "../parts/names.js";
import { Schedule, SpanChoices, useAgenda, workOf } from "../parts/schedule.js";
import { Pager, Table, pageOf } from "../parts/table.js";
import { describe, plural } from "../words/amounts.js";
import { millisecondsOf, when } from "../words/times.js";

const NODES_ON_A_PAGE = 40;
const COLUMNS = [
  ["What", (each) => (each.job ? html`<${JobLink} job=${each.job} />` : html`<${Name} of=${each.title} />`), "lead"],
  ["Kind", (each) => html`<span class="tag">${each.kind}</span>`, "bare"],
  ["User", (each) => each.user && html`<${UserLink} name=${each.user} />`, "bare"],
  ["From", (each) => when(each.start)],
  ["Until", (each) => (each.end ? when(each.end) : "no limit")],
  ["Nodes", nodesOf],
  ["Room", (each) => describe(each.resources), "quiet"],
];

export default function TimelinePage() {
  const { nodes } = useSelection();
  const { reply: agenda, error } = useAgenda();
  const page = pageOf(nodes, NODES_ON_A_PAGE);
  return html`
    <${Page} title="Timeline" tools=${html`<${FilterBox} />`}>
      <${Problem} error=${error} />
      <${Card} title="Coming up" note="in the whole cluster">
        <${Table} columns=${COLUMNS} rows=${comingUp(agenda)} size=${8} parameter="coming"
          empty="No start is planned, and nothing is booked." />
      <//>
      <${Card} title="Nodes" tools=${html`<${SpanChoices} />`}>
        ${nodes.length
          ? html`<${Schedule} nodes=${page.rows} agenda=${agenda} />`
          : html`<${Empty}><${Nothing} what="node" otherwise="There are none." /><//>`}
        <${Pager} page=${page} />
      <//>
    <//>
  `;
}

// A plan names its nodes, and a booking only counts them.
function nodesOf({ nodes, ranges }) {
  if (Array.isArray(nodes)) return html`<${NodeLinks} names=${nodes} />`;
  return html`${plural(nodes, "node")}${ranges && html`: <${Name} of=${ranges.join(", ")} />`}`;
}

function comingUp({ plans = [], bookings = [] } = {}) {
  const ofBooking = (booking) => {
    const [job, window] = [booking.work && workOf(undefined, booking.work), feed.picture.windows.get(booking.id)];
    if (job) return { ...booking, kind: "reservation", job, user: job.user };
    return { ...booking, kind: "maintenance", title: window?.reason || booking.id, user: window?.by, ranges: window?.nodes };
  };
  const starts = plans.map((plan) => ({ ...plan, kind: "planned start", job: workOf(plan.owner, plan.id) }));
  return [...starts, ...bookings.map(ofBooking)].sort((a, b) => millisecondsOf(a.start) - millisecondsOf(b.start));
}
