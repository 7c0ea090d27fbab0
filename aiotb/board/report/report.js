// The charts of a report, and the legend that chooses their lines. All else in the page is plain HTML.

import { card } from "../tab/static/card.js";
import { PALETTE } from "../tab/static/colours.js";
import { h, patch } from "../tab/static/dom.js";
import { repaintAll } from "../tab/static/plot.js";
import { savePicture } from "../tab/static/saving.js";

/** @import { Zoom } from "../tab/static/plot.js" */
/** @import { ChartChoices } from "../tab/static/view.js" */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {ChartChoices} choices
 * @property {string} [packed] Its answer, compressed.
 * @property {string} [problem] Why it has none.
 * @property {ChartAnswer} [answer]
 * @property {[string, ChartAnswer]} [inView] The last x range, and the part of the answer in it.
 * @property {Zoom} [zoom] The y range that the reader has chosen.
 * @property {boolean} [isEnlarged]
 */

const FIRST_OF_MANY = 12; // lines that are ticked at first, if there are more lines than colours

const element = (/** @type {string} */ id) => /** @type {Element} */ (document.getElementById(id));

/** @type {{ lines: Line[], charts: Chart[], range: (number | null)[], library: string }} */
const drawn = JSON.parse(element("drawn").textContent);
const lines = drawn.lines.map((line, at) => ({ ...line, colour: PALETTE[at % PALETTE.length] }));
const first = lines.length > PALETTE.length ? lines.slice(0, FIRST_OF_MANY) : lines;
const ticked = new Set(first.map(({ name }) => name));
/** The x range is shared by the charts of one axis. @type {Map<string, Zoom>} */
const zooms = new Map();
let highlighted = "";

function draw() {
  const all = () => {
    if (ticked.size === lines.length) ticked.clear();
    else for (const { name } of lines) ticked.add(name);
  };
  const boxes = lines.map(({ name, label, colour }) =>
    tick(label, ticked.has(name), () => ticked.delete(name) || ticked.add(name), {
      key: name,
      title: name,
      style: `--line: ${colour}`,
      onpointerenter: drawing(() => (highlighted = name)),
      onpointerleave: drawing(() => (highlighted = "")),
    }),
  );
  const count = `${ticked.size} of ${lines.length} drawn`;
  const legend = [tick(count, ticked.size === lines.length, all, { key: "/all" }), ...boxes];
  patch(
    element("drawing"),
    h("div", { class: "card choices", role: "group", "aria-label": "Legend" }, legend),
    h("div", { class: "grid" }, drawn.charts.map(chartCard)),
  );
}

/** A listener that changes something, and draws again. @template T @param {(event: T) => unknown} change */
function drawing(change) {
  return (/** @type {T} */ event) => {
    change(event);
    draw();
  };
}

/** @param {string} text @param {boolean} isOn @param {() => unknown} toggle @param {object} attributes */
function tick(text, isOn, toggle, attributes) {
  const box = h("input", { type: "checkbox", ".checked": isOn, onchange: drawing(toggle) });
  return h("label", { class: "tick select", ...attributes }, box, text);
}

/** @param {Chart} chart */
function chartCard(chart) {
  const { title, answer, choices } = chart;
  const attributes = { key: title, class: chart.isEnlarged ? "card enlarged" : "card" };
  if (!answer) return card(title, chart.problem ?? "Reading…", {}, attributes);

  const [from, to] = drawn.range;
  const shown = lines.filter(({ name }) => ticked.has(name));
  const ranges = { from, to, ...zooms.get(answer.axis), ...chart.zoom };
  const range = JSON.stringify([ranges.from, ranges.to]);
  if (chart.inView?.[0] !== range) {
    const curves = answer.curves.map((curve) => within(curve, ranges.from, ranges.to));
    chart.inView = [range, { ...answer, curves }];
  }
  const about = { title, answer: chart.inView[1], lines: shown, highlighted, isFinal: true };
  const figure = { ...choices, ...ranges, ...about };
  const onzoom = drawing((/** @type {CustomEvent<Zoom>} */ { detail }) => {
    const { from, to, ...vertical } = detail ?? {};
    if (!detail || from !== undefined) zooms.set(answer.axis, detail && { from, to });
    chart.zoom = detail && { ...chart.zoom, ...vertical };
  });
  /** @type {(text: string, isOn: boolean | undefined, act: () => unknown) => ReturnType<typeof h>} */
  const tool = (text, isOn, act) =>
    h("button", { "aria-pressed": isOn && "true", onclick: drawing(act) }, text);
  const tools = h(
    "div",
    { class: "switches" },
    tool("log", choices.log, () => (choices.log = !choices.log)),
    tool("large", chart.isEnlarged, () => (chart.isEnlarged = !chart.isEnlarged)),
    tool("PNG", false, () => savePicture(figure, "png")),
  );
  return card(title, figure, { onzoom }, { ...attributes, "aria-busy": "false" }, tools);
}

/** The points in a range and next to it, so that the y range can follow a zoom. @param {Curve} curve @param {number | null} [from] @param {number | null} [to] @returns {Curve} */
function within(curve, from, to) {
  const first = curve.x.findIndex((x) => x >= (from ?? x));
  const last = curve.x.findLastIndex((x) => x <= (to ?? x));
  /** @type {<T>(values: T[]) => T[]} */
  const cut = (values) =>
    first < 0 || last < 0 ? [] : values.slice(Math.max(0, first - 1), last + 2);
  const { x, y, raw, deviations, counts } = curve;
  return {
    ...curve,
    x: cut(x),
    y: cut(y),
    raw: raw && cut(raw),
    deviations: deviations && cut(deviations),
    counts: counts && cut(counts),
    seeds: curve.seeds.map((seed) => within(seed, from, to)),
  };
}

/** @param {string} text Gzip, in Base64. */
function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const dark = matchMedia("(prefers-color-scheme: dark)");
function followTheme() {
  document.documentElement.classList.toggle("dark", dark.matches);
  repaintAll();
}
dark.addEventListener("change", followTheme);
followTheme();

const colours = new Map(lines.map(({ name, colour }) => [name, colour]));
for (const row of document.querySelectorAll("#leaderboard [data-line]")) {
  const colour = colours.get(row.getAttribute("data-line") ?? "");
  if (colour) row.setAttribute("style", `--line: ${colour}`);
}

draw();
const textContent = await unpacked(drawn.library).text();
document.head.append(Object.assign(document.createElement("script"), { textContent }));
for (const chart of drawn.charts) {
  if (chart.packed) chart.answer = await unpacked(chart.packed).json();
  draw();
}
