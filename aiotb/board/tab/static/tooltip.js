// The values under the pointer. All charts share one tooltip.

import { h, patch } from "./dom.js";
import { curvesOf, keyLabel, nearest, SYMBOLS, xRangeOf, yRangeOf } from "./figure.js";
import { counted, exact, number } from "./values.js";

/** @import { Figure } from "./figure.js" */

const MOST_ROWS = 12;
const MOST_NOTES = 4;
const GAP = 16;
const REACH = 5; // pixels from a mark, within which the pointer is taken to mean it

/** It lies outside the body, all of whose children the page draws. */
const layer = document.documentElement.appendChild(document.createElement("div"));

/** @param {Figure} figure @param {DOMRect} area Where its curves are drawn. @param {MouseEvent} pointer */
export function showTooltip(figure, area, pointer) {
  const { answer } = figure;
  const [from, to] = xRangeOf(figure);
  const perPixel = (to - from) / area.width;
  const pointed = from + (pointer.clientX - area.left) * perPixel;
  const curves = curvesOf(figure);
  const marks = curves
    .flatMap(({ curve }) => curve.marks)
    .filter((mark) => Math.abs(mark.x - pointed) <= REACH * perPixel);
  // One NaN among thousands of points is narrower than a pixel, so it draws the pointer to it.
  const gaps = marks.filter((mark) => mark.kind === "gap").map((mark) => mark.x);
  const x = gaps[nearest(gaps, pointed)] ?? pointed;
  const points = curves.flatMap(({ curve, line }) => {
    const at = nearest(curve.x, x);
    return at < 0 ? [] : [{ curve, line, at, y: curve.y[at] }];
  });
  if (!points.length || pointer.clientX < area.left - REACH) return hideTooltip();

  // Of too many curves, those nearest to the pointer are told. They are listed from the top down.
  const [low, high] = yRangeOf(figure).map(figure.log ? Math.log : Number);
  const level = high - ((pointer.clientY - area.top) / area.height) * (high - low);
  const height = (/** @type {Value} */ y) =>
    typeof y !== "number" ? level : figure.log ? Math.log(Math.max(y, Number.MIN_VALUE)) : y;
  const closest = points
    .toSorted((a, b) => Math.abs(height(a.y) - level) - Math.abs(height(b.y) - level))
    .slice(0, MOST_ROWS);
  const isSmoothed = points.some(({ curve }) => curve.raw);
  const rows = closest
    .toSorted((a, b) => height(b.y) - height(a.y))
    .map((point) => {
      const { curve, line, at, y } = point;
      const swatch = h("i", { class: "swatch", style: `background: ${line.colour}` });
      const deviation = curve.deviations?.[at];
      const spread = typeof deviation === "number" && ` ± ${number(deviation, 2)}`;
      const seeds = curve.counts && ` of ${counted(curve.counts[at], "seed")}`;
      return h(
        "tr",
        { class: point === closest[0] && "closest" },
        h("th", {}, swatch, line.label, h("small", {}, ` ${keyLabel(curve, answer)}`)),
        h(
          "td",
          {},
          curve.raw || curve.counts ? number(y, 6) : exact(y),
          h("small", {}, spread, seeds),
        ),
        isSmoothed && h("td", {}, curve.raw && exact(curve.raw[at])),
        h(
          "td",
          { class: "place" },
          answer.axis === "time" ? number(curve.x[at], 6) : exact(curve.x[at]),
        ),
      );
    });

  const titles = [
    "",
    ...(isSmoothed ? ["smoothed", "logged"] : [answer.smoothing ? "smoothed" : "value"]),
    answer.axisTitle,
  ];
  const head = h(
    "tr",
    { class: "titles" },
    titles.map((title) => h("td", {}, title)),
  );
  const notes = marks.map(({ kind, run, x, value }) => {
    return `${SYMBOLS[kind].glyph} ${kind === "gap" ? value : kind} at ${exact(x)} in ${run}`;
  });
  const untold = points.length - rows.length;
  const line = `left: ${pointer.clientX}px; top: ${area.top}px; height: ${area.height}px`;
  patch(
    layer,
    h("div", { class: "crosshair", style: line }),
    h(
      "div",
      { class: "tooltip", role: "tooltip", drawn: (tooltip) => place(tooltip, area, pointer) },
      h("table", {}, head, rows),
      untold > 0 && h("p", {}, `and ${untold} more`),
      [...new Set(notes)].slice(0, MOST_NOTES).map((note) => h("p", {}, note)),
    ),
  );
}

export function hideTooltip() {
  patch(layer);
}

/** Below or above the curves if there is room, and otherwise beside the pointer. @param {HTMLElement} tooltip @param {DOMRect} area @param {MouseEvent} pointer */
function place(tooltip, area, { clientX, clientY }) {
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const [mostLeft, mostTop] = [window.innerWidth - width - GAP, window.innerHeight - height - GAP];
  const clear = [area.bottom + 2 * GAP, area.top - GAP - height].find(
    (top) => 0 <= top && top <= mostTop,
  );
  const beside = clientX + GAP <= mostLeft ? clientX + GAP : clientX - GAP - width;
  const left = clear === undefined ? beside : Math.min(clientX - width / 2, mostLeft);
  const top = clear ?? Math.min(clientY + GAP, mostTop);
  tooltip.style.translate = `${Math.max(0, left)}px ${Math.max(0, top)}px`;
}
