// Signing in, and then going back to where the reader was.

import { address } from "../address.js";
import { account } from "../data/account.js";
import { html, useEffect } from "../html.js";
import { Page } from "../parts/layout.js";
import { SignInForm } from "../parts/sign-in-form.js";

export default function SignInPage() {
  useEffect(() => void (account.user && location.replace(`#${address.get("next", "/")}`)), [account.user]);
  const purpose = "to read your output, act on your work, and see history and usage";
  return html`<${Page} title="Sign in"><${SignInForm} purpose=${purpose} /><//>`;
}
