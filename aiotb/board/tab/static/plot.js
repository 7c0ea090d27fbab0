// <aiotb-plot>: the element in which Plotly draws a `Figure`. Give it one as its `figure`.
//
// It knows of no page and no server, and tells what the user wants by events:
// - "zoom" has the ends that were chosen, among `from`, `to`, `low` and `high`, or null to go back.
// - "sight" has its width, which is 0 while it is out of sight.

import { layoutOf, tracesOf, xRangeOf } from "./figure.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Config, PlotRelayoutEvent } from "plotly.js" */
/** @import { Figure } from "./figure.js" */
/** @typedef {{ from?: number, to?: number, low?: number, high?: number } | null} Zoom */

/** @type {Partial<Config>} */
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false };

/** How each key moves the two ends of the range, as shares of its width. @type {Record<string, number[]>} */
const MOVES = {
  "+": [0.25, -0.25],
  "=": [0.25, -0.25],
  "-": [-0.5, 0.5],
  ArrowLeft: [-0.25, -0.25],
  ArrowRight: [0.25, 0.25],
};

class Plot extends HTMLElement {
  /** @type {Figure | null} */
  #figure = null;
  /** The answer that is painted, and all else that the picture depends on. @type {unknown[]} */
  #painted = [];
  /** The name of each trace's line. @type {string[]} */
  #owners = [];
  #isInSight = false;
  #isPlotted = false;
  #canvas = document.createElement("div");
  #observers = [
    new IntersectionObserver((entries) => {
      this.#isInSight = entries[entries.length - 1].isIntersecting;
      this.#onSight();
    }),
    new ResizeObserver(() => this.#onSight()),
  ];

  constructor() {
    super();
    this.addEventListener("keydown", (event) => this.#onKey(event));
    this.addEventListener("pointermove", (event) => this.#onPointer(event));
    this.addEventListener("pointerleave", hideTooltip);
    this.addEventListener("pointerdown", hideTooltip);
  }

  connectedCallback() {
    this.append(this.#canvas);
    for (const observer of this.#observers) observer.observe(this);
  }

  disconnectedCallback() {
    for (const observer of this.#observers) observer.disconnect();
    if (this.#isPlotted) Plotly.purge(this.#canvas);
    [this.#painted, this.#isInSight, this.#isPlotted] = [[], false, false];
    this.#onSight();
    hideTooltip();
  }

  /** @param {Figure | null} figure */
  set figure(figure) {
    this.#figure = figure;
    this.paint();
  }

  async paint() {
    const figure = this.#figure;
    this.#canvas.hidden = !figure;
    if (!figure || !this.#isInSight || !this.clientWidth || !("Plotly" in window)) return;
    const [theme, size] = [themeOf(this), { width: this.clientWidth, height: this.clientHeight }];
    const looks = JSON.stringify([{ ...figure, answer: null, highlighted: null }, theme, size]);
    if (figure.answer === this.#painted[0] && looks === this.#painted[1]) return this.#highlight();
    this.#painted = [figure.answer, looks];

    const isFirst = !this.#isPlotted;
    this.#isPlotted = true;
    const layout = { ...layoutOf(figure, theme), ...size };
    const traces = tracesOf(figure, theme).map((trace, uid) => ({ ...trace, uid: String(uid) }));
    this.#owners = traces.map((trace) => Reflect.get(trace, "legendgroup"));
    const plot = await Plotly.react(this.#canvas, traces, layout, CONFIG);
    this.#highlight();
    if (!isFirst || !this.#isPlotted) return;
    plot.on("plotly_relayout", (event) => this.#onDrag(event));
    plot.on("plotly_doubleclick", () => this.#tell("zoom", null));
  }

  /** Having Plotly draw again would be too slow to follow the pointer down the table. */
  #highlight() {
    const line = this.#figure?.highlighted ?? "";
    const hasLine = this.#owners.includes(line);
    for (const [uid, owner] of this.#owners.entries()) {
      this.querySelector(`.trace${uid}`)?.toggleAttribute("data-faded", hasLine && owner !== line);
    }
  }

  #onSight() {
    this.#tell("sight", this.#isInSight ? this.clientWidth : 0);
    this.paint();
  }

  /** @param {PointerEvent} event */
  #onPointer(event) {
    const area = this.querySelector(".nsewdrag")?.getBoundingClientRect();
    if (!area || !this.#figure || event.buttons) return hideTooltip();
    showTooltip(this.#figure, area, event);
  }

  /** @param {PlotRelayoutEvent} event */
  #onDrag(event) {
    const [from, to] = [event["xaxis.range[0]"], event["xaxis.range[1]"]];
    const [low, high] = [event["yaxis.range[0]"], event["yaxis.range[1]"]];
    /** @type {Zoom} */
    const zoom = {};
    if (from !== undefined && to !== undefined) [zoom.from, zoom.to] = rounded(from, to);
    if (low !== undefined && high !== undefined) {
      const tidy = (/** @type {number} */ power) => Number((10 ** power).toPrecision(4));
      [zoom.low, zoom.high] = this.#figure?.log ? [tidy(low), tidy(high)] : rounded(low, high);
    }
    this.#painted = [];
    if (Object.keys(zoom).length) this.#tell("zoom", zoom);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (!this.#figure || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "0" || event.key === "Escape") this.#tell("zoom", null);
    const [[first, last], move] = [xRangeOf(this.#figure), MOVES[event.key]];
    if (!move) return;
    event.preventDefault();
    const [from, to] = rounded(first + move[0] * (last - first), last + move[1] * (last - first));
    this.#tell("zoom", { from, to });
  }

  /** @param {"zoom" | "sight"} type @param {Zoom | number} detail */
  #tell(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}

customElements.define("aiotb-plot", Plot);

/** Call this once Plotly has loaded, and when the theme has changed. */
export function repaintAll() {
  for (const plot of document.querySelectorAll("aiotb-plot")) /** @type {Plot} */ (plot).paint();
}

/** The ends of a range, to a hundredth of its width or finer. @param {number} low @param {number} high */
function rounded(low, high) {
  const decimals = Math.min(100, Math.max(0, 2 - Math.floor(Math.log10(high - low))));
  return [low, high].map((end) => Number(end.toFixed(decimals)));
}

/** @param {Element} element */
function themeOf(element) {
  const style = getComputedStyle(element);
  const [font, text, muted, border, grid] = ["font", "text", "muted", "border", "grid"].map(
    (name) => style.getPropertyValue(`--${name}`).trim(),
  );
  return { font, text, muted, border, grid };
}
