// What classes and users hold and are entitled to. A full bar is the whole cluster.

import { feed } from "../data/feed.js";
import { html } from "../html.js";
import { describe, dominantShare, percent } from "../words/amounts.js";
import { inWords } from "../words/causes.js";
import { colourOf } from "../words/colours.js";
import { Name, UserLink } from "./names.js";
import { Table } from "./table.js";
import { useCapacity } from "./totals.js";

const LEAST_USAGE_SHOWN = 0.00005; // Less would read as 0.00%.

export const SHARES_NOTE = "the bar is what is held of the cluster, the mark what is entitled";

// Each class with those of its users that pass `isShown`, the largest holder first.
export function Shares({ isShown, withClasses = true, brief, ...more }) {
  const capacity = useCapacity();
  const part = (amounts) => Math.min(dominantShare(amounts, capacity), 1);
  const rows = (feed.load?.classes ?? []).flatMap((owner) => {
    const users = owner.users.filter((user) => isShown(user, owner)).sort((a, b) => part(b.held) - part(a.held));
    const hasRow = withClasses && (users.length || isShown(owner, owner));
    return [...(hasRow ? [{ ...owner, isClass: true, owner }] : []), ...users.map((user) => ({ ...user, owner }))];
  });
  const ofClass = ({ owner }) => html`<b><${Name} of=${owner.name} /></b> <small>${inWords(owner.policy)}</small>`;
  const ofUser = ({ name }) => html`<span class="indented"><${UserLink} name=${name} /></span>`;
  const bar = (row) => html`
    <div class="meter share">
      <i style=${{ width: percent(part(row.held)), background: row.isClass ? "var(--quiet)" : colourOf(row.name) }}></i>
      ${part(row.entitled) > 0 && html`<b style=${{ left: percent(part(row.entitled)) }}></b>`}
    </div>
  `;
  const columns = [
    withClasses
      ? ["Class and user", (row) => (row.isClass ? ofClass(row) : ofUser(row)), "lead"]
      : ["Class", ofClass, "lead"],
    ["Share", bar, "gauge"],
    ["Held", (row) => describe(row.held)],
    !brief && ["Entitled", (row) => describe(row.entitled)],
    !brief && ["Wanted", (row) => describe(row.wanted), "quiet"],
    !brief && ["Used lately", (row) => row.usage >= LEAST_USAGE_SHOWN && percent(row.usage), "quiet"],
  ].filter(Boolean);
  const keyOf = (row) => JSON.stringify([row.owner.name, row.name, row.isClass]);
  return html`<${Table} ...${{ columns, rows, keyOf }} parameter="shares" ...${more} />`;
}
