// A chart's answer as Plotly's traces and layout. Nothing here knows of the page or of a server.

import { counted, keyTitle, number } from "./values.js";

/** @import { Dash, Data, Layout, LayoutAxis } from "plotly.js" */

/**
 * All that one chart shows.
 * @typedef {object} Figure
 * @property {string} title
 * @property {ChartAnswer} answer
 * @property {(Line & { colour: string })[]} lines A curve of any other line is not drawn.
 * @property {number | null} [from]
 * @property {number | null} [to]
 * @property {number} [low]
 * @property {number} [high]
 * @property {boolean} [log]
 * @property {boolean} [usual] Whether the y range leaves out outliers.
 * @property {boolean} [seeds] Whether a band also shows its runs.
 * @property {boolean} [isFinal] Whether zooming brings no further points.
 * @property {string} [scope] Which runs these are, for a picture that is saved.
 * @property {string} [highlighted] The name of a line.
 */

/** @typedef {[number, number]} Range */
/** @typedef {{ kind: keyof typeof SYMBOLS, x: number, y: number | null }} Sign */
/** @typedef {typeof ON_PAPER} Theme */

/** @type {Dash[]} */
const DASHES = ["solid", "dot", "dash", "dashdot", "longdash", "longdashdot"];
const MOST_DOTS = 40; // a curve with so few points shows each of them
const MOST_SIGNS = 20; // of one kind, on one curve
const ON_PAPER = {
  font: "Helvetica, Arial, sans-serif",
  text: "#1f2329",
  muted: "#4b525c",
  border: "#c4c8cf",
  grid: "#edeff2",
};

export const SYMBOLS = /** @type {const} */ ({
  restart: { plotly: "triangle-right", glyph: "▶", meaning: "restart" },
  stall: { plotly: "diamond", glyph: "◆", meaning: "stall" },
  gap: { plotly: "x", glyph: "✖", meaning: "NaN or inf" },
  hidden: { plotly: "triangle-down", glyph: "▼", meaning: "≤ 0, hidden" },
  below: { plotly: "triangle-down-open", glyph: "▽", meaning: "below range" },
  above: { plotly: "triangle-up-open", glyph: "△", meaning: "above range" },
});

/** The curves that are drawn, each with its line and its dash. @param {Figure} figure */
export function curvesOf({ answer, lines }) {
  const byName = new Map(lines.map((line) => [line.name, line]));
  const dashes = dashesOf(answer);
  return answer.curves.flatMap((curve) => {
    const line = byName.get(curve.line);
    return line ? [{ curve, line, dash: dashes.get(keyLabel(curve, answer)) }] : [];
  });
}

/** What tells a curve's key from the others in its chart. @param {Curve} curve @param {ChartAnswer} answer */
export function keyLabel({ key }, { curves }) {
  const hasSeveralNames = curves.some((other) => other.key[0] !== key[0]);
  return hasSeveralNames ? keyTitle(key) : (key[1] ?? "");
}

/** Each key's label, with its dash. @param {ChartAnswer} answer */
export function dashesOf(answer) {
  const labels = new Set(answer.curves.map((curve) => keyLabel(curve, answer)));
  return new Map([...labels].map((label, position) => [label, DASHES[position % DASHES.length]]));
}

/** The position of the point nearest to `x`, or -1. @param {number[]} places @param {number} x @param {(position: number) => boolean} counts */
export function nearest(places, x, counts = () => true) {
  let [best, distance] = [-1, Number.POSITIVE_INFINITY];
  for (const [position, place] of places.entries()) {
    if (Math.abs(place - x) < distance && counts(position)) {
      [best, distance] = [position, Math.abs(place - x)];
    }
  }
  return best;
}

