// Usage by day, as stacked bars. The library is fetched only when a plot is first shown.

import { html, useEffect, useRef, useWidth } from "../html.js";
import { count } from "../words/amounts.js";
import { darkScheme, themed } from "../words/colours.js";

const HEIGHT = 260;
const DAY_SECONDS = 86400;
const dayInUtc = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" }).format;

// `days` are ISO dates, and each of `series` is { name, colour, values }, with a value for each day.
export function UsagePlot({ days, series, label }) {
  const box = useRef();
  const width = useWidth(box);
  useEffect(() => {
    if (!width) return;
    let [plot, isGone] = [null, false];
    import("../vendor/uplot/uPlot.esm.js").then(({ default: uPlot }) => {
      if (!isGone) plot = new uPlot(optionsFor(uPlot, series, width), dataOf(days, series), box.current);
    });
    return () => {
      isGone = true;
      plot?.destroy();
    };
  }, [JSON.stringify([days, series]), width, darkScheme.matches]);
  return html`<div ref=${box} class="plot" role="img" aria-label=${label}></div>`;
}

// Each series is drawn up to the sum of itself and those after it, which then cover all but its own part.
function dataOf(days, series) {
  const sumFrom = (first, day) => series.slice(first).reduce((total, each) => total + each.values[day], 0);
  return [
    days.map((day) => Date.parse(day) / 1000),
    ...series.map((_, first) => days.map((_, day) => sumFrom(first, day))),
  ];
}

function optionsFor(uPlot, series, width) {
  const axis = { stroke: themed("--quiet"), font: `12px ${themed("--font")}`, ticks: { show: false } };
  const date = (seconds) => dayInUtc(seconds * 1000);
  const bars = ({ name, colour, values }) => ({
    label: name,
    fill: colour,
    width: 0,
    points: { show: false },
    paths: uPlot.paths.bars({ size: [0.75, 48] }),
    value: (_plot, _sum, _series, day) => (day === null ? "" : count(values[day])),
  });
  return {
    width,
    height: HEIGHT,
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    legend: { markers: { width: 0, fill: (_, index) => series[index - 1]?.colour } },
    scales: {
      x: { time: false, range: (_, first, last) => [first - DAY_SECONDS / 2, last + DAY_SECONDS / 2] },
      y: { range: (_, _least, most) => [0, most * 1.05 || 1] },
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        size: 30,
        space: 70,
        incrs: [1, 2, 7, 14, 30, 60, 120].map((days) => days * DAY_SECONDS),
        values: (_, ticks) => ticks.map(date),
      },
      { ...axis, grid: { stroke: themed("--line"), width: 1 }, size: 64 },
    ],
    series: [{ label: "Day", value: (_, seconds) => (seconds === null ? "" : date(seconds)) }, ...series.map(bars)],
  };
}
