// One of the head's streams, over a WebSocket that is opened again whenever it closes or falls silent.

export const SILENCE_MS = 7000; // The head sends something every 2 s.
const REOPEN_AFTER_CLOSE_MS = 1500;
const REOPEN_AFTER_SILENCE_MS = 20000;

export class Stream {
  #url;
  #hear;
  #socket = null;
  #openedAt = -Infinity;
  #heardAt = -Infinity;
  #isStalled = false;

  constructor(path, hear) {
    this.#url = new URL(path, location.href).href.replace(/^http/, "ws");
    this.#hear = hear;
  }

  // It is stalled while the head itself can't read the stream.
  get isFlowing() {
    const isOpen = this.#socket?.readyState === WebSocket.OPEN;
    return isOpen && !this.#isStalled && performance.now() - this.#heardAt < SILENCE_MS;
  }

  keepOpen() {
    const isClosed = !this.#socket || this.#socket.readyState === WebSocket.CLOSED;
    const wait = performance.now() - Math.max(this.#openedAt, this.#heardAt);
    if (wait > (isClosed ? REOPEN_AFTER_CLOSE_MS : REOPEN_AFTER_SILENCE_MS)) this.#open();
  }

  close() {
    if (!this.#socket) return;
    this.#socket.onmessage = null;
    this.#socket.close();
    this.#socket = null;
  }

  #open() {
    this.close();
    this.#openedAt = performance.now();
    this.#socket = new WebSocket(this.#url);
    this.#socket.onopen = () => this.#hear({ type: "reset" }); // The head starts again from the beginning.
    this.#socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      this.#isStalled = message.type === "stalled";
      if (!this.#isStalled && message.type !== "alive") this.#hear(message);
      this.#heardAt = performance.now();
    };
  }
}
