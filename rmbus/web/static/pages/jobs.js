// All jobs, by how they stand.

import { address, linkTo } from "../address.js";
import { byUrgency, isLive, useFailures, useSelection } from "../data/selection.js";
import { html, useMemo } from "../html.js";
import { FilterBox, Nothing } from "../parts/filter-box.js";
import { JobTable } from "../parts/job-table.js";
import { Card, Choices, Page, Problem } from "../parts/layout.js";
import { count } from "../words/amounts.js";

const VIEWS = {
  live: "Waiting and running",
  waiting: "Waiting",
  running: "Running",
  failed: "Failed",
  ended: "Just ended",
};

export default function JobsPage() {
  const { work } = useSelection();
  const { failures, error } = useFailures();
  const view = address.choice("show", VIEWS);
  const rows = useMemo(() => {
    if (view === "failed") return failures;
    if (view === "ended") return work.filter((each) => !isLive(each));
    return view === "live" ? byUrgency(work) : work.filter((each) => each.status === view);
  }, [view, work, failures]);
  const history = linkTo("history", "", { status: view === "failed" ? "failed" : "" });
  return html`
    <${Page} title="Jobs" tools=${html`<${FilterBox} />`}>
      <${Card} title=${VIEWS[view]} note=${count(rows.length)}
        tools=${html`<${Choices} name="show" label="Status" of=${VIEWS} />`}>
        ${view === "failed" && html`<${Problem} error=${error} />`}
        <${JobTable} work=${rows} empty=${html`<${Nothing} what="job" otherwise="There are none." />`} />
        ${["failed", "ended"].includes(view) && html`
          <p class="quiet">Older ones are in the <a href=${history}>history</a>.</p>
        `}
      <//>
    <//>
  `;
}
