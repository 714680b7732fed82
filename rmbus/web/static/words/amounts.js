// Resources, as figures and as words.

export const count = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;
export const byName = new Intl.Collator("en", { numeric: true }).compare;

// A resource can have any name, "constructor" included.
export const amountOf = (amounts, resource) => (Object.hasOwn(amounts, resource) ? amounts[resource] : 0);

export function sum(list) {
  const total = {};
  for (const amounts of list) {
    for (const resource in amounts) total[resource] = amountOf(total, resource) + amounts[resource];
  }
  return total;
}

// The largest part of any one resource.
export function dominantShare(amounts, capacity) {
  let most = 0;
  for (const resource in amounts) {
    const whole = amountOf(capacity, resource);
    if (whole) most = Math.max(most, amounts[resource] / whole);
  }
  return most;
}

export function quantity(resource, amount) {
  if (resource !== "memory_mb") return count(amount);
  const step = Math.min(Math.floor(Math.log2(Math.max(amount, 1)) / 10), 3);
  return `${count(amount / 1024 ** step)} ${["MB", "GB", "TB", "PB"][step]}`;
}

export function describe(amounts) {
  const parts = Object.entries(amounts)
    .filter(([, amount]) => amount)
    .map(([resource, amount]) => quantity(resource, amount) + (resource === "memory_mb" ? "" : ` ${resource}`));
  return parts.join(", ") || "none";
}

export const percent = (part) => `${(100 * part).toFixed(2)}%`;
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
