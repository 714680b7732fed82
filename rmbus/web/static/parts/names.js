// Names as links. Each is set apart, so that it can't reorder the text around it, and is cut short if it is long.

import { linkTo, linkToJob } from "../address.js";
import { numberOf } from "../data/things.js";
import { html } from "../html.js";
import { count } from "../words/amounts.js";
import { colourOf } from "../words/colours.js";

export const Name = ({ of }) => html`<bdi class="name" title=${of}>${of}</bdi>`;
export const Swatch = ({ colour }) => html`<span class="swatch" style=${{ background: colour }}></span>`;
export const Status = ({ of }) => html`<span class="status ${of}">${of}</span>`;

export const NodeLink = ({ name }) => html`<a class="named" href=${linkTo("nodes", name)}><${Name} of=${name} /></a>`;

export function UserLink({ name }) {
  return html`
    <a class="named plain" href=${linkTo("users", name)}><${Swatch} colour=${colourOf(name)} /><${Name} of=${name} /></a>
  `;
}

// An orchestrator's work has only an id.
export function JobLink({ job, parameters }) {
  const number = numberOf(job.id);
  const label = job.name ?? (number ? "job" : job.id);
  return html`
    <a class="named" href=${linkToJob(job, parameters)}>
      <${Name} of=${label} />${number && html` <small>${number}</small>`}
    </a>
  `;
}

export const joined = (items, joint = ", ") => items.flatMap((item, index) => (index ? [joint, item] : [item]));

export function NodeLinks({ names, most = 3 }) {
  const links = names.slice(0, most).map((name) => html`<${NodeLink} name=${name} />`);
  return html`${joined(links)}${names.length > most && html` <span class="quiet">+${count(names.length - most)}</span>`}`;
}

// One of the master's sentences, with its ids as links and its commands as code.
export function Sentence({ text }) {
  return text.split(/(\bapplication_\d+_\d+\b|`[^`]+`)/).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return numberOf(piece)
      ? html`<a href=${linkToJob({ id: piece })}>${numberOf(piece)}</a>`
      : html`<code>${piece.slice(1, -1)}</code>`;
  });
}
