// Times, in the reader's zone. Each takes milliseconds, or a message's text.

const format = (options) => new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options }).format;
const date = format({ month: "short", day: "numeric" });
const dateWithYear = format({ year: "numeric", month: "short", day: "numeric" });
const minute = format({ hour: "2-digit", minute: "2-digit" });
const second = format({ timeStyle: "medium" });
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const millisecondsOf = (time) => new Date(time).getTime();
export const day = (time) => date(new Date(time));
export const clock = (time) => minute(new Date(time));

// With as much of the date as differs from today's.
export function when(time) {
  const [then, today] = [new Date(time), new Date()];
  if (then.toDateString() === today.toDateString()) return second(then);
  return `${then.getFullYear() === today.getFullYear() ? date(then) : dateWithYear(then)}, ${minute(then)}`;
}

// In its two largest units, such as "3 h 20 min".
export function span(seconds) {
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "0 s";
  const [[unit, size], [nextUnit, nextSize] = []] = UNITS.slice(first);
  const rest = nextUnit && Math.floor((seconds % size) / nextSize);
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${nextUnit}` : ""}`;
}

export const between = (start, end) => span((millisecondsOf(end) - millisecondsOf(start)) / 1000);
