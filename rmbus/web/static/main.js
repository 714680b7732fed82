// Renders the page that the address names, and again whenever there is news.

import { render } from "preact";
import { address } from "./address.js";
import { account } from "./data/account.js";
import { feed } from "./data/feed.js";
import { html, useChanges, useEffect, useRef } from "./html.js";
import { PageAt } from "./pages/pages.js";
import { Header } from "./parts/header.js";
import { darkScheme } from "./words/colours.js";

function App() {
  useChanges(address, account, feed, darkScheme);
  const { section, name } = address;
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
      <${PageAt} key=${place} section=${section} name=${name} />
    </main>
  `;
}

render(html`<${App} />`, document.getElementById("app"));
