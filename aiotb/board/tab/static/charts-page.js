// A chart for each name, in sections, below the controls that they share.

import { chart, UNZOOMED } from "./chart.js";
import {
  absence,
  button,
  field,
  notice,
  numberBox,
  paging,
  picker,
  searchBox,
  select,
  slider,
  tickBox,
  twice,
} from "./controls.js";
import { h } from "./dom.js";
import { adjust, change, state } from "./state.js";
import { number } from "./values.js";
import { toggled } from "./view.js";

/** @import { Sweep } from "./app.js" */
/** @import { Option } from "./controls.js" */

const SMOOTHINGS = [0, 0.3, 0.6, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999, 0.9999];
const SECTION_CHARTS = 24;
const SEARCH_HELP = "Exact names, groups, globs such as eval/*_acc, or parts of names";
const PINNED = "/pinned"; // no section of names begins with a slash

/** @param {Sweep} sweep */
export function chartsPage(sweep) {
  const { view } = state;
  const weight = SMOOTHINGS.findLastIndex((each) => each <= view.smoothing);
  const smooth = (/** @type {number} */ position) => adjust({ smoothing: SMOOTHINGS[position] });
  const controls = h(
    "div",
    { class: "controls" },
    searchBox("Search charts", view.keys, (keys) => adjust({ keys }), { title: SEARCH_HELP }),
    axisPicker(sweep),
    (view.from !== null || view.to !== null) && button("Reset zoom", () => change(UNZOOMED)),
    field(
      "Smoothing",
      slider("Smoothing", weight, SMOOTHINGS.length - 1, String(view.smoothing), smooth),
      h("span", { class: "weight" }, String(view.smoothing)),
    ),
    tickBox("Log scale", view.log, (log) => change({ log })),
  );
  return [controls, h("div", { class: "scroller charts" }, obstacle(sweep) ?? sections(sweep))];
}

/** @param {Sweep} sweep */
function axisPicker({ keys }) {
  const { x, from, to } = state.view;
  const ends = [from, to].map((end) => (end === null ? "…" : number(end)));
  const range = from === null && to === null ? "" : `, ${ends.join(" – ")}`;
  /** The ends may be typed in either order. @param {number | null} first @param {number | null} last */
  const zoom = (first, last) => {
    const isBackwards = first !== null && last !== null && first > last;
    change(isBackwards ? { from: last, to: first } : { from: first, to: last });
  };
  return picker("X axis", `${x || "default"}${range}`, () => {
    const names = new Set(["step", "time", ...(keys?.keys.map(([name]) => name) ?? [])]);
    /** @type {Option[]} */
    const axes = [["", "default"], ...[...names].map(twice)];
    return [
      field(
        "Axis",
        select("Axis", axes, x, (axis) => change({ x: axis, ...UNZOOMED })),
      ),
      h(
        "div",
        { class: "field range" },
        "Range",
        numberBox("From", from, (end) => zoom(end, state.view.to), { placeholder: "from" }),
        "–",
        numberBox("To", to, (end) => zoom(state.view.from, end), { placeholder: "to" }),
      ),
    ];
  });
}

/** Why there is no chart, if there is none. @param {Sweep} sweep */
function obstacle({ keys, runs, lines }) {
  if (!keys) return absence({ problem: null });
  if (!keys.keys.length) {
    return notice("No scalars yet", h("p", {}, "Each key that a run logs gets a chart here."));
  }
  if (!keys.sections.length) return notice("No chart matches the search", h("p", {}, SEARCH_HELP));
  if (!runs.listed.length) return notice("No run is listed", h("p", {}, runs.refusal));
  return lines.length ? null : notice("No run is ticked", h("p", {}, "Tick some in the table."));
}

/** A pinned chart leaves its own section. @param {Sweep} sweep */
function sections(sweep) {
  const { pins, keys: search } = state.view;
  const found = sweep.keys?.sections ?? [];
  const known = new Set(found.flatMap(({ names }) => names));
  const pinned = [...new Set(pins)].filter((name) => !search || known.has(name));
  const others = found.map(({ title, names }) => {
    const left = names.filter((name) => !pins.includes(name));
    const heading = title || (pinned.length || found.length > 1 ? "General" : "");
    return section(title, heading, left, sweep);
  });
  return [section(PINNED, "Pinned", pinned, sweep), ...others];
}

/** @param {string} id @param {string} title @param {string[]} names @param {Sweep} sweep */
function section(id, title, names, sweep) {
  const { folded, keys: search } = state.view;
  const isOpen = !title || !!search || !folded.includes(id);
  const list = paging(`charts/${id}`, SECTION_CHARTS);
  const fold = { class: "fold", "aria-expanded": String(isOpen), disabled: !!search };
  const folder = button(title, () => change({ folded: toggled(folded, id) }), fold);
  return (
    names.length > 0 &&
    h(
      "section",
      { key: id, "aria-label": title },
      title && h("h2", {}, folder, h("span", { class: "count" }, number(names.length))),
      isOpen &&
        h(
          "div",
          { class: "grid" },
          names.slice(0, list.shown).map((name) => chart(name, sweep)),
        ),
      isOpen && names.length > list.shown && list.button("Show more charts"),
    )
  );
}
