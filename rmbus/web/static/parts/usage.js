// What ended tasks have held, day by day and in all.

import { address } from "../address.js";
import { feed } from "../data/feed.js";
import { useQuery } from "../data/queries.js";
import { html } from "../html.js";
import { count, plural } from "../words/amounts.js";
import { colourOf, themed } from "../words/colours.js";
import { when } from "../words/times.js";
import { Card, Choices, Empty, Notice, Problem } from "./layout.js";
import { Name, UserLink } from "./names.js";
import { Table } from "./table.js";
import { UsagePlot } from "./usage-plot.js";

const MEASURES = { cpu_hours: "Core hours", gpu_hours: "GPU hours", memory_gb_hours: "GB hours" };
const PERIODS = { "7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "1 year" };
const USUAL_PERIOD = "30d";
const MOST_SERIES = 8;
const DAY = 86_400_000;

export function Gaps({ of = [] }) {
  const words = (gap) => `${plural(gap.records, "record")} from between ${when(gap.since)} and ${when(gap.until)}`;
  return of.map((gap) => html`<${Notice}>The history lacks ${words(gap)}.<//>`);
}

// `by` is "user" or "class", and `only` has more fields for the request.
export function Usage({ by, only }) {
  const [measure, length] = [
    address.choice("measure", MEASURES),
    parseInt(address.choice("period", PERIODS, USUAL_PERIOD)),
  ];
  const days = Array.from({ length }, (_, index) =>
    new Date(feed.now - (length - 1 - index) * DAY).toISOString().slice(0, 10),
  );
  const ask = (more) => ({ type: "query_usage", first_day: days[0], ...only, ...more });
  const totals = useQuery(ask({ by: [by] }), { seconds: 60 });
  const rows = totals.reply?.rows.filter((row) => row.attempts).sort((a, b) => b[measure] - a[measure]) ?? [];
  // Every user's every day could pass the limit on rows, so only the largest have a series of their own.
  const largest = rows.slice(0, MOST_SERIES).map((row) => row[by]);
  const own = useQuery(rows.length > 0 && ask({ by: ["day", by], [by === "user" ? "users" : "classes"]: largest }), {
    seconds: 60,
  });
  const all = useQuery(rows.length > MOST_SERIES && ask({ by: ["day"] }), { seconds: 60 });

  const valuesOf = (found) => {
    const byDay = new Map(found.map((row) => [row.day, row[measure]]));
    return days.map((day) => byDay.get(day) ?? 0);
  };
  const series = largest.map((name) => ({
    name,
    colour: colourOf(name),
    values: valuesOf(own.reply?.rows.filter((row) => row[by] === name) ?? []),
  }));
  if (all.reply) {
    const rest = (total, day) =>
      Math.max(
        series.reduce((left, each) => left - each.values[day], total),
        0,
      );
    series.push({ name: "others", colour: themed("--out"), values: valuesOf(all.reply.rows).map(rest) });
  }
  const tools = html`
    <${Choices} name="measure" label="Measure" of=${MEASURES} />
    <${Choices} name="period" label="Period" of=${PERIODS} usual=${USUAL_PERIOD} />
  `;
  return html`
    <${Card} title="Usage" note="of tasks that have ended, by day in UTC" tools=${tools}>
      <${Problem} error=${totals.error ?? own.error ?? all.error} />
      <${Gaps} of=${totals.reply?.gaps} />
      ${own.reply && html`<${UsagePlot} days=${days} series=${series} label="${MEASURES[measure]} by day" />`}
      ${totals.reply ? html`<${Totals} rows=${rows} by=${by} />` : html`<${Empty}>Asking the history.<//>`}
    <//>
  `;
}

function hours(amount) {
  if (amount > 0 && amount < 0.1) return "< 0.1";
  return count(amount < 100 ? amount : Math.round(amount));
}

function Totals({ rows, by }) {
  const columns = [
    by === "user"
      ? ["User", (row) => html`<${UserLink} name=${row.user} />`, "lead"]
      : ["Class", (row) => html`<${Name} of=${row.class} />`, "lead"],
    ["Attempts", (row) => count(row.attempts), "number"],
    ...Object.entries(MEASURES).map(([field, title]) => [title, (row) => hours(row[field]), "number"]),
    [
      "Cores kept busy",
      (row) => row.cpu_hours > 0 && `${Math.round((100 * row.cpu_hours_used) / row.cpu_hours)}%`,
      "number",
    ],
  ];
  return html`<${Table} columns=${columns} rows=${rows} parameter="usage" empty="No task ended in this time." />`;
}
