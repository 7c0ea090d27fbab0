// The small parts that several pages use.

import { h } from "./dom.js";
import { change, pass, state } from "./state.js";
import { own, toggled } from "./view.js";

/** @import { Attributes, Child } from "./dom.js" */
/** @typedef {[value: string, text: string]} Option */

const MOST_CHOICES = 200;
const GAP = 8;

/** @param {Event} event */
const inputOf = (event) => /** @type {HTMLInputElement} */ (event.target);

/** @param {string} text @param {() => void} onclick @param {Attributes} attributes */
export function button(text, onclick, attributes = {}) {
  return h("button", { onclick, ...attributes }, text);
}

/** @param {string} text @param {Child[]} controls */
export function field(text, ...controls) {
  return h("label", { class: "field", key: text }, h("span", {}, text), ...controls);
}

/** @param {string} text @param {boolean} isOn @param {(isOn: boolean) => void} set @param {Attributes} attributes */
export function tickBox(text, isOn, set, attributes = {}) {
  const onchange = (/** @type {Event} */ event) => set(inputOf(event).checked);
  const box = h("input", { type: "checkbox", ".checked": isOn, onchange, ...attributes });
  return h("label", { class: "tick", key: text }, box, h("span", {}, text));
}

/** A box that tells of each keystroke. @param {string} label @param {string} value @param {(value: string) => void} set @param {Attributes} attributes */
export function searchBox(label, value, set, attributes = {}) {
  const oninput = (/** @type {Event} */ event) => set(inputOf(event).value);
  const names = { key: label, placeholder: label, "aria-label": label, spellcheck: "false" };
  return h("input", { type: "search", ...names, ".value": value, oninput, ...attributes });
}

/** A box that tells of its text at Enter, or when it is left. @param {string} label @param {string} value @param {(value: string) => void} set @param {Attributes} attributes */
export function textBox(label, value, set, attributes = {}) {
  const onchange = (/** @type {Event} */ event) => set(inputOf(event).value.trim());
  const names = { key: label, "aria-label": label, spellcheck: "false" };
  return h("input", { type: "text", ...names, ".value": value, onchange, ...attributes });
}

/** As `textBox`. It takes "2e9" and "1,000", and gives null if it is empty. @param {string} label @param {number | null | undefined} value @param {(value: number | null) => void} set @param {Attributes} attributes */
export function numberBox(label, value, set, attributes = {}) {
  const parse = (/** @type {string} */ text) => {
    const typed = Number(text.replace(/[,_ ](?=\d{3}(?!\d))/g, ""));
    if (Number.isFinite(typed)) set(text ? typed : null);
    else pass({ trouble: `${label} must be a number, not "${text}".` });
  };
  return textBox(label, String(value ?? ""), parse, { class: "number", ...attributes });
}

/** @param {string} label @param {Option[]} options @param {string} chosen @param {(value: string) => void} set */
export function select(label, options, chosen, set) {
  const onchange = (/** @type {Event} */ event) => set(inputOf(event).value);
  const all = options.some(([value]) => value === chosen) ? options : [...options, twice(chosen)];
  const items = all.map(([value, text]) => h("option", { key: value, value }, text));
  return h("select", { key: label, "aria-label": label, ".value": chosen, onchange }, items);
}

/** @param {string} name @returns {Option} */
export function twice(name) {
  return [name, name];
}

/** @param {string} label @param {number} position @param {number} max @param {string} text @param {(position: number) => void} set */
export function slider(label, position, max, text, set) {
  const oninput = (/** @type {Event} */ event) => set(inputOf(event).valueAsNumber);
  const names = { "aria-label": label, "aria-valuetext": text };
  return h("input", { type: "range", ...names, max, ".value": String(position), oninput });
}

/**
 * A button that opens a panel. One is open at a time, and only its content is described.
 * @param {string} label What the panel is called.
 * @param {Child[]} face What the button shows.
 * @param {() => (Child | Child[])[]} content
 * @param {string} kind
 */
export function menu(label, face, content, kind = "picker") {
  const isOpen = state.passing.menu === label;
  const onclick = () => pass({ menu: isOpen ? "" : label, menuSearch: "" });
  const opener = { onclick, "aria-label": label, "aria-expanded": String(isOpen) };
  return h(
    "div",
    { class: `menu ${kind}`, key: label },
    h("button", opener, face),
    isOpen && popup({ role: "group", "aria-label": label }, ...content()),
  );
}

