// Nodes against time: running work up to its time limit, planned starts, reservations and maintenance windows.

import { address, linkToJob } from "../address.js";
import { feed } from "../data/feed.js";
import { useQuery } from "../data/queries.js";
import { keyOf } from "../data/things.js";
import { html, useRef, useWidth } from "../html.js";
import { percent } from "../words/amounts.js";
import { colourOf } from "../words/colours.js";
import { clock, day, millisecondsOf, when } from "../words/times.js";
import { Choices, Problem } from "./layout.js";
import { NodeLink } from "./names.js";

const HOUR = 3_600_000;
const SPANS = { "1h": "1 hour", "6h": "6 hours", "24h": "1 day", "168h": "1 week" };
const USUAL_SPAN = "6h";
const TICK_HOURS = [1 / 6, 0.5, 1, 2, 3, 6, 12, 24, 48, 96];
const TICK_PIXELS = 90;
const PAST = 0.15; // How much of the span lies before now.
const MOST_LANES = 8;

export const SpanChoices = () => html`<${Choices} name="span" label="Span" of=${SPANS} usual=${USUAL_SPAN} />`;
export const useAgenda = () => useQuery({ type: "query_timeline", limit: 0 }, { seconds: 5 });
export const workOf = (owner, id) => feed.picture.work.get(keyOf({ owner, id })) ?? { owner, id };

export function Schedule({ nodes, agenda }) {
  const names = nodes.map((node) => node.name);
  const { reply, error } = useQuery(names.length > 0 && { type: "query_occupancy", nodes: names }, { seconds: 5 });
  const occupancy = new Map(reply?.nodes.map((node) => [node.name, node]));
  const length = parseInt(address.choice("span", SPANS, USUAL_SPAN)) * HOUR;
  const start = feed.now - PAST * length;
  const scale = (time) => Math.min(Math.max((time - start) / length, 0), 1);
  const axis = useRef();
  const ticks = ticksOf(start, length, useWidth(axis));
  const row = (node) => html`
    <div key=${node.name} class="schedule-row ${node.status}">
      <div><${NodeLink} name=${node.name} />${node.status !== "online" && html`<small>${node.status}</small>`}</div>
      <${Track} bars=${barsOf(occupancy.get(node.name), agenda)} scale=${scale} />
    </div>
  `;
  return html`
    <${Problem} error=${error} />
    <div class="schedule">
      <div ref=${axis} class="axis" aria-hidden="true">
        ${ticks.map(
          (time) => html`
          <span style=${{ left: percent(scale(time)) }}>${clock(time) === "00:00" ? day(time) : clock(time)}</span>
        `,
        )}
        <span class="now" style=${{ left: percent(PAST) }}></span>
      </div>
      ${nodes.map(row)}
    </div>
    <ul class="legend">
      <li><span class="sample running"></span>running, to its time limit</li>
      <li><span class="sample running endless"></span>with no limit</li>
      <li><span class="sample planned"></span>planned or reserved</li>
      <li><span class="sample window"></span>maintenance</li>
    </ul>
  `;
}

// On whole hours or days of the reader's zone.
function ticksOf(start, length, width) {
  const step =
    HOUR * (TICK_HOURS.find((hours) => ((hours * HOUR) / length) * width >= TICK_PIXELS) ?? TICK_HOURS.at(-1));
  const midnight = new Date(start).setHours(0, 0, 0, 0);
  const first = midnight + Math.ceil((start - midnight) / step) * step;
  return Array.from({ length: Math.ceil((start + 0.95 * length - first) / step) }, (_, index) => first + index * step);
}

function barsOf(node, { plans = [], bookings = [] } = {}) {
  if (!node) return [];
  const timed = ({ start, end }) => ({ start: millisecondsOf(start), end: end ? millisecondsOf(end) : Infinity });
  const running = new Map(); // One bar for all that a job has on the node.
  for (const each of node.allocations) {
    const work = { user: each.user, ...workOf(each.owner, each.work) };
    const own = timed({ start: each.started ?? feed.now, end: each.end });
    const { start = Infinity, end = 0, many = 0 } = running.get(keyOf(work)) ?? {};
    const times = { start: Math.min(start, own.start), end: Math.max(end, own.end, feed.now) };
    running.set(keyOf(work), { kind: "running", work, many: many + 1, ...times });
  }
  const planned = plans.filter((plan) => plan.nodes.includes(node.name));
  const booked = bookings.filter((each) => node.bookings?.includes(each.id));
  return [
    ...running.values(),
    ...planned.map((plan) => ({
      kind: "planned",
      work: { user: plan.user, ...workOf(plan.owner, plan.id) },
      ...timed(plan),
    })),
    ...booked.map((each) => ({
      ...(each.work ? { kind: "reserved", work: workOf(undefined, each.work) } : { kind: "window", id: each.id }),
      ...timed(each),
    })),
  ];
}

function Track({ bars, scale }) {
  const laneEnds = [];
  let hidden = 0;
  const draw = (bar) => {
    const [left, right] = [scale(bar.start), scale(bar.end)];
    const style = { left: percent(left), width: percent(right - left) };
    const times = `from ${when(bar.start)}${bar.end < Infinity ? ` until ${when(bar.end)}` : ", with no limit"}`;
    if (bar.kind === "window") {
      const reason = feed.picture.windows.get(bar.id)?.reason || "maintenance";
      return html`<span class="window" style=${style} title="${reason}, ${times}">${reason}</span>`;
    }
    const free = laneEnds.findIndex((end) => end <= bar.start);
    const lane = free < 0 ? laneEnds.length : free;
    if (lane >= MOST_LANES) return void (hidden += 1);
    laneEnds[lane] = bar.end;
    const { work, kind, many } = bar;
    const label = `${work.name ?? work.id}${many > 1 ? ` ×${many}` : ""}`;
    return html`
      <a class="${kind} ${bar.end < Infinity ? "" : "endless"}" href=${linkToJob(work)}
        title="${label} of ${work.user}, ${kind} ${times}"
        style=${{ ...style, "--lane": String(lane), "--colour": colourOf(work.user ?? "") }}>${label}</a>
    `;
  };
  const drawn = bars
    .filter((bar) => scale(bar.start) < 1)
    .sort((a, b) => a.start - b.start)
    .map(draw);
  const lanes = Math.max(laneEnds.length, 1) + Math.sign(hidden);
  const rest = hidden > 0 && html`<small>and ${hidden} more</small>`;
  return html`<div class="track" style=${{ "--lanes": String(lanes) }}>${drawn}${rest}</div>`;
}
