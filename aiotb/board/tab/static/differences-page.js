// The ticked runs side by side: a column for each, and a row for whatever differs among them.

import { absence, button, hint, notice } from "./controls.js";
import { h } from "./dom.js";
import { tableQuery } from "./runs-panel.js";
import { cellContent } from "./runs-table.js";
import { ask, change, state } from "./state.js";
import { counted, number } from "./values.js";

/** @import { Sweep } from "./app.js" */

/** @param {Sweep} sweep */
export function differencesPage({ lines }) {
  const asked = ask("differences", "", tableQuery(), state.tick);
  if (!asked.answer) return [absence(asked)];
  const { runs, more, sections, shared } = asked.answer;
  if (!runs.length) return [notice("No run is ticked", h("p", {}, "Tick some in the table."))];

  const headings = runs.map(({ name, label, line }) => {
    const colour = lines.find((each) => each.name === line)?.colour;
    const link = button(label, () => change({ page: "run", run: name }), { title: name });
    return h("th", { key: name, scope: "col", style: colour && `--line: ${colour}` }, link);
  });
  const bodies = sections.map(({ title, rows }) =>
    h(
      "tbody",
      { key: title },
      h("tr", { class: "group" }, h("th", {}, title), h("td", { colspan: runs.length })),
      rows.map(({ title, arrow, cells }) =>
        h(
          "tr",
          { key: title },
          h("th", { scope: "row" }, title, arrow && h("b", { class: "arrow" }, ` ${arrow}`)),
          cells.map((cell) => h("td", { title: cell.title }, cellContent(cell))),
        ),
      ),
    ),
  );
  const head = h("thead", {}, h("tr", {}, h("td"), headings));
  const notes = [
    more > 0 && `These are the first ${runs.length} of ${number(runs.length + more)} ticked runs.`,
    shared > 0 && `They agree in ${counted(shared, "other hparam")}.`,
  ].filter(Boolean);
  const table = h("table", { class: "differences", "aria-label": "Side by side" }, head, bodies);
  return [
    h("div", { class: "scroller" }, table),
    notes.length > 0 && h("div", { class: "panel-foot" }, hint(notes.join(" "))),
  ];
}
