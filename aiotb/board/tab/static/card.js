// A chart with its title and its legend. Like the plot within it, it knows of no page or server.

import { h } from "./dom.js";
import { captionsOf, curvesOf, dashesOf } from "./figure.js";
import "./plot.js";

/** @import { Attributes, Child } from "./dom.js" */
/** @import { Figure } from "./figure.js" */

const HELP = "Drag to zoom, and double-click to go back. Keys: + − ← → and 0.";
const THINNED = "Each stretch is drawn by its extremes.";

/** A figure's legend takes a pass over its points, and most draws change nothing of it. @type {WeakMap<ChartAnswer, [string, string[]]>} */
const captioned = new WeakMap();

/**
 * @param {string} title
 * @param {Figure | string} figure Or what to say in its place.
 * @param {Attributes} listeners To the events of the plot: `onzoom` and `onsight`.
 * @param {Attributes} attributes
 * @param {Child} [tools]
 */
export function card(title, figure, listeners, attributes, tools) {
  const shown = typeof figure === "string" ? null : figure;
  const message = typeof figure === "string" ? figure : excuseFor(figure);
  const answer = shown?.answer;
  const better = answer?.arrow === "↑" ? "Higher is better" : "Lower is better";
  const thinned = shown?.isFinal ? THINNED : `${THINNED} Zoom in to see every point.`;
  const plot = { tabindex: 0, role: "img", "aria-label": `${title}. ${HELP}`, ...listeners };
  return h(
    "figure",
    { class: "card", "aria-label": title, ...attributes },
    h(
      "header",
      {},
      h("h3", { title }, title),
      answer?.arrow && h("span", { class: "arrow", title: better }, answer.arrow),
      h("span", { class: "unit" }, answer?.unit),
      answer?.curves.some((curve) => curve.isThinned) &&
        h("span", { class: "thinned", title: thinned }, "thinned"),
      tools,
    ),
    h("aiotb-plot", { ...plot, ".figure": message ? null : shown }),
    message && h("p", { class: "message" }, message),
    h("footer", {}, shown && !message && legendOf(shown)),
  );
}

/** Why the chart is empty, if it is. @param {Figure} figure */
function excuseFor(figure) {
  const curves = curvesOf(figure);
  if (!curves.length) return figure.answer.notes[0] ?? "No ticked run has this key.";
  return curves.every(({ curve }) => !curve.x.length) && "No point lies in this range.";
}

/** What the dashes and signs mean, and the axis. The table of runs explains the colours. @param {Figure} figure */
function legendOf(figure) {
  const { answer } = figure;
  const looks = JSON.stringify({ ...figure, answer: null, highlighted: null });
  if (captioned.get(answer)?.[0] !== looks) captioned.set(answer, [looks, captionsOf(figure)]);
  const captions = [
    figure.log && "log scale",
    ...(captioned.get(answer)?.[1] ?? []),
    ...answer.notes,
  ];
  const keys = [...dashesOf(answer)].map(
    ([label, dash]) => label && h("span", {}, h("i", { class: `pattern ${dash}` }), label),
  );
  return [
    h(
      "div",
      { class: "legend" },
      keys,
      captions.map((text) => text && h("span", {}, text)),
    ),
    h("span", { class: "axis" }, answer.axisTitle),
  ];
}
