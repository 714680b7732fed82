// The top of every page: where to go, who is signed in, and whether the page is up to date.

import { address, linkTo } from "../address.js";
import { account } from "../data/account.js";
import { signOut } from "../data/calls.js";
import { feed } from "../data/feed.js";
import { html } from "../html.js";
import { when } from "../words/times.js";
import { UserLink } from "./names.js";

const SECTIONS = {
  "": "Overview",
  jobs: "Jobs",
  nodes: "Nodes",
  users: "Users",
  timeline: "Timeline",
  usage: "Usage",
  history: "History",
};
const UNFILTERED = ["usage", "history"];

export const linkToSignIn = () => linkTo("sign-in", "", { next: location.hash.slice(1) });

export function Header() {
  const link = ([section, title]) => {
    const href = linkTo(section, "", UNFILTERED.includes(section) ? {} : { q: address.get("q") });
    return html`<a href=${href} aria-current=${section === address.section ? "page" : null}>${title}</a>`;
  };
  const [tone, word, explanation] = liveness();
  return html`
    <header>
      <div class="bar">
        <a class="brand" href="#/"><img src="static/icon.svg" alt="" width="20" height="20" />rmbus</a>
        <nav class="sections" aria-label="Sections">${Object.entries(SECTIONS).map(link)}</nav>
        <span class="liveness ${tone}" role="status">${word}</span>
        <${Account} />
      </div>
      ${explanation && html`<p class="banner ${tone}" role="alert">${explanation}</p>`}
    </header>
  `;
}

function liveness() {
  const { isConnecting, stateTrouble, areEventsStopped, picture } = feed;
  const last = picture.time ? ` This is the cluster as it was at ${when(picture.time)}.` : "";
  if (isConnecting) return ["", "Connecting"];
  if (stateTrouble) return ["bad", "Out of date", stateTrouble + last];
  if (areEventsStopped) return ["warn", "No events", "The stream of events is broken. All else is up to date."];
  return ["good", "Live"];
}

function Account() {
  if (!account.user) return address.section !== "sign-in" && html`<a class="button" href=${linkToSignIn()}>Sign in</a>`;
  return html`
    <span class="account"><${UserLink} name=${account.user} /><button onClick=${signOut}>Sign out</button></span>
  `;
}
