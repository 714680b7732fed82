// Requests to the head. None asks it to wait, as a browser has only six connections to it for all of its windows.

import { account } from "./account.js";

const TIMEOUT_MS = 15000;

// It sends a "change" event after each request that may have changed the cluster.
export const ownChanges = new EventTarget();

// Returns the reply, or throws an Error whose `code` is the refusal's.
async function send(method, path, body) {
  const { proof } = account;
  const headers = { "Content-Type": "application/json", ...(proof && { "Rmbus-Proof": proof }) };
  let response, reply;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    response = await fetch(path, { method, headers, body: body && JSON.stringify(body), signal });
    reply = await response.json();
  } catch {
    throw Object.assign(new Error("the head does not answer"), { code: "unavailable" });
  }
  if (response.status === 401 && proof && proof === account.proof) account.forget();
  if (!reply.ok) throw Object.assign(new Error(reply.message), { code: reply.error });
  return reply;
}

export const call = (request) => send("POST", "v1/call", request);
export const change = (request) => call(request).finally(() => ownChanges.dispatchEvent(new Event("change")));

export const checkSignIn = () => send("GET", "v1/sign-in");

export async function signIn(user, password) {
  account.remember(await send("POST", "v1/sign-in", { user, password }));
}

// Without the proof the cookie is of no use, so this holds even if the head can't be told.
export async function signOut() {
  const telling = send("DELETE", "v1/sign-in").catch(() => {});
  account.forget();
  await telling;
}