/** @param {Value[]} values @returns {Range | null} */
function extent(values) {
  let [low, high] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const value of values) {
    if (typeof value === "number") [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : null;
}

/** The range that was asked for, with the points' own ends where it is open. @param {Figure} figure @returns {Range} */
export function xRangeOf(figure) {
  const [first, last] = extent(curvesOf(figure).flatMap(({ curve }) => curve.x)) ?? [0, 1];
  const from = figure.from ?? Math.min(first, figure.to ?? first);
  const to = figure.to ?? Math.max(last, from);
  return from < to ? [from, to] : [from - 1, to + 1];
}

/** As `xRangeOf`, with some room around the values. @param {Figure} figure @returns {Range} */
export function yRangeOf(figure) {
  const values = curvesOf(figure).flatMap(({ curve }) => {
    const seeds = figure.seeds ? curve.seeds.flatMap((seed) => seed.y) : [];
    const lower = figure.log ? [] : edge(curve, -1); // near zero, it would stretch a log scale
    return [...curve.y, ...(curve.raw ?? []), ...seeds, ...edge(curve, 1), ...lower];
  });
  const isDrawable = (/** @type {unknown} */ y) => typeof y === "number" && (!figure.log || y > 0);
  const [least, most] = extent(values.filter(isDrawable)) ?? [1, 1];
  const usual = figure.usual ? figure.answer.usualRange : null;
  const ends = usual ? [Math.max(least, usual[0]), Math.min(most, usual[1])] : [least, most];

  const [scale, unscale] = figure.log
    ? [Math.log10, (/** @type {number} */ y) => 10 ** y]
    : [Number, Number];
  const [bottom, top] = (ends[0] <= ends[1] ? ends : [least, most]).map(scale);
  // A constant gets room in proportion to its size, or 3e-4 would look like zero.
  const room = (top - bottom) / 20 || (figure.log ? 0.3 : Math.abs(top) / 10 || 1);
  const low = isDrawable(figure.low) ? scale(Number(figure.low)) : null;
  const high = isDrawable(figure.high) ? scale(Number(figure.high)) : null;
  const lowest = low ?? Math.min(bottom, high ?? bottom) - room;
  const highest = high !== null && high > lowest ? high : Math.max(top, lowest) + room;
  return [unscale(lowest), unscale(highest)];
}

/** The upper or lower edge of a band. @param {Curve} curve @param {1 | -1} side @returns {Value[]} */
function edge({ y, deviations }, side) {
  return (deviations ?? []).map((deviation, position) => {
    const mean = y[position];
    if (typeof mean !== "number") return null;
    return mean + side * (typeof deviation === "number" ? deviation : 0);
  });
}

/** A sign for each stretch that has a mark, or a point that the scale or the range hides. @param {Curve} curve @param {Figure} figure @param {Range} range @returns {Sign[]} */
export function signsOf(curve, figure, [low, high]) {
  const [from, to] = xRangeOf(figure);
  /** @type {Sign[]} */
  const outside = curve.y.flatMap((y, position) => {
    if (typeof y !== "number" || (low <= y && y <= high)) return [];
    const kind = y > high ? "above" : figure.log && y <= 0 ? "hidden" : "below";
    return [{ kind, x: curve.x[position], y }];
  });
  const marks = curve.marks.map(({ kind, x }) => ({ kind, x, y: null }));
  const inView = [...marks, ...outside].filter(({ x }) => from <= x && x <= to);
  const stretches = Map.groupBy(
    inView,
    ({ kind, x }) => `${kind} ${Math.floor((MOST_SIGNS * (x - from)) / (to - from))}`,
  );
  const hasValue = (/** @type {number} */ position) => typeof curve.y[position] === "number";
  return [...stretches.values()].map(([{ kind, x, y }]) => {
    const height = y ?? curve.y[nearest(curve.x, x, hasValue)];
    return { kind, x, y: typeof height === "number" ? height : null };
  });
}

/** What each sign in the chart means, and how many runs its bands hold. @param {Figure} figure */
export function captionsOf(figure) {
  const [curves, range] = [curvesOf(figure).map(({ curve }) => curve), yRangeOf(figure)];
  const signs = curves.flatMap((curve) => signsOf(curve, figure, range));
  const kinds = [...new Set(signs.map(({ kind }) => SYMBOLS[kind]))];
  const seeds = seedsIn(curves);
  return [...(seeds ? [seeds] : []), ...kinds.map(({ glyph, meaning }) => `${glyph} ${meaning}`)];
}

/** Such as "2–3 seeds", or nothing if there is no band. @param {Curve[]} curves */
function seedsIn(curves) {
  const counts = extent(curves.flatMap((curve) => curve.counts ?? []).filter(Boolean));
  if (!counts) return "";
  return `${counts[0] < counts[1] ? `${counts[0]}–` : ""}${counted(counts[1], "seed")}`;
}

/** A trace's `meta` says what it is, and its `legendgroup` whose. @param {Figure} figure @param {Theme} theme @returns {Data[]} */
export function tracesOf(figure, theme) {
  const [curves, range] = [curvesOf(figure), yRangeOf(figure)];
  const drawable = (/** @type {Value[]} */ values) =>
    values.map((y) => (typeof y === "number" && (!figure.log || y > 0) ? y : null));
  /** @type {object[][]} */
  const [behind, middle, front] = [[], [], []];
  for (const { curve, line, dash } of curves) {
    const color = line.colour;
    const common = {
      type: "scatter",
      mode: "lines",
      x: curve.x,
      showlegend: false,
      legendgroup: line.name,
    };
    if (curve.raw) {
      const faint = { color: `${color}30`, width: 1 };
      behind.push({ ...common, meta: "raw", y: drawable(curve.raw), line: faint });
    }
    if (curve.deviations) {
      const fill = { fill: "toself", fillcolor: `${color}2b`, line: { width: 0 } };
      behind.push({ ...common, meta: "band", ...outline(curve, range), ...fill });
    }
    for (const { x, y } of figure.seeds ? curve.seeds : []) {
      const thin = { color: `${color}80`, width: 0.8, dash };
      behind.push({ ...common, meta: "seed", x, y: drawable(y), line: thin });
    }
    const y = drawable(curve.y);
    // A point with no neighbour has no line to show it.
    const sizes = y.map((_, at) =>
      y.length <= MOST_DOTS || (y[at - 1] ?? y[at + 1] ?? null) === null ? 4 : 0,
    );
    middle.push({
      ...common,
      meta: "curve",
      name: escaped(line.label),
      y,
      mode: sizes.some((size, at) => size && y[at] !== null) ? "lines+markers" : "lines",
      marker: { color, size: sizes, opacity: 1, line: { width: 0 } },
      line: { color, dash, width: curve.isThinned && !curve.raw && !curve.deviations ? 0.9 : 1.6 },
    });
    const signs = signsOf(curve, figure, range);
    if (signs.length) front.push({ ...common, ...signTrace(signs, range, color, theme) });
  }
  return [...behind, ...middle.reverse(), ...front]; // the first line lies on top
}

/** A sign that has no place within the range sits at its edge. @param {Sign[]} signs @param {Range} range @param {string} color @param {Theme} theme */
function signTrace(signs, [low, high], color, theme) {
  const symbol = signs.map(({ kind }) => SYMBOLS[kind].plotly);
  return {
    meta: "signs",
    mode: "markers",
    cliponaxis: false,
    x: signs.map(({ x }) => x),
    y: signs.map(({ y }) =>
      Math.min(high - (high - low) * 1e-9, Math.max(low + Math.abs(low) * 1e-9, y ?? low)),
    ),
    marker: { color, symbol, size: 9, line: { color: theme.text, width: 1 } },
  };
}

/** A band as a polygon. @param {Curve} curve @param {Range} range */
function outline(curve, [low]) {
  const [upper, lower] = [edge(curve, 1), edge(curve, -1)];
  const known = [...curve.x.keys()].filter((position) => upper[position] !== null);
  const back = known.toReversed();
  const heights = [...known.map((at) => upper[at]), ...back.map((at) => lower[at])];
  return {
    x: [...known, ...back].map((position) => curve.x[position]),
    y: heights.map((height) => Math.max(low, Number(height))),
  };
}

/** @param {Figure} figure @param {Theme} theme @returns {Partial<Layout>} */
export function layoutOf(figure, theme) {
  const [xRange, yRange] = [xRangeOf(figure), yRangeOf(figure)];
  const common = { gridcolor: theme.grid, zeroline: false, automargin: true, ticklabelstandoff: 3 };
  const logarithmic = { type: "log", range: yRange.map(Math.log10), minorloglabels: "complete" };
  if (yRange[1] / yRange[0] > 300)
    Object.assign(logarithmic, { dtick: Math.ceil(Math.log10(yRange[1] / yRange[0]) / 8) });
  const yaxis = {
    ...common,
    ...linear(yRange),
    ...(figure.log && { ...logarithmic, exponentformat: "e" }),
  };
  return {
    margin: { l: 46, r: 14, t: 8, b: 24 },
    font: { family: theme.font, size: 11, color: theme.muted },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hovermode: false,
    xaxis: {
      ...common,
      ...linear(xRange),
      showgrid: false,
      showline: true,
      linecolor: theme.border,
      ticks: "outside",
      ticklen: 4,
      tickangle: 0,
      tickcolor: theme.border,
    },
    yaxis: /** @type {Partial<LayoutAxis>} */ (yaxis),
  };
}

/** Whether ticks need many digits to differ. @param {Range} range */
function isNarrow([low, high]) {
  return high - low < Math.abs(high) / 1000;
}

/** @param {Range} range @returns {Partial<LayoutAxis>} */
function linear(range) {
  const isLong = isNarrow(range) && Math.abs(range[1]) >= 1;
  const labels = isLong ? { nticks: 3, tickformat: ",.15~r" } : { nticks: 6 };
  const exponentformat = range[1] >= 1e4 && range[1] < 1e15 ? "B" : "e"; // as in 400k
  return { type: "linear", range: [...range], autorange: false, exponentformat, ...labels };
}

/** The chart on white, with its title, its axes' names and a legend, to be understood alone. @param {Figure} figure */
export function standalone(figure) {
  const { answer, title } = figure;
  const curves = curvesOf(figure);
  const entry = (/** @type {string} */ name, /** @type {object} */ line) => {
    const parts = name.match(/.{1,48}/gsu) ?? [];
    const trace = { type: "scatter", mode: "lines", x: [null], y: [null], line };
    return {
      trace: { ...trace, name: parts.map(escaped).join("<br>") },
      height: 4 + 16 * parts.length,
    };
  };
  const lines = [...Map.groupBy(curves, ({ line }) => line)].map(([line, own]) => {
    const seeds = seedsIn(own.map(({ curve }) => curve));
    return entry(seeds ? `${line.name} (${seeds})` : line.name, { color: line.colour, width: 3 });
  });
  const keys = [...dashesOf(answer)]
    .filter(([label]) => label)
    .map(([label, dash]) => entry(label, { color: ON_PAPER.text, dash }));
  const legend = [...lines, ...keys];
  const captions = [
    figure.scope,
    answer.smoothing > 0 && `smoothed by ${number(answer.smoothing)}`,
    curves.some(({ curve }) => curve.deviations) && "mean ± one standard deviation",
    ...captionsOf(figure),
    ...answer.notes,
  ];
  const { xaxis, yaxis, ...shared } = layoutOf(figure, ON_PAPER);
  const yTitle = [title, answer.unit && `(${answer.unit})`, figure.log && "on a log scale"];
  const subtitle = { text: escaped(captions.filter(Boolean).join("  ·  ")) };
  const layout = {
    ...shared,
    margin: { l: 70, r: 20, t: 76, b: 56 },
    font: { ...shared.font, size: 13 },
    paper_bgcolor: "white",
    title: { text: escaped(title), subtitle, x: 0.06, font: { size: 18, color: ON_PAPER.text } },
    showlegend: true,
    legend: { font: { size: 12 } },
    width: 1100,
    height: Math.max(620, 140 + legend.reduce((sum, { height }) => sum + height, 0)),
    xaxis: { ...xaxis, title: { text: escaped(answer.axisTitle) } },
    yaxis: { ...yaxis, title: { text: escaped(yTitle.filter(Boolean).join(" ")) } },
  };
  const data = /** @type {Data[]} */ ([
    ...tracesOf(figure, ON_PAPER),
    ...legend.map(({ trace }) => trace),
  ]);
  return { data, layout: /** @type {Partial<Layout>} */ (layout) };
}

/** Plotly reads markup in texts. @param {string} text */
function escaped(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
