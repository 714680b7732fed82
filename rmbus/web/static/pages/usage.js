// Who has used the cluster, over time.

import { address } from "../address.js";
import { account } from "../data/account.js";
import { html } from "../html.js";
import { Choices, Page } from "../parts/layout.js";
import { SignInForm } from "../parts/sign-in-form.js";
import { Usage } from "../parts/usage.js";

const GROUPINGS = { user: "By user", class: "By class" };

export default function UsagePage() {
  if (!account.user) return html`<${Page} title="Usage"><${SignInForm} purpose="to see usage" /><//>`;
  return html`
    <${Page} title="Usage" tools=${html`<${Choices} name="by" label="Grouping" of=${GROUPINGS} />`}>
      <${Usage} by=${address.choice("by", GROUPINGS)} />
    <//>
  `;
}
