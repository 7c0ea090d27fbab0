// One table of samples: at one step, beside another run's, or for one prompt at every step.

import {
  absence,
  button,
  field,
  heading,
  hint,
  menu,
  notice,
  numberBox,
  paging,
  searchBox,
  select,
  slider,
  twice,
} from "./controls.js";
import { h } from "./dom.js";
import { runChoice, runOptions, shownRun } from "./run-page.js";
import { save } from "./saving.js";
import { adjust, ask, change, fileFrom, pass, record, state } from "./state.js";
import { counted, keyTitle, number } from "./values.js";

/** @import { Sweep } from "./app.js" */
/** @import { Option } from "./controls.js" */

const PAGE_ROWS = 50;
const EXAMPLE = 'logger.table("samples", [{"prompt": "2 + 2", "reward": 1.0}], step)';

/** @param {Sweep} sweep */
export function samplesPage({ runs, keys }) {
  const { view } = state;
  const key = view.table ?? keys?.tables.at(0);
  if (!key) {
    const advice = h(
      "p",
      {},
      "Log rows of prompts, answers or scores, and read them here by step.",
    );
    const isKnown = keys?.isComplete;
    return [
      isKnown ? notice("No tables yet", advice, h("pre", {}, EXAMPLE)) : absence({ problem: null }),
    ];
  }
  const names = [shownRun(runs), ...(view.beside ? [view.beside] : [])];
  const { step, search, order, reversed, match, follow, rank } = view;
  const query = { runs: names, key, step, search, order, reversed, match, follow, rank };
  const list = paging("samples", PAGE_ROWS);
  const asked = ask("samples", [names, key, follow], { ...query, rows: list.shown }, runs.version);
  const { answer } = asked;

  /** @type {Option[]} */
  const tables = (keys?.tables ?? []).map((each) => [JSON.stringify(each), keyTitle(each)]);
  const chooseTable = (/** @type {string} */ text) =>
    change({ table: JSON.parse(text), follow: null, match: "", order: "" });
  /** @type {Option[]} */
  const others = [["", "no other run"], ...runOptions(runs)];
  const sources = h(
    "div",
    { class: "controls", key: "sources" },
    runChoice(runs),
    field(
      "Beside",
      select("Beside", others, view.beside, (beside) => change({ beside, order: "" })),
    ),
    field("Table", select("Table", tables, JSON.stringify(key), chooseTable)),
  );
  const example = { placeholder: "Search: words  reward<0" };
  const tools = h(
    "div",
    { class: "controls", key: "tools" },
    follow
      ? button("Back to one step", () => change({ follow: null, order: "" }))
      : stepChoice(answer),
    answer?.match &&
      (follow || view.beside) &&
      field(
        "Same",
        select("Same", answer.names.map(twice), answer.match, (name) => change({ match: name })),
      ),
    searchBox("Search rows", search, (text) => adjust({ search: text }), example),
    answer && h("span", { class: "hint", role: "status" }, tally(answer)),
    downloads(`${names.join("+")} ${keyTitle(key)}`, query),
  );
  const more = answer && answer.rows.length < answer.found && list.button("List more rows");
  const body = !answer
    ? absence(asked)
    : answer.refusal
      ? notice(answer.refusal)
      : table(answer, names, new Map(runOptions(runs)));
  const scroller = {
    class: "scroller",
    key: `rows ${names} ${follow}`,
    "aria-busy": String(asked.isBusy),
  };
  return [
    sources,
    tools,
    h("div", scroller, body, more),
    view.opened && fullSize(key, view.opened),
  ];
}

/** @param {SamplesAnswer} answer */
function tally({ found, total }) {
  return `${found < total ? `${number(found)} of ` : ""}${counted(total, "row")}`;
}

/** At its right end, the slider follows a live run. @param {SamplesAnswer | null} answer */
function stepChoice(answer) {
  const [steps, wanted] = [answer?.steps ?? [], state.view.step];
  const position = Math.max(
    0,
    steps.findLastIndex((step) => wanted === null || step <= wanted),
  );
  const slide = (/** @type {number} */ to) =>
    adjust({ step: to < steps.length - 1 ? steps[to] : null });
  const type = (/** @type {number | null} */ step) => change({ step: step && Math.round(step) });
  return h(
    "div",
    { class: "field" },
    "Step",
    slider("Step", position, Math.max(0, steps.length - 1), number(steps[position] ?? null), slide),
    numberBox("Go to step", steps[position], type),
  );
}

