// Every class and user, with their shares.

import { useFilter } from "../data/selection.js";
import { html } from "../html.js";
import { FilterBox, Nothing } from "../parts/filter-box.js";
import { Card, Page } from "../parts/layout.js";
import { SHARES_NOTE, Shares } from "../parts/shares.js";

export default function UsersPage() {
  const filter = useFilter();
  return html`
    <${Page} title="Users" tools=${html`<${FilterBox} />`}>
      <${Card} title="Shares" note=${SHARES_NOTE}>
        <${Shares} isShown=${(each, owner) => filter.passes(each.name, owner.name, owner.pool)}
          empty=${html`<${Nothing} what="class or user" otherwise="Waiting for the head." />`} />
      <//>
    <//>
  `;
}
