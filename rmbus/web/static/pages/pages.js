// Which page an address leads to. Only that one is fetched at first, so that it shows sooner.

import { html, useLayoutEffect, useState } from "../html.js";
import { Page, Problem } from "../parts/layout.js";

const OTHERS_AFTER_MS = 10000;
// By the address's section, with a slash if a name follows. Each module's default export is its page.
const MODULES = new Map([
  ["", "./overview.js"],
  ["jobs", "./jobs.js"],
  ["jobs/", "./job.js"],
  ["nodes", "./nodes.js"],
  ["nodes/", "./node.js"],
  ["users", "./users.js"],
  ["users/", "./user.js"],
  ["timeline", "./timeline.js"],
  ["usage", "./usage.js"],
  ["history", "./history.js"],
  ["sign-in", "./sign-in.js"],
]);
const fetched = new Map();

const NoPage = () => html`<${Page} title="No such page"><p><a href="#/">Go to the overview</a></p><//>`;
const Unfetched = () => html`<${Problem} error=${new Error("the head did not send this page; reload to try again")} />`;

async function fetchPage(module) {
  fetched.set(module, (await import(module).catch(() => ({ default: Unfetched }))).default);
}

export function PageAt({ section, name }) {
  const module = MODULES.get(section + (name && "/"));
  const [, setArrived] = useState(false);
  const Shown = module ? fetched.get(module) : NoPage;
  useLayoutEffect(() => void (Shown || fetchPage(module).then(() => setArrived(true))), []);
  return Shown && html`<${Shown} name=${name} />`;
}

// The others follow soon, so that they still open if the head stops or is upgraded.
setTimeout(() => MODULES.forEach(fetchPage), OTHERS_AFTER_MS);
