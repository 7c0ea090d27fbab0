// The panel of runs: the controls that choose and rank them, above their table.

import {
  button,
  choices,
  field,
  hint,
  numberBox,
  paging,
  picker,
  popup,
  searchBox,
  select,
  textBox,
  tickBox,
  twice,
} from "./controls.js";
import { h } from "./dom.js";
import { runsTable } from "./runs-table.js";
import { adjust, change, pass, state } from "./state.js";
import { counted, keyTitle, number } from "./values.js";

/** @import { Sweep } from "./app.js" */
/** @import { Option } from "./controls.js" */

const PAGE_ROWS = 100;
const BRIEF_NOTES = 120; // characters
const FILTER_HELP =
  "Parts of a name, or conditions as in --where: lr<0.01 status=failed label=best";

/** All of the view that decides the table and the lines. */
export function tableQuery() {
  const { filter, metrics, last, best, at, group, over, baseline, rank } = state.view;
  const { sort, descending, only, hide, wide } = state.view;
  const question = { filter, metrics, last, best, at, group, over, baseline, rank };
  return { ...question, sort, descending, only, hide, wide, rows: paging("runs", PAGE_ROWS).shown };
}

/** @param {Sweep} sweep @param {boolean} isBusy */
export function runsPanel(sweep, isBusy) {
  const { wide } = state.view;
  const { listed, total, refusal, rows, rowCount } = sweep.runs;
  const more = rows.length < rowCount && paging("runs", PAGE_ROWS).button("List more runs");
  const count = `${listed.length < total ? `${number(listed.length)} of ` : ""}${number(total)}`;
  return h(
    "aside",
    { "aria-busy": String(isBusy) },
    h(
      "div",
      { class: "panel-title" },
      h("h1", {}, "Runs ", h("span", { class: "count" }, count)),
      button(wide ? "Narrow table" : "Full table", () => change({ wide: !wide })),
    ),
    h(
      "div",
      { class: "controls" },
      filterBox(sweep.runs),
      groupPicker(sweep.runs),
      rankPicker(sweep),
    ),
    refusal && h("p", { class: "refusal", role: "alert" }, refusal),
    h("div", { class: "scroller" }, rows.length > 0 && runsTable(sweep), more),
    foot(sweep.runs),
  );
}

/** @param {RunsAnswer} runs */
function filterBox({ suggestions }) {
  const { menu, suggestion } = state.passing;
  const offered = menu === "filter" ? suggestions : [];
  const open = () => pass({ menu: "filter", suggestion: -1 });
  const type = (/** @type {string} */ filter) => {
    adjust({ filter });
    pass({ menu: /\S$/.test(filter) ? "filter" : "", suggestion: -1 }); // only within a term
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) {
      event.preventDefault();
      pass({
        menu: "filter",
        suggestion: Math.max(-1, Math.min(suggestion + move, offered.length - 1)),
      });
    } else if (event.key === "Enter" && offered[suggestion]) type(offered[suggestion].filter);
    else if (event.key === "Enter") pass({ menu: "" });
    else if (event.key === "Escape" && offered.length) event.preventDefault(); // it would clear the box
  };
  const items = offered.map(({ text, filter }, position) => {
    const attributes = {
      id: `suggestion-${position}`,
      "aria-selected": String(position === suggestion),
    };
    const keepFocus = (/** @type {Event} */ event) => event.preventDefault();
    return h(
      "li",
      { role: "option", ...attributes, onmousedown: keepFocus, onclick: () => type(filter) },
      text,
    );
  });
  const box = searchBox("Filter runs", state.view.filter, type, {
    placeholder: "Filter: name  lr<0.01  status=failed",
    title: FILTER_HELP,
    role: "combobox",
    autocomplete: "off",
    "aria-expanded": String(items.length > 0),
    "aria-activedescendant": items[suggestion] && `suggestion-${suggestion}`,
    onclick: open,
    onblur: () => state.passing.menu === "filter" && pass({ menu: "" }),
    onkeydown,
  });
  const list = h("ul", { role: "listbox", "aria-label": "Suggestions" }, items);
  return h("div", { class: "menu filter" }, box, items.length > 0 && popup({}, list));
}

