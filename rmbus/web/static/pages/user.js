// One user: their work, their failures, their share and their usage.

import { linkTo } from "../address.js";
import { account } from "../data/account.js";
import { feed } from "../data/feed.js";
import { byUrgency, isLive, useFailures } from "../data/selection.js";
import { html, useMemo } from "../html.js";
import { JobTable } from "../parts/job-table.js";
import { Card, Page } from "../parts/layout.js";
import { SHARES_NOTE, Shares } from "../parts/shares.js";
import { Usage } from "../parts/usage.js";
import { count } from "../words/amounts.js";

export default function UserPage({ name }) {
  const { picture } = feed;
  const [live, ended] = useMemo(() => {
    const own = [...picture.work.values()].filter((each) => each.user === name && !each.isPart).reverse();
    return [byUrgency(own), own.filter((each) => !isLive(each) && each.status !== "failed")];
  }, [picture.version]);
  const { failures } = useFailures({ user: name });
  const table = (work, more) => html`<${JobTable} work=${work} without=${["User"]} ...${more} />`;
  return html`
    <${Page} title=${name} about="user"
      tools=${html`<a class="button" href=${linkTo("history", "", { user: name })}>History</a>`}>
      <${Card} title="Waiting and running" note=${count(live.length)}>
        ${table(live, { size: 20, empty: "Nothing waits or runs." })}
      <//>
      ${failures.length > 0 && html`
        <${Card} title="Failed" note=${count(failures.length)} tone="bad">
          ${table(failures, { size: 5, parameter: "failed" })}
        <//>
      `}
      ${ended.length > 0 && html`
        <${Card} title="Just ended" note=${count(ended.length)}>${table(ended, { size: 5, parameter: "ended" })}<//>
      `}
      <${Card} title="Shares" note=${SHARES_NOTE}>
        <${Shares} withClasses=${false} isShown=${(user) => user.name === name} empty="They have held nothing lately." />
      <//>
      ${account.user && html`<${Usage} by="class" only=${{ users: [name] }} />`}
    <//>
  `;
}
