// The frames that pages are made of.

import { address } from "../address.js";
import { feed } from "../data/feed.js";
import { html, useEffect } from "../html.js";
import { Sentence } from "./names.js";

export function Page({ title, badge, about, tools, children }) {
  const mark = feed.stateTrouble ? " (out of date)" : "";
  useEffect(() => void (document.title = `${title} · rmbus${mark}`), [title, mark]);
  return html`
    <div class="page-top">
      <div class="page-title">
        <h1><bdi>${title}</bdi> ${badge}</h1>
        ${about && html`<p class="quiet">${about}</p>`}
      </div>
      ${tools && html`<div class="tools">${tools}</div>`}
    </div>
    ${children}
  `;
}

export function Card({ title, note, tools, tone = "", children }) {
  return html`
    <section class="card ${tone}" aria-label=${title}>
      <div class="card-top">
        <h2>${title} ${note && html`<small>${note}</small>`}</h2>
        ${tools && html`<div class="tools">${tools}</div>`}
      </div>
      ${children}
    </section>
  `;
}

// Takes an object of names and values, and leaves out those that have no value.
export function Facts({ of }) {
  const given = Object.entries(of).filter(([, value]) => value || value === 0);
  const fact = ([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`;
  return html`<dl class="facts">${given.map(fact)}</dl>`;
}

// Links that set one parameter of the address. `of` has each value's label.
export function Choices({ name, label, of, usual = Object.keys(of)[0] }) {
  const chosen = address.choice(name, of, usual);
  const link = ([value, text]) => html`
    <a href=${address.with({ [name]: value === usual ? "" : value, page: "", after: "" })}
      aria-current=${value === chosen ? "true" : null}>${text}</a>
  `;
  return html`<nav class="choices" aria-label=${label}>${Object.entries(of).map(link)}</nav>`;
}

export const Notice = ({ tone = "warn", children }) => html`<div class="notice ${tone}">${children}</div>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

// A message may begin with a name, whose letter case must stay.
export function Problem({ error }) {
  const text = error?.message.replace(
    /^(the|there|signing|this|no|it)\b/,
    (word) => word[0].toUpperCase() + word.slice(1),
  );
  return error && html`<div class="notice bad" role="alert"><${Sentence} text=${text} /></div>`;
}
