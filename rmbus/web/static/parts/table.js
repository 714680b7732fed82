// A table that shows a page of its rows at a time. On a phone each row becomes a few lines.

import { address } from "../address.js";
import { html } from "../html.js";
import { count } from "../words/amounts.js";
import { Empty } from "./layout.js";

// A column is [title, cell, class]. Two tables on one page need different `parameter`s for their page numbers.
export function Table({ columns, rows, keyOf, toneOf, empty, size = 50, parameter = "page" }) {
  if (!rows.length) return html`<${Empty}>${empty}<//>`;
  const page = pageOf(rows, size, parameter);
  const cell =
    (row) =>
    ([title, show, kind]) =>
      html`<td class=${kind} data-title=${title}>${show(row)}</td>`;
  const line = (row, index) =>
    html`<tr key=${keyOf?.(row) ?? index} class=${toneOf?.(row)}>${columns.map(cell(row))}</tr>`;
  return html`
    <table>
      <thead><tr>${columns.map(([title, , kind]) => html`<th class=${kind} scope="col">${title}</th>`)}</tr></thead>
      <tbody>${page.rows.map(line)}</tbody>
    </table>
    <${Pager} page=${page} />
  `;
}

export function pageOf(all, size, parameter = "page") {
  const last = Math.max(Math.ceil(all.length / size), 1);
  const number = Math.min(Math.max(parseInt(address.get(parameter)) || 1, 1), last);
  const start = (number - 1) * size;
  return { rows: all.slice(start, start + size), start, total: all.length, number, last, parameter };
}

export function Pager({ page: { rows, start, total, number, last, parameter } }) {
  const link = (to, text) =>
    to < 1 || to > last
      ? html`<span class="quiet">${text}</span>`
      : html`<a href=${address.with({ [parameter]: to })}>${text}</a>`;
  return last > 1 && html`
    <nav class="pager" aria-label="Pages">
      <span class="quiet">${count(start + 1)} to ${count(start + rows.length)} of ${count(total)}</span>
      ${link(number - 1, "Previous")}${link(number + 1, "Next")}
    </nav>
  `;
}
