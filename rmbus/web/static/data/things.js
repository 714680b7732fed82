// A node and a piece of work. What takes time to work out is kept until they change.

import { APPS_OWNER } from "../address.js";
import { dominantShare, sum } from "../words/amounts.js";

export const keyOf = ({ owner = APPS_OWNER, id }) => `${owner}\n${id}`;

// The number by which commands know a job, if this is a job's id.
export const numberOf = (id) => id.match(/^application_\d+_0*(\d+)$/)?.[1];

const lowered = (terms) => terms.filter(Boolean).map((term) => term.toLowerCase());

export class Node {
  allocations = new Map();
  #terms = null;
  #held = null;
  #holders = null;

  describe({ name, status, pool, capacity, health_note, varied_off }) {
    this.#terms = this.#holders = null;
    return Object.assign(this, { name, status, pool, capacity, health_note, varied_off });
  }

  add(id, allocation) {
    this.allocations.set(id, allocation);
    this.#held = this.#holders = null;
  }

  remove(id) {
    this.allocations.delete(id);
    this.#held = this.#holders = null;
  }

  // The words by which the filter finds it.
  get terms() {
    return (this.#terms ??= lowered([this.name, this.pool, this.status]));
  }

  get held() {
    return (this.#held ??= sum([...this.allocations.values()].map((each) => each.resources)));
  }

  // By "user" or by "class", the largest first. The parts add up to how full the node is.
  holders(field) {
    this.#holders ??= {};
    return (this.#holders[field] ??= this.#findHolders(field));
  }

  #findHolders(field) {
    const shares = new Map();
    let total = 0;
    for (const { work, resources } of this.allocations.values()) {
      const share = dominantShare(resources, this.capacity);
      shares.set(work[field], (shares.get(work[field]) ?? 0) + share);
      total += share;
    }
    const scale = total && Math.min(dominantShare(this.held, this.capacity), 1) / total;
    const holders = [...shares].map(([name, share]) => ({ name, part: share * scale }));
    return holders.sort((a, b) => b.part - a.part || (a.name < b.name ? -1 : 1));
  }
}

export class Work {
  allocations = new Map();
  #terms = null;
  #nodeNames = null;

  // From a reply's description of a job, in place of the stream's.
  static ofApp(app) {
    const tasks = app.counts.total > 1 ? app.counts : undefined;
    const since = app.ended ?? app.started ?? app.submitted;
    return new Work().describe({ ...app, owner: APPS_OWNER, tasks, since, inside: app.reservation });
  }

  describe(entry) {
    const { owner, id, name, kind = "job", user, status, wanted, held, since, tasks, inside, reason, estimate } = entry;
    Object.assign(this, {
      owner,
      id,
      name,
      kind,
      user,
      class: entry.class,
      status,
      wanted,
      held,
      since,
      tasks,
      inside,
    });
    Object.assign(this, { reason, estimate, listedNodes: entry.nodes ?? [] });
    this.#terms = this.#nodeNames = null;
    return this;
  }

  // One of an application master's asks for containers.
  get isAsk() {
    return Boolean(this.inside) && !numberOf(this.id);
  }

  // It is counted and listed only with its job.
  get isPart() {
    return this.kind === "step" || this.isAsk;
  }

  get nodeNames() {
    const holding = () => [...this.allocations.values()].map((each) => each.node);
    return (this.#nodeNames ??= [...new Set([...holding(), ...this.listedNodes])]);
  }

  // The words by which the filter finds it.
  get terms() {
    return (this.#terms ??= lowered([
      ...[this.id, numberOf(this.id), this.user, this.class, this.status, this.kind, this.owner, this.reason?.code],
      ...`${this.name ?? this.id}`.split(/[\s,]+/),
    ]));
  }
}
