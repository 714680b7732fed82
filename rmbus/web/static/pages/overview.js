// Is the cluster well, what needs looking at, and who has it?

import { address, linkTo } from "../address.js";
import { feed } from "../data/feed.js";
import { byUrgency, useFailures, useFilter, useSelection } from "../data/selection.js";
import { html, useMemo } from "../html.js";
import { FilterBox, Nothing } from "../parts/filter-box.js";
import { Events, Heads, Warnings } from "../parts/heads.js";
import { JobTable } from "../parts/job-table.js";
import { Card, Page } from "../parts/layout.js";
import { NodeMap } from "../parts/node-map.js";
import { NodeTable } from "../parts/node-table.js";
import { SHARES_NOTE, Shares } from "../parts/shares.js";
import { Totals } from "../parts/totals.js";
import { count } from "../words/amounts.js";

const RECENT_MS = 3 * 86_400_000; // So that Friday's failure is there on Monday.
const FEW = 5;

export default function OverviewPage() {
  const filter = useFilter();
  const { nodes, work } = useSelection();
  const [live, out] = useMemo(() => [byUrgency(work), nodes.filter((node) => node.status !== "online")], [work, nodes]);
  const failures = useFailures().failures.filter((each) => feed.now - Date.parse(each.since) < RECENT_MS);
  const users = useMemo(() => new Set(live.map((each) => each.user)), [live]);
  const hasShare = (each, owner) => users.has(each.name) || filter.passes(each.name, owner.name, owner.pool);
  const all = (section, show) => html`<a href=${linkTo(section, "", { q: address.get("q"), show })}>See all</a>`;
  return html`
    <${Page} title="Overview" tools=${html`<${FilterBox} />`}>
      <${Warnings} />
      <${Totals} />
      ${failures.length > 0 && html`
        <${Card} title="Failed lately" note=${count(failures.length)} tone="bad" tools=${all("jobs", "failed")}>
          <${JobTable} work=${failures} size=${FEW} parameter="failed" without=${["Tasks", "Nodes"]} />
        <//>
      `}
      <${NodeMap} nodes=${nodes} />
      ${out.length > 0 && html`
        <${Card} title="Out of use" note=${count(out.length)} tools=${all("nodes", "out")}>
          <${NodeTable} nodes=${out} size=${FEW} parameter="out" without=${["Pool", "Load", "Capacity"]} />
        <//>
      `}
      <${Card} title="Waiting and running" note=${count(live.length)} tools=${all("jobs")}>
        <${JobTable} work=${live} size=${12}
          empty=${html`<${Nothing} what="job" otherwise="Nothing waits or runs." />`} />
      <//>
      <div class="columns">
        <${Card} title="Shares" note=${SHARES_NOTE}>
          <${Shares} brief size=${12} isShown=${hasShare} empty="No class or user to show." />
        <//>
        <div class="stack"><${Events} /><${Heads} /></div>
      </div>
    <//>
  `;
}