/** A menu whose button shows a title and the present choice. @param {string} title @param {string} value @param {() => (Child | Child[])[]} content */
export function picker(title, value, content) {
  const face = [h("span", {}, title), h("span", { class: "value", title: value }, value)];
  return menu(title, face, content);
}

/** A panel that floats below the element before it, within the window. @param {Attributes} attributes @param {(Child | Child[])[]} content */
export function popup(attributes, ...content) {
  const drawn = (/** @type {HTMLElement} */ panel) => {
    const anchor = /** @type {Element} */ (panel.previousElementSibling).getBoundingClientRect();
    const fitsRight = anchor.left + panel.offsetWidth < window.innerWidth - GAP;
    const left = fitsRight ? anchor.left : anchor.right - panel.offsetWidth;
    const top = Math.min(anchor.bottom + 4, window.innerHeight - panel.offsetHeight - GAP);
    panel.style.inset = `${Math.max(GAP, top)}px auto auto ${Math.max(GAP, left)}px`;
  };
  return h("div", { class: "popup", drawn, ...attributes }, ...content);
}

export function closeMenusOnLeaving() {
  const openOne = () => document.querySelector(".menu:has(> .popup)");
  for (const type of ["pointerdown", "focusin", "wheel"]) {
    document.addEventListener(type, (event) => {
      const open = openOne();
      if (open && !event.composedPath().includes(open)) pass({ menu: "" });
    });
  }
  document.addEventListener("keydown", (event) => {
    const opener = openOne()?.firstElementChild;
    if (event.key !== "Escape" || !(opener instanceof HTMLElement)) return;
    opener.focus();
    pass({ menu: "" });
  });
}

/** A list, for a menu, from which several can be chosen. @param {string} label @param {Option[]} options @param {Option[]} chosen @param {(values: string[]) => void} set */
export function choices(label, options, chosen, set) {
  const values = chosen.map(([value]) => value);
  const sought = state.passing.menuSearch;
  const all = [...new Map([...options, ...chosen])];
  const found = all.filter(([, text]) => text.toLowerCase().includes(sought.toLowerCase()));
  const boxes = found
    .slice(0, MOST_CHOICES)
    .map(([value, text]) =>
      tickBox(text, values.includes(value), () => set(toggled(values, value))),
    );
  return [
    all.length > 8 && searchBox(label, sought, (menuSearch) => pass({ menuSearch })),
    h("div", { class: "choices" }, boxes, found.length > boxes.length && hint("Search for more.")),
  ];
}

/** How many items of a long list to show, and the button that shows more. @param {string} list @param {number} atFirst */
export function paging(list, atFirst) {
  const shown = own(state.view.more, list) ?? atFirst;
  const more = () => change({ more: { ...state.view.more, [list]: shown + atFirst } });
  return { shown, button: (/** @type {string} */ text) => button(text, more, { class: "more" }) };
}

/**
 * A column's heading, which sorts by that column.
 * @param {Child[]} face
 * @param {boolean | null} descending Null unless the table is sorted by it.
 * @param {() => void} onclick
 * @param {Attributes} attributes
 * @param {Child} [grip]
 */
export function heading(face, descending, onclick, attributes, grip) {
  const order = descending === null ? null : descending ? "descending" : "ascending";
  const sorter = h("button", { onclick }, face);
  return h("th", { scope: "col", "aria-sort": order, ...attributes }, sorter, grip);
}

/** @param {string} title @param {Child[]} advice */
export function notice(title, ...advice) {
  return h("div", { class: "notice", role: "status" }, h("h2", {}, title), ...advice);
}

/** What stands in for an answer that has not come. @param {{ problem: string | null }} asked */
export function absence({ problem }) {
  return problem ? notice(problem) : h("p", { class: "waiting" }, "Reading…");
}

/** @param {string} message */
export function hint(message) {
  return h("p", { class: "hint" }, message);
}

/** @param {string} status @param {string} title */
export function badge(status, title = status) {
  return h("span", { class: "status", "data-status": status, title }, status);
}
