// What every page shares of the head's news, and whether that is still true.

import { account } from "./account.js";
import { call } from "./calls.js";
import { Picture } from "./picture.js";
import { SILENCE_MS, Stream } from "./stream.js";

const TICK_MS = 250;
const POLL_MS = 3000;
const CONNECTING_MS = 6000;
const HIDDEN_MS = 60000; // A head takes only so many followers, so a tab that stays hidden gives its place back.
const REST_PER_RENDERING = 8;
const REST_AFTER_KEY_MS = 500; // News waits while somebody types.
const EVENTS_KEPT = 100;

class Feed extends EventTarget {
  picture = new Picture();
  events = [];
  heads = null;
  load = null;
  isConnecting = true;
  stateTrouble = null; // In words, if the picture may be out of date.
  areEventsStopped = false;
  #states = new Stream("v1/state", (message) => this.#hearState(message));
  #events = new Stream("v1/system", (message) => this.#hearEvent(message));
  #hasNews = false;
  #restUntil = 0;
  #stateAt = -Infinity;
  #shownAt = performance.now(); // When the page last came into view, or went out of it.
  #pollAt = 0;
  #isAnswered = false;

  constructor() {
    super();
    document.addEventListener("visibilitychange", () => {
      [this.#shownAt, this.isConnecting] = [performance.now(), true];
      this.#tick();
    });
    account.addEventListener("change", () => (this.#pollAt = 0));
    addEventListener("keydown", () => (this.#restUntil = performance.now() + REST_AFTER_KEY_MS));
    setInterval(() => this.#tick(), TICK_MS);
    this.#tick();
  }

  // By the master's clock, since the reader's may be wrong.
  get now() {
    return this.picture.time ? this.picture.time + performance.now() - this.#stateAt : Date.now();
  }

  get isAdmin() {
    return Boolean(account.user) && this.heads?.askedAs === account.user && Boolean(this.heads.sender_is_admin);
  }

  #tick() {
    if (document.hidden) {
      if (performance.now() - this.#shownAt > HIDDEN_MS) [this.#states, this.#events].forEach((each) => each.close());
      return;
    }
    this.#states.keepOpen();
    this.#events.keepOpen();
    if (performance.now() >= this.#pollAt) this.#poll();
    this.#judge();
    if (this.#hasNews && performance.now() >= this.#restUntil) this.#announce();
  }

  // A large and busy cluster is rendered less often, which leaves the browser time for its reader.
  #announce() {
    const start = performance.now();
    this.#hasNews = false;
    this.dispatchEvent(new Event("change"));
    setTimeout(() => {
      const rest = Math.min((performance.now() - start) * REST_PER_RENDERING, POLL_MS);
      this.#restUntil = Math.max(this.#restUntil, start + rest);
    });
  }

  #judge() {
    const before = [this.isConnecting, this.stateTrouble, this.areEventsStopped];
    const [trouble, areEventsStopped] = [this.#findStateTrouble(), !this.#events.isFlowing];
    this.isConnecting &&= Boolean(trouble || areEventsStopped) && performance.now() - this.#shownAt < CONNECTING_MS;
    this.stateTrouble = this.isConnecting ? null : trouble;
    this.areEventsStopped = !this.isConnecting && areEventsStopped;
    this.#hasNews ||= String(before) !== String([this.isConnecting, this.stateTrouble, this.areEventsStopped]);
  }

  #findStateTrouble() {
    if (!this.#isAnswered) return "The head or its master does not answer.";
    if (!this.#states.isFlowing) return "The stream of states is broken.";
    if (!this.picture.inStep) return "Waiting for a full state.";
    return performance.now() - this.#stateAt > SILENCE_MS ? "No state is arriving." : null;
  }

  async #poll() {
    this.#pollAt = Infinity;
    const askedAs = account.user;
    try {
      const isBehind = this.#isAnswered && this.#states.isFlowing && !this.picture.inStep;
      const [heads, load] = await Promise.all([call({ type: "query_heads" }), call({ type: "query_load" })]);
      [this.heads, this.load, this.#isAnswered] = [{ ...heads, askedAs }, load, true];
      if (isBehind) await call({ type: "query_state", fresh: true });
    } catch (error) {
      if (error.code !== "not_authorized") this.#isAnswered = false;
    }
    this.#hasNews = true;
    this.#pollAt = askedAs === account.user ? performance.now() + POLL_MS : 0;
  }

  #hearState(message) {
    const isFirst = !this.picture.time;
    if (message.type !== "state" || !this.picture.apply(message)) return;
    [this.#stateAt, this.#hasNews] = [performance.now(), true];
    if (isFirst) this.#announce();
  }

  #hearEvent(message) {
    if (message.type === "reset") this.events = [];
    else if (this.events.push(message) > EVENTS_KEPT) this.events.shift();
    this.#hasNews = true;
  }
}

export const feed = new Feed();
