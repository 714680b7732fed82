// All nodes, as a map and as a list.

import { address } from "../address.js";
import { useSelection } from "../data/selection.js";
import { html, useMemo } from "../html.js";
import { FilterBox, Nothing } from "../parts/filter-box.js";
import { Card, Choices, Page } from "../parts/layout.js";
import { NodeMap } from "../parts/node-map.js";
import { NodeTable } from "../parts/node-table.js";
import { count } from "../words/amounts.js";

const VIEWS = { all: "All", idle: "Idle", out: "Out of use" };
const TESTS = {
  all: () => true,
  idle: (node) => node.status === "online" && !node.allocations.size,
  out: (node) => node.status !== "online",
};

export default function NodesPage() {
  const selection = useSelection();
  const view = address.choice("show", VIEWS);
  const nodes = useMemo(() => selection.nodes.filter(TESTS[view]), [selection, view]);
  return html`
    <${Page} title="Nodes" tools=${html`<${Choices} name="show" label="Status" of=${VIEWS} /><${FilterBox} />`}>
      ${nodes.length > 0 && html`<${NodeMap} nodes=${nodes} />`}
      <${Card} title="List" note=${count(nodes.length)}>
        <${NodeTable} nodes=${nodes} empty=${html`<${Nothing} what="node" otherwise="There are none." />`} />
      <//>
    <//>
  `;
}
