// The cluster as the state stream shows it, by the rules in docs/messages.md.

export class Picture {
  term = 0;
  seq = 0;
  inStep = false;
  time = null;
  nodes = new Map();
  work = new Map();
  orchestrators = new Map();
  #parts = [];

  // Returns the whole state, if this message completed one that applies.
  apply(message) {
    if (message.term < this.term || (message.term === this.term && message.seq <= this.seq)) return null;
    const state = this.#join(message);
    if (!state) return null;
    if (state.full) {
      for (const known of [this.nodes, this.work, this.orchestrators]) known.clear();
    } else if (!this.inStep || state.term !== this.term || state.previous !== this.seq) {
      this.inStep = false;
      return null;
    }
    Object.assign(this, { term: state.term, seq: state.seq, inStep: true, time: new Date(state.time) });
    for (const node of state.nodes) {
      if (node.removed) this.nodes.delete(node.name);
      else this.nodes.set(node.name, node);
    }
    for (const entry of state.work) this.#applyWork(entry);
    for (const each of state.orchestrators) {
      if (each.dropped) this.orchestrators.delete(each.name);
      else this.orchestrators.set(each.name, each);
    }
    // Large work can have an allocation's grant in a later part than its end.
    for (const entry of state.work) {
      for (const ending of entry.ended) this.work.get(keyOf(entry)).allocations.delete(ending.id);
    }
    return state;
  }

  #join(message) {
    const first = this.#parts[0] ?? message;
    if (message.term < first.term) return null;
    if (first.term !== message.term || first.seq !== message.seq || message.part === 1) this.#parts = [];
    if (message.part === this.#parts.length + 1) this.#parts.push(message);
    if (this.#parts.length < message.parts) return null;
    const parts = this.#parts.splice(0);
    const all = (field) => parts.flatMap((part) => part[field]);
    return { ...message, nodes: all("nodes"), work: all("work"), orchestrators: all("orchestrators") };
  }

  #applyWork({ granted, evicting, ended, ...entry }) {
    const allocations = this.work.get(keyOf(entry))?.allocations ?? new Map();
    for (const grant of granted) allocations.set(grant.id, grant);
    this.work.set(keyOf(entry), { ...entry, allocations });
  }
}

const keyOf = (entry) => `${entry.owner}\n${entry.id}`;