/** @param {RunsAnswer} runs */
function groupPicker({ hparams, baselines }) {
  const { group, over, baseline } = state.view;
  const value = over.length
    ? `over ${over.join(", ")}`
    : group.length
      ? `by ${group.join(", ")}`
      : "none";
  return picker("Group", value, () => {
    if (!hparams.length && value === "none") return [hint("No hparam differs among the runs.")];
    const isOver = over.length > 0 || (!group.length && !state.passing.groupsBy);
    const chosen = isOver ? over : group;
    /** @param {boolean} asOver @param {string[]} names */
    const choose = (asOver, names) => {
      pass({ groupsBy: !asOver });
      change({ over: asOver ? names : [], group: asOver ? [] : names, baseline: "", toggled: [] });
    };
    const way = (/** @type {string} */ text, /** @type {boolean} */ asOver) =>
      tickBox(text, asOver === isOver, () => choose(asOver, []), { type: "radio", name: "way" });
    /** @type {Option[]} */
    const others = [["", "none"], ...baselines.map(twice)];
    return [
      way("Average over these, such as the seed", true),
      way("One group for each value of these", false),
      h("hr"),
      choices("Search hparams", hparams.map(twice), chosen.map(twice), (names) =>
        choose(isOver, names),
      ),
      chosen.length > 0 &&
        field(
          "Baseline",
          select("Baseline", others, baseline, (text) => change({ baseline: text })),
        ),
    ];
  });
}

/** @param {Sweep} sweep */
function rankPicker({ runs, keys }) {
  const { metrics, last, best, at } = state.view;
  const chosen = metrics ?? runs.metrics;
  const ranked = runs.ranked ?? chosen.at(0);
  /** @type {(key: Key) => Option} */
  const option = (key) => [JSON.stringify(key), keyTitle(key)];
  const place = [best && "at its best", at && `at ${at}`, last > 1 && `mean of ${last}`];
  const value = [ranked ? keyTitle(ranked) : "default", ...place].filter(Boolean).join(", ");
  const choose = (/** @type {string[]} */ values) =>
    change({ metrics: values.length ? values.map((key) => JSON.parse(key)) : null, sort: "" });
  const average = (/** @type {number | null} */ count) =>
    change({ last: Math.min(1e9, Math.max(1, Math.round(count ?? 1))) });
  return picker("Rank by", value, () => {
    const [all, shown] = [(keys?.keys ?? []).map(option), chosen.map(option)];
    const values = shown.map(([each]) => each);
    const first = (/** @type {string} */ key) => choose([...new Set([key, ...values])]);
    const example = { placeholder: "500, tokens=2e9 or common" };
    return [
      field("Key", select("Key", all, ranked ? option(ranked)[0] : "", first)),
      tickBox("At its best point", best, (on) => change({ best: on, at: "" })),
      field(
        "At",
        textBox("At", at, (text) => change({ at: text, best: false }), example),
      ),
      field("Mean of the last", numberBox("Last", last, average), h("span", {}, "points")),
      h("hr"),
      hint("Columns of the full table"),
      choices("Search keys", all, shown, choose),
    ];
  });
}

/** Many notes fold, so that they leave the table its room. @param {RunsAnswer} runs */
function foot({ listed, refusal, lines, undrawn, unreadable, notes }) {
  const messages = [
    !listed.length && !refusal && `No run matches. ${FILTER_HELP}`,
    unreadable.length > 0 &&
      `${counted(unreadable.length, "run")} could not be read: ${unreadable.slice(0, 3).join(", ")}`,
    undrawn > 0 &&
      `The charts draw the first ${lines.length} of ${number(lines.length + undrawn)}.`,
  ].filter((text) => text !== false);
  const summary = h("summary", { class: "hint" }, counted(notes.length, "note"), " on this table");
  const isBrief = notes.join("").length < BRIEF_NOTES;
  const told = isBrief ? notes.map(hint) : h("details", {}, summary, notes.map(hint));
  return h("div", { class: "panel-foot" }, messages.map(hint), told);
}
