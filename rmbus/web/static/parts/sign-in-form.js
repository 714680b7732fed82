// The form is shown only once the head has said that a password would reach it safely.

import { checkSignIn, signIn } from "../data/calls.js";
import { html, useEffect, useState } from "../html.js";
import { Problem } from "./layout.js";

export function SignInForm({ purpose }) {
  const [state, setState] = useState({});
  useEffect(
    () =>
      void checkSignIn().then(
        () => setState({ isSafe: true }),
        (error) => setState({ error }),
      ),
    [],
  );
  const onSubmit = async (event) => {
    event.preventDefault();
    const { user, password } = event.target.elements;
    const signingIn = signIn(user.value, password.value);
    password.value = "";
    setState({ isSafe: true, isBusy: true });
    await signingIn.catch((error) => setState({ isSafe: true, error }));
  };
  return html`
    <form class="card form sign-in" onSubmit=${onSubmit} aria-label="Sign in">
      <p>Sign in with your broker account ${purpose}.</p>
      <${Problem} error=${state.error} />
      ${state.isSafe && html`
        <label>User<input name="user" required autocomplete="username" autocapitalize="off" spellcheck=${false} /></label>
        <label>Password<input name="password" type="password" required autocomplete="current-password" /></label>
        <button class="solid" disabled=${state.isBusy}>Sign in</button>
        <small>Both are in your <code>RMBUS_BROKER</code>, as amqp://USER:PASSWORD@…</small>
      `}
    </form>
  `;
}
