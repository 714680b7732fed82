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
    ({ user: this.user = null, proof: this.proof = null } = JSON.parse(localStorage.getItem(KEY)) ?? {});
    this.dispatchEvent(new Event("change"));
  }
}

export const account = new Account();
