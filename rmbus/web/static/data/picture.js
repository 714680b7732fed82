// The cluster as the state stream shows it, by the rules in docs/messages.md.

import { byName } from "../words/amounts.js";
import { Node, Work, keyOf } from "./things.js";

export class Picture {
  term = 0;
  seq = 0;
  inStep = false;
  time = null;
  version = 0; // It grows with each state that changes something.
  nodes = new Map();
  work = new Map(); // Oldest first.
  windows = new Map();
  orchestrators = new Map();
  #parts = [];
  #orderedNodes = null;

  // By pool, and then by name.
  get orderedNodes() {
    const order = (a, b) => (a.pool === b.pool ? byName(a.name, b.name) : byName(a.pool, b.pool));
    return (this.#orderedNodes ??= [...this.nodes.values()].sort(order));
  }

  // Returns whether this message completed a state that applies.
  apply(message) {
    if (message.term < this.term || (message.term === this.term && message.seq <= this.seq)) return false;
    const state = this.#join(message);
    if (!state) return false;
    if (state.full) {
      for (const known of [this.nodes, this.work, this.windows, this.orchestrators]) known.clear();
      this.#orderedNodes = null;
    } else if (!this.inStep || state.term !== this.term || state.previous !== this.seq) {
      this.inStep = false;
      return false;
    }
    Object.assign(this, { term: state.term, seq: state.seq, inStep: true, time: Date.parse(state.time) });
    if (state.full || state.nodes.length || state.work.length) this.version += 1;
    for (const entry of state.nodes) this.#applyNode(entry);
    for (const entry of state.work) this.#applyWork(entry);
    // Large work can have an allocation's grant in a later part than its end.
    for (const entry of state.work) this.#applyEndings(entry);
    for (const each of state.windows) put(this.windows, each.id, each.removed ? null : each);
    for (const each of state.orchestrators) put(this.orchestrators, each.name, each.dropped ? null : each);
    return true;
  }

  #join(message) {
    const first = this.#parts[0] ?? message;
    if (message.term < first.term) return null;
    if (first.term !== message.term || first.seq !== message.seq || message.part === 1) this.#parts = [];
    if (message.part === this.#parts.length + 1) this.#parts.push(message);
    if (this.#parts.length < message.parts) return null;
    const parts = this.#parts.splice(0);
    const lists = ["nodes", "work", "windows", "orchestrators"];
    return {
      ...message,
      ...Object.fromEntries(lists.map((name) => [name, parts.flatMap((part) => part[name] ?? [])])),
    };
  }

  #applyNode(entry) {
    const node = this.nodes.get(entry.name) ?? new Node();
    if (entry.removed || node.pool !== entry.pool) this.#orderedNodes = null;
    put(this.nodes, entry.name, entry.removed ? null : node.describe(entry));
  }

  #applyWork(entry) {
    const key = keyOf(entry);
    const work = (this.work.get(key) ?? new Work()).describe(entry);
    this.work.set(key, work);
    for (const { id, node, resources } of entry.granted) {
      const allocation = { work, node, resources };
      work.allocations.set(id, allocation);
      this.nodes.get(node)?.add(id, allocation);
    }
  }

  #applyEndings(entry) {
    for (const { id } of entry.ended) {
      const { allocations } = this.work.get(keyOf(entry));
      this.nodes.get(allocations.get(id)?.node)?.remove(id);
      allocations.delete(id);
    }
  }
}

const put = (map, key, value) => (value ? map.set(key, value) : map.delete(key));
