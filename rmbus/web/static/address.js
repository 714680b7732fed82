// The view is in the address, as in #/nodes?q=gpu, so that a reload or a link shows the same.

export const APPS_OWNER = "rmbus";

class Address extends EventTarget {
  constructor() {
    super();
    this.#read();
    addEventListener("hashchange", () => this.#read());
  }

  get(name, fallback = "") {
    return this.query.get(name) ?? fallback;
  }

  // For a parameter whose values are the keys of `choices`.
  choice(name, choices, usual = Object.keys(choices)[0]) {
    return Object.hasOwn(choices, this.get(name)) ? this.get(name) : usual;
  }

  // A link to this page with some parameters changed. An empty one is left out.
  with(changes) {
    return linkTo(this.section, this.name, { ...Object.fromEntries(this.query), ...changes });
  }

  // Unlike following a link, this adds no step to the browser's history.
  replace(changes) {
    history.replaceState(null, "", this.with(changes));
    this.#read();
  }

  #read() {
    const [, section, name, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)/s);
    Object.assign(this, { section, name: decoded(name), query: new URLSearchParams(query) });
    this.dispatchEvent(new Event("change"));
  }
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // Somebody typed a bare %.
  }
}

export function linkTo(section, name = "", parameters = {}) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value || value === 0)));
  return `#/${section}${name && `/${encodeURIComponent(name)}`}${query && `?${query}`}`;
}

export const linkToJob = ({ id, owner = APPS_OWNER }, parameters = {}) =>
  linkTo("jobs", id, { owner: owner === APPS_OWNER ? "" : owner, ...parameters });

export const address = new Address();
