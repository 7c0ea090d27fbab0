// One chart on the board: what it asks the server, and its menu. It asks only while it is in sight.

import { card } from "./card.js";
import { button, choices, menu, numberBox, tickBox, twice } from "./controls.js";
import { h } from "./dom.js";
import { save, savePicture } from "./saving.js";
import { ask, change, fileFrom, pass, redraw, state } from "./state.js";
import { own, toggled } from "./view.js";

/** @import { Sweep } from "./app.js" */
/** @import { Figure } from "./figure.js" */
/** @import { Zoom } from "./plot.js" */
/** @import { ChartChoices, View } from "./view.js" */

export const UNZOOMED = { axis: "", from: null, to: null };

/**
 * @param {string} name
 * @param {Sweep} sweep
 * @param {Figure["lines"]} lines
 * @param {string} owner The run, if the chart is about one alone.
 */
export function chart(name, sweep, lines = sweep.lines, owner = "") {
  const { view, passing } = state;
  const chosen = own(view.charts, name) ?? {};
  const names = [name, ...(chosen.also ?? [])];
  const query = {
    names,
    lines: lines.map(({ name, runs, rank }) => ({ name, runs, rank: rank ?? view.rank })),
    x: view.x || null,
    smoothing: view.smoothing,
    axis: view.axis || null,
    from: view.from,
    to: view.to,
    seeds: chosen.seeds ?? false,
  };
  const width = passing.inSight.get(name);
  const columns = Math.min(1000, 100 * Math.ceil((width ?? 0) / 200));
  const asked = width ? { ...query, columns } : null;
  const { answer, problem, isBusy } = ask("chart", [name, owner], asked, sweep.runs.version);

  const title = names.join(", ");
  const isZoomed = !view.axis || view.axis === answer?.axis;
  const range = isZoomed ? { from: view.from, to: view.to } : {};
  const { highlighted } = passing;
  const scope = [owner || view.filter, view.rank !== null && `rank ${view.rank}`]
    .filter(Boolean)
    .join(", ");
  const figure = answer && {
    title,
    answer,
    lines,
    log: view.log,
    ...chosen,
    ...range,
    scope,
    highlighted,
  };
  const listeners = {
    onzoom: (/** @type {CustomEvent<Zoom>} */ { detail }) => zoom(name, answer?.axis ?? "", detail),
    onsight: (/** @type {CustomEvent<number>} */ { detail }) => {
      passing.inSight.set(name, detail);
      redraw();
    },
  };
  const size = view.enlarged === name ? "card enlarged" : "card";
  const attributes = { key: name, class: size, "aria-busy": String(isBusy) };
  const content = () => [
    ...placing(name, owner),
    ...options(name, sweep, figure),
    saving(figure, query),
  ];
  const tools = menu(`Options of ${name}`, ["⋯"], content, "tools");
  return card(title, problem ?? figure ?? "Reading…", listeners, attributes, tools);
}

/** The x range is shared by the charts of one axis, and the y range is the chart's own. @param {string} name @param {string} axis @param {Zoom} ends */
function zoom(name, axis, ends) {
  if (!ends) return change({ ...UNZOOMED, ...choosing(name, { low: undefined, high: undefined }) });
  const { from, to, ...vertical } = ends;
  change({ ...(from !== undefined && { axis, from, to }), ...choosing(name, vertical) });
}

/** The change that gives a chart these choices. Undefined takes one back. @param {string} name @param {ChartChoices} changes @returns {Partial<View>} */
function choosing(name, changes) {
  const charts = new Map(Object.entries(state.view.charts));
  const kept = Object.entries({ ...charts.get(name), ...changes }).filter(
    ([, value]) => value !== undefined,
  );
  if (kept.length) charts.set(name, Object.fromEntries(kept));
  else charts.delete(name);
  return { charts: Object.fromEntries(charts) };
}

/** @param {string} name @param {string} owner */
function placing(name, owner) {
  const { pins, enlarged } = state.view;
  const position = pins.indexOf(name);
  const action = (
    /** @type {string} */ text,
    /** @type {Partial<View>} */ changes,
    disabled = false,
  ) => {
    const act = () => {
      pass({ menu: "" });
      change(changes);
    };
    return button(text, act, { disabled });
  };
  const moved = (/** @type {number} */ by) => ({
    pins: pins.toSpliced(position, 1).toSpliced(position + by, 0, name),
  });
  const actions = [
    !owner && action(position < 0 ? "Pin" : "Unpin", { pins: toggled(pins, name) }),
    !owner && position >= 0 && action("Earlier", moved(-1), position === 0),
    !owner && position >= 0 && action("Later", moved(1), position === pins.length - 1),
    enlarged === name ? action("Shrink", { enlarged: "" }) : action("Enlarge", { enlarged: name }),
  ];
  return [h("div", { class: "actions" }, actions), h("hr")];
}

/** @param {string} name @param {Sweep} sweep @param {Figure | null} figure */
function options(name, sweep, figure) {
  const { view } = state;
  const chosen = own(view.charts, name) ?? {};
  const choose = (/** @type {ChartChoices} */ changes) => change(choosing(name, changes));
  const end = (/** @type {"low" | "high"} */ which, /** @type {string} */ label) =>
    numberBox(label, chosen[which], (y) => choose({ [which]: y ?? undefined }), {
      placeholder: "auto",
    });
  const others = [...new Set(sweep.keys?.keys.map(([each]) => each))].filter(
    (each) => each !== name,
  );
  const also = (/** @type {string[]} */ names) =>
    choose({ also: names.length ? names : undefined });
  const hasBand = chosen.seeds || figure?.answer.curves.some((curve) => curve.counts);
  return [
    tickBox("Log scale", chosen.log ?? view.log, (log) =>
      choose({ log: log === view.log ? undefined : log }),
    ),
    tickBox("Leave outliers out of the range", !!chosen.usual, (on) =>
      choose({ usual: on || undefined }),
    ),
    hasBand &&
      tickBox("Show the seeds", !!chosen.seeds, (on) => choose({ seeds: on || undefined })),
    h("div", { class: "field" }, "Y range", end("low", "Lowest y"), "–", end("high", "Highest y")),
    h(
      "details",
      {},
      h("summary", {}, "More keys in this chart"),
      choices("Search keys", others.map(twice), (chosen.also ?? []).map(twice), also),
    ),
    h("hr"),
  ];
}

/** @param {Figure | null} figure @param {object} query */
function saving(figure, query) {
  if (!figure) return null;
  return h(
    "div",
    { class: "actions", key: "saving" },
    h("span", { class: "hint" }, "Save as"),
    button("PNG", () => savePicture(figure, "png")),
    button("SVG", () => savePicture(figure, "svg")),
    button("CSV", async () => save(figure.title, "csv", await fileFrom("chart.csv", query))),
  );
}
