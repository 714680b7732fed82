// Who is signed in. All windows share the proof that goes with the head's cookie. The password is never kept here.

const KEY = `rmbus ${location.pathname}`;

class Account extends EventTarget {
  constructor() {
    super();
    this.#read();
    addEventListener("storage", () => this.#read());
  }

  remember({ user, proof }) {
    localStorage.setItem(KEY, JSON.stringify({ user, proof }));
    this.#read();
  }

  forget() {
    localStorage.removeItem(KEY);
    this.#read();
  }

  #read() {
    ({ user: this.user = null, proof: this.proof = null } = stored() ?? {});
    this.dispatchEvent(new Event("change"));
  }
}

// A browser that refuses cookies refuses this too. The page then works, but nobody can sign in.
function stored() {
  try {
    return JSON.parse(localStorage.getItem(KEY));
  } catch {
    return null;
  }
}

export const account = new Account();
