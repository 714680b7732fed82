// Buttons that change the cluster. The master decides who may, and its answer is shown as it is.

import { change } from "../data/calls.js";
import { html, useRef, useState } from "../html.js";
import { Problem } from "./layout.js";
import { Sentence } from "./names.js";

// Returns a function that sends a request, and an element that says what came of the last one.
export function useActions() {
  const [outcome, setOutcome] = useState({});
  const act = (request) =>
    change(request).then(
      (reply) => setOutcome({ reply }),
      (error) => setOutcome({ error }),
    );
  const done =
    outcome.reply &&
    html`<div class="notice good" role="alert">Done: <${Sentence} text=${outcome.reply.message} /></div>`;
  return [act, done ?? html`<${Problem} error=${outcome.error} />`];
}

// A button that asks first. `onConfirm` is given the values of any inputs among the children.
export function AskingButton({ label, question, answer, onConfirm, children }) {
  const dialog = useRef();
  const onSubmit = (event) => {
    event.preventDefault();
    dialog.current.close();
    onConfirm(Object.fromEntries(new FormData(event.target)));
  };
  return html`
    <button class="danger" onClick=${() => dialog.current.showModal()}>${label}</button>
    <dialog ref=${dialog} aria-label=${question}>
      <form class="form" onSubmit=${onSubmit}>
        <h2>${question}</h2>
        ${children}
        <div class="tools">
          <button type="button" onClick=${() => dialog.current.close()}>Go back</button>
          <button class="danger solid">${answer}</button>
        </div>
      </form>
    </dialog>
  `;
}
