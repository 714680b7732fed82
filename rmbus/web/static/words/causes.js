// Why a task ended, why work can't use a node, and why a node is out of use.

import { when } from "./times.js";

const ENDINGS = new Map([
  ["memory", "Used more than its memory"],
  ["time_limit", "Reached its time limit"],
  ["unstartable", "Could not be started"],
  ["silent", "Fell silent"],
  ["node_lost", "Its node was lost"],
  ["node_restarted", "Its node restarted"],
  ["cancelled", "Was cancelled"],
  ["requeued", "Was queued again"],
  ["drain", "Its node was drained"],
  ["window", "Its node closed for maintenance"],
]);
const FAULTS = ["memory", "time_limit", "unstartable", "silent"];
const OBJECTIONS = new Map([
  ["pool", "in other pools"],
  ["nodes", "not among those that it names"],
  ["agent", "with no agent for this user's tasks"],
  ["features", "with too old an agent"],
  ["blacklist", "that it stays off"],
  ["racks", "in other racks"],
  ["labels", "without its labels"],
  ["reserve_overage", "much larger than it asks for"],
  ["booked", "needed before it would end"],
  ["not_empty", "not empty"],
]);

export const inWords = (code) => code.replaceAll("_", " ");

export function ending({ cause, exit_code }) {
  if (cause === "exited") return `Exited with ${exit_code}`;
  return ENDINGS.get(cause) ?? `Was stopped (${inWords(cause)})`;
}

// With the node's own message, which for a task that passed a limit already says so.
export function endingInFull(attempt) {
  const { cause, message } = attempt;
  if (!message) return ending(attempt);
  return ["memory", "time_limit"].includes(cause)
    ? message[0].toUpperCase() + message.slice(1)
    : `${ending(attempt)}: ${message}`;
}

// It follows a number of nodes.
export function objection(cause) {
  const [kind, resource] = cause.replace("memory_mb", "memory").split(":");
  if (kind === "capacity") return `with too little ${resource} even when empty`;
  return kind === "free" ? `with too little ${resource} free now` : (OBJECTIONS.get(cause) ?? inWords(cause));
}

export function statusOfAttempt({ cause, exit_code }) {
  if (!cause) return "running";
  if (cause === "exited") return exit_code === 0 ? "succeeded" : "failed";
  return FAULTS.includes(cause) ? "failed" : "stopped";
}

// Who, why and until when: a sentence for each thing that keeps the node out of use.
export function outagesOf({ status, varied_off: off, health_note: note }) {
  return [
    status === "lost" && "Its agent has stopped reporting. It comes back when that reports again.",
    off && withdrawal(off),
    note && `Unhealthy: ${note.replace(/\.$/, "")}. It takes no new work until that has passed.`,
  ].filter(Boolean);
}

function withdrawal({ by, reason, time, deadline, window, until }) {
  const who = `by ${by} at ${when(time)}${reason && `: ${reason.replace(/\.$/, "")}`}.`;
  if (window) return `Closed for maintenance ${who} It is out until ${when(until)}.`;
  if (deadline) return `Drained ${who} Its work may run until ${when(deadline)}.`;
  return `Varied off ${who} It is out until an admin restores it.`;
}
