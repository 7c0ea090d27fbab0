// TensorBoard loads this module in a frame of the same origin, and calls `render`.

import { app } from "./app.js";
import { closeMenusOnLeaving } from "./controls.js";
import { repaintAll } from "./plot.js";
import { start } from "./state.js";

export async function render() {
  document.documentElement.lang = "en";
  followTheme();
  borrowFont();
  load("script", { src: "plotly.js" }).then(repaintAll);
  await load("link", { rel: "stylesheet", href: "style.css" });
  closeMenusOnLeaving();
  start(app);
}

/** @param {string} tag @param {object} properties */
function load(tag, properties) {
  return new Promise((onload, onerror) => {
    const element = document.createElement(tag);
    document.head.append(Object.assign(element, properties, { onload, onerror }));
  });
}

/** TensorBoard serves its own font, and a frame does not inherit it. */
function borrowFont() {
  const rules = [...window.parent.document.styleSheets].flatMap((sheet) => [...sheet.cssRules]);
  const faces = rules.map(({ cssText }) => cssText).filter((text) => text.startsWith("@font-face"));
  const absolute = (/** @type {string} */ path) => new URL(path, window.parent.location.href).href;
  const textContent = faces.join("\n").replace(/(?<=url\(")[^"]+/g, absolute);
  load("style", { textContent });
}

function followTheme() {
  const outer = window.parent.document.body;
  const copy = () => {
    document.documentElement.classList.toggle("dark", outer.classList.contains("dark-mode"));
    repaintAll();
  };
  new MutationObserver(copy).observe(outer, { attributeFilter: ["class"] });
  copy();
}
