// Where the filter is typed. The address follows once typing pauses, so a keystroke never waits for a large page.

import { address } from "../address.js";
import { feed } from "../data/feed.js";
import { html, useLayoutEffect, useRef } from "../html.js";

const PAUSE_MS = 150;

export function FilterBox() {
  const [input, timer] = [useRef(), useRef()];
  const text = address.get("q");
  useLayoutEffect(() => void (input.current.value = text), [text]);
  useLayoutEffect(() => {
    const focusOnSlash = (event) => {
      if (event.key !== "/" || event.target.matches("input")) return;
      event.preventDefault();
      input.current.select();
    };
    addEventListener("keydown", focusOnSlash);
    return () => {
      removeEventListener("keydown", focusOnSlash);
      clearTimeout(timer.current);
    };
  }, []);
  const onInput = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => address.replace({ q: input.current.value, page: "" }), PAUSE_MS);
  };
  return html`
    <input ref=${input} class="filter" type="search" aria-label="Filter" onInput=${onInput}
      placeholder="Filter: alice, n1, gpu*, waiting" autocomplete="off" autocapitalize="off" spellcheck=${false} />
  `;
}

// What to say in place of an empty list.
export function Nothing({ what, otherwise }) {
  const text = address.get("q").trim();
  if (!feed.picture.time) return "Waiting for the head.";
  if (!text) return otherwise;
  const wider = html` Words match whole names: try <a href=${address.with({ q: `${text}*` })}>${text}*</a>`;
  return html`No ${what} matches.${!text.endsWith("*") && wider}`;
}
