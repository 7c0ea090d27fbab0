// One run: how it ended, where it stalled, where its time and memory went, and what it printed.

import { chart } from "./chart.js";
import { PALETTE } from "./colours.js";
import { absence, badge, field, hint, numberBox, paging, searchBox, select } from "./controls.js";
import { h } from "./dom.js";
import { adjust, ask, change, record, state } from "./state.js";
import { counted, duration, moment, number } from "./values.js";

/** @import { Sweep } from "./app.js" */
/** @import { Option } from "./controls.js" */
/** @import { Child } from "./dom.js" */

const PAGE_LINES = 300;

/** @param {Sweep} sweep */
export function runPage(sweep) {
  const run = shownRun(sweep.runs);
  // A process can die with no change to its files, so this is asked at every tick.
  const asked = ask("run", run, { run, rank: state.view.rank }, state.tick);
  const { answer } = asked;
  const controls = h("div", { class: "controls" }, runChoice(sweep.runs));
  if (!answer) return [controls, absence(asked)];

  const hparams = pairs(answer.hparams) ?? hint("This run has no hparams.");
  const story = [launches(answer), stalls(answer), printed(run, answer, sweep)];
  const side = [timers(run, sweep), panel("Hparams", null, hparams)];
  const columns = [story, side].map((panels) => h("div", { class: "column" }, panels));
  const body = [
    verdict(answer),
    h("div", { class: "columns" }, columns),
    system(run, answer, sweep),
  ];
  return [controls, h("div", { class: "scroller run-page", key: `run ${run}` }, body)];
}

/** The view's run. If it has none it takes the first, and keeps it when the order changes. @param {RunsAnswer} runs */
export function shownRun({ listed }) {
  if (!state.view.run && listed.length) record({ run: listed[0] });
  return state.view.run;
}

/** The listed runs, by name. @param {RunsAnswer} runs */
export function runOptions({ listed, listedLabels }) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const options = listed.map((name, at) => /** @type {Option} */ ([name, listedLabels[at]]));
  return options.sort(([a], [b]) => compare(a, b));
}

/** @param {RunsAnswer} runs */
export function runChoice(runs) {
  const choose = (/** @type {string} */ run) => change({ run, follow: null });
  return field("Run", select("Run", runOptions(runs), state.view.run, choose));
}

/** @param {string} title @param {Child} control @param {(Child | Child[])[]} content */
function panel(title, control, ...content) {
  const header = h("header", {}, h("h3", {}, title), control);
  return h("section", { class: "card panel", key: title, "aria-label": title }, header, ...content);
}

/** @param {[string, string][]} entries */
function pairs(entries) {
  const terms = entries.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return entries.length ? h("dl", {}, terms) : null;
}

/** @param {RunAnswer} answer */
function verdict({ status, headline, details, damage, labels, note, path }) {
  return h(
    "section",
    { class: "card panel verdict", "aria-label": "Verdict", "data-status": status },
    h(
      "h2",
      {},
      badge(status),
      h("span", {}, headline),
      labels.map((label) => h("span", { class: "label" }, label)),
    ),
    details.map((detail) => h("p", {}, detail)),
    damage.map((report) => h("p", { class: "bad" }, `Damaged: ${report}`)),
    note && h("blockquote", {}, note),
    h("code", { class: "path" }, path),
  );
}

/** @param {RunAnswer} answer */
function launches({ launches }) {
  const told = launches.map(({ status, started, ended, changes, origin, attempts }, position) => {
    const title = `Attempt ${position + 1}`;
    const hosts = [...new Set(attempts.map(({ host }) => host))].slice(0, 3).join(", ");
    const facts = [moment(started), ended !== null && `ran ${duration(ended - started)}`, hosts];
    return h(
      "article",
      { key: position, "aria-label": title },
      h("h4", {}, title, badge(status), h("small", {}, facts.filter(Boolean).join(" · "))),
      changes.length > 0 &&
        h(
          "p",
          {},
          changes.map((text) => h("span", { class: "change" }, text)),
        ),
      attempts.map((attempt, place) => ending(attempt, attempts.length > 1, place === 0)),
      origin.length > 0 &&
        h("details", { key: "origin" }, h("summary", {}, "How it was run"), pairs(origin)),
    );
  });
  const none = !told.length && hint("This run's files say nothing of how it began or ended.");
  return panel("Attempts", null, told.reverse(), none);
}

/** @param {Attempt} attempt @param {boolean} hasRanks @param {boolean} open */
function ending({ rank, status, signal, error, host }, hasRanks, open) {
  const stack = error && h("pre", { class: "error stack", tabindex: 0 }, error.trimEnd());
  if (!hasRanks || ["finished", "running"].includes(status)) return stack;
  const summary = `Rank ${rank} on ${host}: ${status}${signal ? `, by ${signal}` : ""}`;
  if (!stack) return h("p", { key: rank }, summary);
  return h("details", { key: rank, open }, h("summary", {}, summary), stack);
}