/** @param {string} name @param {object} query */
function downloads(name, query) {
  const option = (/** @type {string} */ text, /** @type {string} */ format) =>
    button(text, async () => {
      pass({ menu: "" });
      save(name, format, await fileFrom("samples.file", { ...query, format }));
    });
  return menu("Download", ["Download"], () => [
    hint("Every row that the search finds, with its cells whole."),
    h("div", { class: "actions" }, option("CSV", "csv"), option("JSON Lines", "jsonl")),
  ]);
}

/** @param {SamplesAnswer} answer @param {string[]} names @param {Map<string, string>} labels */
function table({ columns, rows, shown, found }, names, labels) {
  const { order, reversed, follow } = state.view;
  const classes = columns.map(({ kind, side }, position) => {
    const startsSide = side !== null && side !== columns[position - 1]?.side;
    return `${kind}${startsSide && names.length > 1 ? " side" : ""}`;
  });
  const headings = columns.map(({ id, name }, position) => {
    const sort = () => change({ order: id, reversed: id === order && !reversed });
    const attributes = { key: id, class: classes[position] };
    return heading([h("span", {}, name)], id === order ? reversed : null, sort, attributes);
  });
  const owners = [...Map.groupBy(columns, ({ side }) => side)].map(([side, own]) => {
    if (side === null) return h("th", { colspan: own.length });
    const step = !follow && h("small", {}, ` at step ${number(shown[side])}`);
    const attributes = { colspan: own.length, class: "side", title: names[side] };
    return h("th", attributes, labels.get(names[side]) ?? names[side], step);
  });
  const body = rows.map(({ places, cells }) => {
    const content = cells.map((cell, position) => {
      const { side } = columns[position];
      const place = side === null ? places.find(Boolean) : places[side];
      const open = () => place && getSelection()?.isCollapsed && change({ opened: place });
      const onkeydown = (/** @type {KeyboardEvent} */ event) => {
        if (event.key !== "Enter") return;
        event.preventDefault(); // or the key would go on to press the dialog's first button
        open();
      };
      const tabindex = (position === 0 || classes[position].includes("side")) && "0";
      return h(
        "td",
        { class: classes[position], tabindex, onclick: open, onkeydown },
        contentOf(cell),
      );
    });
    return h("tr", { key: JSON.stringify(places) }, content);
  });
  // Whoever reaches into a live table is reading it, so the next step must not take its place.
  const stay = () => !follow && state.view.step === null && record({ step: shown[0] });
  return [
    h(
      "table",
      { class: "samples", "aria-label": "Samples" },
      h(
        "thead",
        {},
        names.length > 1 && h("tr", { class: "owners" }, owners),
        h("tr", {}, headings),
      ),
      h("tbody", { onpointerdown: stay }, body),
    ),
    !found && notice("No row matches"),
  ];
}

/** @param {SampleCell} cell */
function contentOf({ text, isCut, pictures }) {
  if (!pictures.length)
    return h("div", { class: "text" }, text, isCut && h("small", {}, " … more"));
  const images = pictures.map((src) => h("img", { src, alt: text, loading: "lazy" }));
  return h("div", { class: "pictures" }, images);
}

/** One row with its cells whole, above the page. @param {Key} key @param {RowPlace} place */
function fullSize(key, place) {
  const asked = ask("sample", [key, place], { key, place, rank: state.view.rank }, 0);
  const close = () => change({ opened: null });
  const follow = () => change({ opened: null, follow: place, order: "", search: "" });
  const cells = asked.answer?.cells.flatMap((cell) => [
    h("dt", {}, cell.name),
    h("dd", {}, contentOf(cell)),
  ]);
  return h(
    "dialog",
    {
      "aria-label": "Sample",
      oncancel: close,
      onclick: (/** @type {Event} */ event) => event.target === event.currentTarget && close(),
      drawn: (dialog) =>
        dialog.hasAttribute("open") || /** @type {HTMLDialogElement} */ (dialog).showModal(),
    },
    h(
      "header",
      {},
      h("h3", {}, `${place[0]} at step ${number(place[1])}`),
      button("Follow this prompt across steps", follow),
      button("Close", close, { autofocus: true }),
    ),
    cells ? h("dl", { class: "scroller" }, cells) : absence(asked),
  );
}
