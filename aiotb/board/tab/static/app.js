// The whole tab: the runs on the left, and one page on the right.
// The server chooses, ranks and sorts. This script shows what it answers.

import { chartsPage } from "./charts-page.js";
import { painted } from "./colours.js";
import { absence, button, notice, select } from "./controls.js";
import { differencesPage } from "./differences-page.js";
import { h } from "./dom.js";
import { runPage } from "./run-page.js";
import { runsPanel, tableQuery } from "./runs-panel.js";
import { samplesPage } from "./samples-page.js";
import { save } from "./saving.js";
import { ask, change, fileFrom, pass, record, state } from "./state.js";
import { own } from "./view.js";

/** @import { Option } from "./controls.js" */
/** @import { Child } from "./dom.js" */

/**
 * What every page is drawn from, besides the view.
 * @typedef {object} Sweep
 * @property {RunsAnswer} runs
 * @property {KeysAnswer | null} keys
 * @property {(Line & { colour: string })[]} lines
 */

/** @type {Record<string, { title: string, draw: (sweep: Sweep) => Child[] }>} */
const PAGES = {
  charts: { title: "Charts", draw: chartsPage },
  differences: { title: "Side by side", draw: differencesPage },
  samples: { title: "Samples", draw: samplesPage },
  run: { title: "Run details", draw: runPage },
};

export function app() {
  const { view, passing, tick } = state;
  const asked = ask("runs", "", tableQuery(), tick);
  const runs = asked.answer;
  const dismiss = button("Dismiss", () => pass({ trouble: "" }));
  const trouble = passing.trouble ? [passing.trouble, dismiss] : runs && asked.problem;
  const alert = h("p", { class: "trouble", role: "alert" }, trouble);
  if (!runs?.total) return [alert, runs ? welcome(runs) : absence(asked)];

  const names = runs.lines.map(({ name }) => name);
  const { colours, holders } = painted(names, view.colours);
  if (holders !== view.colours && !asked.isBusy) record({ colours: holders });
  const sweep = {
    runs,
    keys: ask("keys", "", { search: view.keys }, tick).answer,
    lines: runs.lines.map((line, position) => ({ ...line, colour: colours[position] })),
  };
  const page = own(PAGES, view.page) ?? PAGES.charts;
  const content = h("div", { class: "page", key: page.title }, page.draw(sweep));
  return [
    alert,
    h(
      "div",
      { key: "workspace", class: view.wide ? "workspace wide" : "workspace" },
      runsPanel(sweep, asked.isBusy),
      h("main", { "aria-label": page.title }, navigation(sweep, page.title), content),
    ),
  ];
}

/** @param {Sweep} sweep @param {string} current */
function navigation(sweep, current) {
  const { rank } = state.view;
  const pages = Object.entries(PAGES).map(([page, { title }]) =>
    button(title, () => change({ page }), { "aria-current": title === current && "page" }),
  );
  const ranks = sweep.keys?.ranks ?? [];
  /** @type {Option[]} */
  const options = ranks.map((each) => [String(each), `Rank ${each}`]);
  const choose = (/** @type {string} */ value) => change({ rank: value ? Number(value) : null });
  const title = "Save this view as one file, which opens with no server";
  return h(
    "div",
    { class: "top" },
    h("nav", { "aria-label": "Pages" }, pages),
    (ranks.length > 1 || rank !== null) &&
      select("Rank", [["", "All ranks"], ...options], String(rank ?? ""), choose),
    button("Report", () => saveReport(sweep), { title, disabled: !sweep.lines.length }),
  );
}

/** It holds the ticked runs, and the pinned charts or else those that the search finds. @param {Sweep} sweep */
async function saveReport({ keys }) {
  const { pins, charts, x, smoothing, log } = state.view;
  const names = pins.length ? pins : keys?.sections.flatMap((section) => section.names);
  const query = { ...tableQuery(), names, charts, x: x || null, smoothing, log };
  save("report", "html", await fileFrom("report", query));
}

/** @param {RunsAnswer} runs */
function welcome({ location, unreadable }) {
  if (unreadable.length) {
    return notice("No run could be read", h("p", {}, "The terminal of the board says why."));
  }
  const example = `with aiotb.SyncLogger("${location.split(", ")[0]}/first") as logger:
    logger.scalar("loss", 0.5, step=0)`;
  return notice(
    "No runs yet",
    h("p", {}, "The board is watching ", h("code", {}, location), "."),
    h("p", {}, "Check that path, or log a run below it. It will appear here by itself."),
    h("pre", {}, example),
  );
}