/** @param {RunAnswer} answer */
function stalls({ stalls, stallCount }) {
  const folds = stalls
    .toReversed()
    .map(({ time, rank, title, stack }) =>
      h(
        "details",
        { class: "stall", key: `${rank} ${time}` },
        h("summary", {}, title, " ", h("small", {}, moment(time))),
        h("pre", { class: "stack", tabindex: 0 }, stack),
      ),
    );
  const cut =
    stallCount > stalls.length && hint(`The last ${stalls.length} of ${number(stallCount)}`);
  return stallCount > 0 && panel("Stalls", cut, folds);
}

/** @param {string} run @param {Sweep} sweep */
function timers(run, sweep) {
  const { timed: step, rank } = state.view;
  const { answer, problem } = ask("timers", run, { run, step, rank }, sweep.runs.version);
  const title = "Where a step's time went";
  if (!answer?.timers.length) {
    const advice = 'Wrap the parts of a step in logger.timer("rollout", step) to see them here.';
    return panel(title, null, hint(answer ? advice : (problem ?? "Reading…")));
  }
  const every = answer.timers.flatMap(({ seconds, ranks }) => [seconds, ...ranks]);
  const longest = Math.max(...every.map(Number)) || 1;
  /** @param {string} name @param {Value} seconds @param {object} attributes @param {string} remark */
  const row = (name, seconds, attributes, remark = "") =>
    h(
      "tr",
      { ...attributes },
      h("th", { scope: "row" }, name),
      h(
        "td",
        {},
        h("div", { class: "bar", style: `width: ${(100 * Number(seconds)) / longest}%` }),
      ),
      h(
        "td",
        {},
        remark && h("small", {}, `${remark} `),
        typeof seconds === "number" ? duration(seconds) : "–",
      ),
    );
  const bodies = answer.timers.map(({ name, seconds, ranks, slowest }) => {
    const ofRanks = answer.ranks.map((each, position) => {
      const looks = {
        class: each === slowest ? "rank slow" : "rank",
        style: `--line: ${colourOf(each)}`,
      };
      return row(
        `rank ${each}`,
        ranks[position],
        { key: each, ...looks },
        each === slowest ? "slowest" : "",
      );
    });
    return h("tbody", { key: name }, row(name, seconds, { class: "timer" }), ofRanks);
  });
  const choose = (/** @type {number | null} */ typed) =>
    change({ timed: typed && Math.round(typed) });
  const box = field("Step", numberBox("Step", step, choose, { placeholder: "mean" }));
  return panel(title, box, h("table", { class: "timers" }, bodies));
}

/** @param {number} rank */
function colourOf(rank) {
  return PALETTE[rank % PALETTE.length];
}

/** @param {string} run @param {RunAnswer} about @param {Sweep} sweep */
function printed(run, about, sweep) {
  const { console: search, rank } = state.view;
  const list = paging("console", PAGE_LINES);
  const query = { run, rank, search, lines: list.shown };
  const { answer, problem } = ask("console", run, query, sweep.runs.version);
  if (!answer?.total) {
    const advice = "With Monitor(console=True), a logger keeps what its process prints.";
    return panel("Console", null, hint(answer ? advice : (problem ?? "Reading…")));
  }
  const lines = answer.lines.map(({ number: key, rank, time, text }) => {
    const tag =
      about.ranks.length > 1 && h("i", { style: `color: ${colourOf(rank)}` }, String(rank));
    return h("div", { key, title: moment(time) }, tag, text);
  });
  const earlier = lines.length < answer.found && list.button("Show earlier lines");
  return panel(
    "Console",
    searchBox("Search the console", search, (text) => adjust({ console: text })),
    h("pre", { class: "console stack", tabindex: 0, role: "log" }, h("div", {}, earlier, lines)),
    hint(`${search ? `${number(answer.found)} of ` : ""}${counted(answer.total, "line")}`),
  );
}

/** The monitor's keys, with a line for each rank. @param {string} run @param {RunAnswer} answer @param {Sweep} sweep */
function system(run, { system: names, ranks }, sweep) {
  const chosen = state.view.rank === null ? ranks.slice(0, PALETTE.length) : [state.view.rank];
  const lines = chosen.map((rank) => {
    const name = `rank ${rank}`;
    return { name, label: name, runs: [run], rank, colour: colourOf(rank) };
  });
  const legend = lines.map(({ name, colour }) =>
    h("small", {}, h("i", { class: "swatch", style: `background: ${colour}` }), name),
  );
  const cut =
    lines.length > 1 && lines.length < ranks.length && hint("Choose any other rank at the top.");
  return (
    names.length > 0 &&
    h(
      "section",
      { class: "system", "aria-label": "System" },
      h("h2", {}, "System", ranks.length > 1 && legend, cut),
      h(
        "div",
        { class: "grid" },
        names.map((name) => chart(name, sweep, lines, run)),
      ),
    )
  );
}
