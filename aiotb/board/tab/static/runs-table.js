// The table of runs, which is also the charts' legend.

import { badge, button, heading } from "./controls.js";
import { h } from "./dom.js";
import { adjust, change, pass, state } from "./state.js";
import { number } from "./values.js";
import { own, toggled } from "./view.js";

/** @import { Sweep } from "./app.js" */
/** @import { Child } from "./dom.js" */

const MOST_OPEN = 50; // with more runs than this, groups start out closed
const [NARROWEST, KEY_STEP] = [48, 24]; // pixels

/** @param {Sweep} sweep */
export function runsTable(sweep) {
  const { columns, rows, listed, total } = sweep.runs;
  const head = h(
    "tr",
    {},
    h("th", { class: "select" }, tick("the listed runs", listed, listed.length === total)),
    columns.map((column) => columnHeading(column, sweep.runs)),
  );
  const body = rows.flatMap((row) =>
    row.members ? group(row, row.members, sweep) : run(row, row.name, sweep),
  );
  return h(
    "table",
    { class: "runs", "aria-label": "Runs" },
    h("thead", {}, head),
    h("tbody", {}, body),
  );
}

/** @param {Column} column @param {RunsAnswer} runs */
function columnHeading(column, runs) {
  const order = column.id === runs.sort ? runs.descending : null;
  const sort = () =>
    change({ sort: column.id, descending: order === null ? column.descending : !order });
  const face = [
    h("span", {}, column.title),
    column.arrow && h("b", { class: "arrow" }, column.arrow),
  ];
  const attributes = { ...looksOf(column), title: column.meaning };
  return heading(face, order, sort, attributes, state.view.wide && grip(column));
}

/** @param {Column} column */
function looksOf({ id, kind }) {
  const width = state.view.wide && own(state.view.widths, id);
  const style = width && `width: ${width}px; min-width: ${width}px; max-width: ${width}px`;
  return { key: id, class: kind, style };
}

/** The edge of a heading, which is dragged to resize its column. @param {Column} column */
function grip({ id, title }) {
  const cellOf = (/** @type {Event} */ event) =>
    /** @type {Element} */ (event.target).closest("th")?.getBoundingClientRect() ?? new DOMRect();
  const resize = (/** @type {number} */ width) =>
    adjust({ widths: { ...state.view.widths, [id]: Math.max(NARROWEST, Math.round(width)) } });
  return h("span", {
    class: "grip",
    role: "separator",
    tabindex: 0,
    "aria-label": `Resize ${title}`,
    onpointerdown: (/** @type {PointerEvent} */ event) => {
      event.preventDefault();
      /** @type {Element} */ (event.target).setPointerCapture(event.pointerId);
    },
    onpointermove: (/** @type {PointerEvent} */ event) => {
      const isDragged = /** @type {Element} */ (event.target).hasPointerCapture(event.pointerId);
      if (isDragged) resize(event.clientX - cellOf(event).left);
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      const by = { ArrowLeft: -KEY_STEP, ArrowRight: KEY_STEP }[event.key];
      if (by) resize(cellOf(event).width + by);
    },
  });
}

/** @param {Row} row @param {Row[]} members @param {Sweep} sweep */
function group(row, members, sweep) {
  const isOpen = sweep.runs.listed.length <= MOST_OPEN !== state.view.toggled.includes(row.name);
  const toggle = () => change({ toggled: toggled(state.view.toggled, row.name) });
  const name = [
    button(row.label, toggle, { class: "fold", "aria-expanded": String(isOpen), title: row.name }),
    h("span", { class: "count" }, number(members.length)),
  ];
  const box = tick(
    row.name,
    members.map((member) => member.name),
  );
  return [
    tableRow(row, "group", row.name, box, name, sweep),
    ...(isOpen ? members.map((member) => run(member, row.name, sweep)) : []),
  ];
}

/** @param {Row} row @param {string} line The name of the line that it is part of. @param {Sweep} sweep */
function run(row, line, sweep) {
  const { view } = state;
  const show = () =>
    change({
      run: row.name,
      page: view.page === "samples" ? "samples" : "run",
      wide: false,
      follow: null,
    });
  const needsALook = !view.wide && !["finished", "unknown"].includes(row.status);
  const title = [row.name, row.note].filter(Boolean).join("\n\n");
  const name = [button(row.label, show, { title }), needsALook && badge(row.status)];
  const isCurrent = ["run", "samples"].includes(view.page) && view.run === row.name;
  const kind = `${line === row.name ? "run" : "member"}${isCurrent ? " current" : ""}`;
  return tableRow(row, kind, line, tick(row.name, [row.name]), name, sweep);
}

/** @param {Row} row @param {string} kind @param {string} line @param {Child} box @param {Child[]} name @param {Sweep} sweep */
function tableRow(row, kind, line, box, name, { runs, lines }) {
  const colour = lines.find((each) => each.name === line)?.colour;
  const [first, ...columns] = runs.columns;
  const marks = row.marks.map(({ word, meaning }) => badge(word, meaning));
  const labels = row.labels.map((label) => {
    const filter = `${state.view.filter} label=${/\s/.test(label) ? `"${label}"` : label}`.trim();
    return button(label, () => change({ filter }), {
      class: "label",
      title: "Filter by this label",
    });
  });
  return h(
    "tr",
    {
      key: `${row.members ? "group" : "run"} ${row.name}`,
      class: kind,
      style: colour && `--line: ${colour}`,
      onpointerenter: () => pass({ highlighted: line }),
      onpointerleave: () => pass({ highlighted: "" }),
    },
    h("td", { class: "select" }, box),
    h("th", { ...looksOf(first), scope: "row" }, h("div", {}, name, marks, labels)),
    row.cells.map((cell, position) => {
      const isStatus = columns[position].id === "status" && !row.members;
      const attributes = { ...looksOf(columns[position]), title: cell.title };
      return h("td", attributes, isStatus ? badge(cell.text) : cellContent(cell));
    }),
  );
}

/** @param {Cell} cell */
export function cellContent({ text, aside, tone }) {
  return [h("span", { class: tone }, text), aside && h("small", {}, ` ${aside}`)];
}

/** A box that ticks or unticks these runs, and no others. @param {string} title @param {string[]} names */
function tick(title, names, areAll = false) {
  const { only, hide } = state.view;
  const named = new Set(only ?? hide);
  const ticked = names.filter((name) => named.has(name) === (only !== null)).length;
  const isFull = ticked > 0 && ticked === names.length;
  const onchange = () => {
    if (areAll) return change({ only: isFull ? [] : null, hide: [] });
    for (const name of names) {
      if (isFull === (only === null)) named.add(name);
      else named.delete(name);
    }
    change(only === null ? { hide: [...named] } : { only: [...named] });
  };
  const marks = { ".checked": isFull, ".indeterminate": ticked > 0 && !isFull };
  return h("input", { type: "checkbox", "aria-label": `Select ${title}`, ...marks, onchange });
}
