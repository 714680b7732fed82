// A task's output as it comes. It is only ever text.

import { address } from "../address.js";
import { readOutput } from "../data/output-reader.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../html.js";
import { Card, Empty } from "./layout.js";

export function Output({ app }) {
  const { task, attempt } = chosenAttempt(app);
  const [output, errors] = ["stdout", "stderr"].map((stream) => useStream({ id: app.id, task, attempt, stream }));
  const isOneFile = Boolean(output?.file) && output.file === errors?.file;
  const isLive = output && !output.isComplete;
  const top = useRef();
  const asked = `${address.get("task")}.${address.get("attempt")}`;
  useEffect(() => void (asked !== "." && top.current.scrollIntoView({ block: "nearest" })), [asked]);
  const note = `task ${task}${attempt > 1 ? `, attempt ${attempt}` : ""}${isLive ? " · as it comes" : ""}`;
  const isSilent = !(output?.text || output?.note);
  return html`
    <div ref=${top}>
      <${Card} title="Output" note=${note}>
        ${isSilent && html`<${Empty}>${output ? "Nothing on standard output." : "Reading."}<//>`}
        ${output && html`<${Pane} label="Standard output" ...${output} />`}
        ${errors?.text && !isOneFile && html`<h3>Errors</h3><${Pane} label="Standard error" ...${errors} />`}
      <//>
    </div>
  `;
}

// The one that the address names. Otherwise the latest attempt of a task that has failed, or runs, or is the first.
function chosenAttempt({ tasks, failures }) {
  const named = (name) => (/^\d{1,9}$/.test(address.get(name)) ? Number(address.get(name)) : undefined);
  const usual = useRef(); // It is chosen once, or a sweep would keep taking the reader to another task.
  usual.current ??= (failures?.[0] ?? tasks.find((each) => !each.ended) ?? tasks[0]).task;
  const task = named("task") ?? usual.current;
  return { task, attempt: named("attempt") ?? tasks.findLast((each) => each.task === task)?.attempt };
}

function useStream(source) {
  const key = JSON.stringify(source);
  const [seen, setSeen] = useState(null);
  useEffect(() => {
    const stopper = new AbortController();
    readOutput(source, (news) => setSeen({ key, news }), stopper.signal);
    return () => stopper.abort();
  }, [key]);
  return seen?.key === key ? seen.news : null;
}

// It stays at the end, unless the reader has scrolled away from there.
function Pane({ label, text, isCut, note }) {
  const [pane, isAtEnd] = [useRef(), useRef(true)];
  useLayoutEffect(() => void (isAtEnd.current && pane.current?.scrollTo(0, pane.current.scrollHeight)), [text]);
  const onScroll = ({ target }) => (isAtEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 8);
  return html`
    ${isCut && html`<p class="quiet">This is only the end. <code>rmbus logs</code> gives all of it.</p>`}
    ${note && html`<p class="warn">${note}</p>`}
    ${text && html`
      <pre ref=${pane} class="output" tabindex="0" role="group" aria-label=${label} onScroll=${onScroll}>${text}</pre>
    `}
  `;
}
