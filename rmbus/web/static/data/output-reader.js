// Reads one stream of a task's output as it comes, and keeps its end as plain text.

import { call } from "./calls.js";

const KEPT = 200_000; // Characters, or bytes where they are skipped.
const PAUSE_MS = 700;
const RETRY_MS = 3000;
const TERMINAL_CODES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))|[\0-\x08\x0b\x0c\x0e-\x1f]/g;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Calls `show` with { text, isCut, isComplete, note, file } after each piece, until the stream ends or `signal` aborts.
export async function readOutput({ id, task, attempt, stream }, show, signal) {
  const decoder = new TextDecoder();
  const seen = { text: "", isCut: false, isComplete: false, note: "", file: "" };
  let [offset, raw] = [0, ""];
  while (!signal.aborted && !seen.isComplete) {
    try {
      const piece = await call({ type: "read_logs", id, task, attempt, stream, offset });
      const bytes = Uint8Array.from(atob(piece.data), (character) => character.charCodeAt(0));
      [attempt, offset] = [piece.attempt, piece.offset + bytes.length];
      raw += decoder.decode(bytes, { stream: !piece.complete });
      if (piece.size > offset + KEPT) [offset, raw, seen.isCut] = [piece.size - KEPT, "", true];
      if (raw.length > KEPT) [raw, seen.isCut] = [raw.slice(-KEPT), true];
      const note = piece.cause ? `Some is missing: ${piece.cause}.` : seen.note;
      Object.assign(seen, { text: plain(raw), isComplete: piece.complete, note, file: piece.file ?? seen.file });
      if (!signal.aborted) show({ ...seen });
      if (!bytes.length || offset >= piece.size) await sleep(PAUSE_MS);
    } catch (error) {
      if (!signal.aborted) show({ ...seen, note: `It can't be read: ${error.message}.` });
      await sleep(RETRY_MS);
    }
    while (document.hidden && !signal.aborted) await sleep(PAUSE_MS);
  }
}

// Colours are dropped, and of a progress bar only the last drawing is kept.
function plain(raw) {
  const lines = raw.replace(TERMINAL_CODES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}
