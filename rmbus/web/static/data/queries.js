// Asking the master from a component, and asking again to stay up to date.

import { useEffect, useRef, useState } from "../html.js";
import { account } from "./account.js";
import { call, ownChanges } from "./calls.js";

const RETRY_SECONDS = 3;
const LEAST_PAUSE_MS = 1000;

// Returns { reply, error }, which has neither at first. A request that is falsy is not sent.
// It is sent again every so many `seconds`, and soon after `news` has a new value.
export function useQuery(request, { seconds = Infinity, news } = {}) {
  const key = JSON.stringify([request, account.user]);
  const [answer, setAnswer] = useState({});
  const poll = useRef();
  useEffect(() => {
    if (!request) return;
    const own = (poll.current = new Poll(request, (outcome) => setAnswer({ key, ...outcome })));
    const hurry = () => own.askIn(0);
    ownChanges.addEventListener("change", hurry);
    return () => {
      own.stop();
      ownChanges.removeEventListener("change", hurry);
    };
  }, [key]);
  useEffect(() => poll.current?.setPace(seconds), [key, seconds]);
  useEffect(() => poll.current?.hearNews(), [news]);
  return answer.key === key ? answer : {};
}

// It has one request under way at most.
class Poll {
  #request;
  #show;
  #seconds = Infinity;
  #reply;
  #timer;
  #dueAt = Infinity;
  #askedAt = null;
  #isAsking = false;
  #isStopped = false;

  constructor(request, show) {
    [this.#request, this.#show] = [request, show];
    this.askIn(0);
  }

  setPace(seconds) {
    this.#seconds = seconds;
    this.askIn(seconds * 1000);
  }

  hearNews() {
    if (this.#askedAt !== null) this.askIn(this.#askedAt + LEAST_PAUSE_MS - performance.now());
  }

  // Unless it is due sooner already.
  askIn(milliseconds) {
    this.#dueAt = Math.min(this.#dueAt, performance.now() + milliseconds);
    clearTimeout(this.#timer);
    if (this.#isAsking || this.#isStopped || this.#dueAt === Infinity) return;
    this.#timer = setTimeout(() => this.#ask(), this.#dueAt - performance.now());
  }

  stop() {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  async #ask() {
    this.#dueAt = Infinity;
    if (document.hidden && this.#reply) return this.askIn(LEAST_PAUSE_MS);
    [this.#isAsking, this.#askedAt] = [true, performance.now()];
    let error;
    try {
      this.#reply = await call(this.#request);
    } catch (failure) {
      error = failure;
    }
    const isOutage = error?.code === "unavailable";
    if (error && !isOutage) this.#reply = undefined;
    if (!this.#isStopped) this.#show({ reply: this.#reply, error });
    this.#isAsking = false;
    this.askIn((isOutage ? RETRY_SECONDS : this.#seconds) * 1000);
  }
}
