// Chooses the page that the address names, and renders it again whenever there is news.

import { render } from "preact";
import { address } from "./address.js";
import { account } from "./data/account.js";
import { feed } from "./data/feed.js";
import { html, useChanges, useEffect, useRef } from "./html.js";
import { HistoryPage } from "./pages/history.js";
import { JobPage } from "./pages/job.js";
import { JobsPage } from "./pages/jobs.js";
import { NodePage } from "./pages/node.js";
import { NodesPage } from "./pages/nodes.js";
import { OverviewPage } from "./pages/overview.js";
import { SignInPage } from "./pages/sign-in.js";
import { TimelinePage } from "./pages/timeline.js";
import { UsagePage } from "./pages/usage.js";
import { UserPage } from "./pages/user.js";
import { UsersPage } from "./pages/users.js";
import { Header } from "./parts/header.js";
import { Page } from "./parts/layout.js";
import { darkScheme } from "./words/colours.js";

const PAGES = new Map([
  ["", OverviewPage],
  ["jobs", JobsPage],
  ["jobs/", JobPage],
  ["nodes", NodesPage],
  ["nodes/", NodePage],
  ["users", UsersPage],
  ["users/", UserPage],
  ["timeline", TimelinePage],
  ["usage", UsagePage],
  ["history", HistoryPage],
  ["sign-in", SignInPage],
]);

const NoPage = () => html`<${Page} title="No such page"><p><a href="#/">Go to the overview</a></p><//>`;

function App() {
  useChanges(address, account, feed, darkScheme);
  const { section, name } = address;
  const Shown = PAGES.get(section + (name && "/")) ?? NoPage;
  const place = `${section}/${name}`;
  const main = useRef();
  const lastPlace = useRef(place);
  useEffect(() => {
    if (lastPlace.current === place) return;
    lastPlace.current = place;
    // As when a document loads, the keyboard and a screen reader go on from the new page's top.
    if (!main.current.contains(document.activeElement)) main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);
  return html`
    <${Header} />
    <main ref=${main} tabindex="-1" class=${feed.stateTrouble ? "stale" : ""}>
      <${Shown} key=${place} name=${name} />
    </main>
  `;
}

render(html`<${App} />`, document.getElementById("app"));
