// The tab's one state. The page is a function of it, and is drawn again whenever it changes.
//
// - `state.view` is what the user has chosen. It is in the address, and Back undoes each change.
// - `state.passing` is what a reload may forget, such as the open menu.
// - The server's answers are had from `ask`, while drawing.

import { patch } from "./dom.js";
import { addressOf, readView } from "./view.js";

/** @import { Child } from "./dom.js" */
/** @import { View } from "./view.js" */

/**
 * @template Answer
 * @typedef {object} Asked
 * @property {Answer | null} answer The latest one about this subject, even if the query has changed.
 * @property {string | null} problem Why the latest query has no answer.
 * @property {boolean} isBusy Whether the latest query is still to be answered.
 */

/** @typedef {Asked<unknown> & { query: string, version: number, restsUntil: number, request: AbortController | null }} Slot */

const REST_MS = 3000;
const TYPING_MS = 150; // browsers also limit how often a page may rewrite its address

export const state = {
  view: readView(),
  passing: {
    menu: "",
    menuSearch: "",
    /** Whether the menu of groups is set to group by hparams, while none is chosen. */
    groupsBy: false,
    /** The position of the filter's suggestion that the keyboard is on. */
    suggestion: -1,
    /** The line whose row the pointer is on. */
    highlighted: "",
    /** The width of each chart that is in sight. @type {Map<string, number>} */
    inSight: new Map(),
    trouble: "",
  },
  /** It rises every few seconds, for questions whose answers may change at any time. */
  tick: 0,
};

/** @type {Map<string, Slot>} */
const slots = new Map();
/** The slots that the present draw has asked for. @type {Set<string>} */
const wanted = new Set();
/** @type {() => Child[]} */
let page = () => [];
let [isDue, isPressed] = [false, false];
/** The fields that are being typed or dragged, which share one entry of the history. */
let adjusting = "";
/** A timer that runs until the typing has paused. */
let typing = 0;

/** @param {() => Child[]} drawPage */
export function start(drawPage) {
  page = drawPage;
  window.parent.addEventListener("popstate", () => {
    clearTimeout(typing);
    [state.view, adjusting, typing] = [readView(), "", 0];
    redraw();
  });
  // What moves between the press of a button and its release loses the click.
  window.addEventListener("pointerdown", () => press(true), true);
  for (const type of ["pointerup", "pointercancel", "keydown", "contextmenu", "blur"]) {
    window.addEventListener(type, () => press(false), type !== "blur");
  }
  window.addEventListener("pointermove", (event) => event.buttons || press(false));
  setInterval(() => {
    if (document.hidden || !window.innerHeight) return;
    state.tick += 1;
    redraw();
  }, REST_MS);
  draw();
}

/** Change the view, as one step of the browser's history. @param {Partial<View>} changes */
export function change(changes) {
  rewriteAddress();
  [state.view, adjusting] = [{ ...state.view, ...changes }, ""];
  const { history, location } = window.parent;
  const address = addressOf(state.view);
  if (address !== location.href) history.pushState(history.state, "", address);
  press(false);
  redraw();
}

/** As `change`, for typing and dragging: many such changes in a row are one step. @param {Partial<View>} changes */
export function adjust(changes) {
  const fields = Object.keys(changes).join();
  if (fields !== adjusting) change(changes);
  [state.view, adjusting] = [{ ...state.view, ...changes }, fields];
  clearTimeout(typing);
  typing = setTimeout(() => {
    rewriteAddress();
    redraw();
  }, TYPING_MS);
  press(false);
  redraw();
}

/** Keep in the view what the page has chosen by itself. It is no step. @param {Partial<View>} changes */
export function record(changes) {
  state.view = { ...state.view, ...changes };
  if (!typing) rewriteAddress();
}

/** @param {Partial<typeof state.passing>} changes */
export function pass(changes) {
  Object.assign(state.passing, changes);
  redraw();
}

function rewriteAddress() {
  clearTimeout(typing);
  typing = 0;
  const { history, location } = window.parent;
  const address = addressOf(state.view);
  if (address !== location.href) history.replaceState(history.state, "", address);
}

/** @param {boolean} isDown */
function press(isDown) {
  if (isPressed && !isDown && isDue) requestAnimationFrame(draw);
  isPressed = isDown;
}

export function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function draw() {
  if (isPressed) return;
  isDue = false;
  wanted.clear();
  patch(document.body, page());
  for (const [name, slot] of slots) {
    if (wanted.has(name)) continue;
    slot.request?.abort();
    slots.delete(name);
  }
}

/**
 * What the server says to a query. Call it while drawing: the page is drawn again when an answer
 * comes, and a subject that a draw does not ask about is forgotten.
 *
 * An answer stays until the next one about the same `subject` arrives, so the subject must hold
 * whatever would make it wrong to show the old one, such as the name of the run.
 *
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {unknown} subject
 * @param {object | null} query Null keeps the answer in hand, and asks nothing.
 * @param {number} version The same query is asked again when this has changed.
 * @returns {Asked<Answers[Route]>}
 */
export function ask(route, subject, query, version) {
  const name = JSON.stringify([route, subject]);
  const empty = {
    answer: null,
    problem: null,
    isBusy: true,
    query: "",
    version,
    restsUntil: 0,
    request: null,
  };
  const slot = slots.get(name) ?? empty;
  slots.set(name, slot);
  wanted.add(name);
  // A new version waits for the request that is under way, or a slow answer would never arrive.
  const isStale = version !== slot.version && !slot.request && performance.now() >= slot.restsUntil;
  const isNew = JSON.stringify(query) !== slot.query;
  if (query && (isNew || isStale)) {
    slot.request?.abort();
    slot.isBusy ||= isNew;
    if (!typing) fill(slot, route, query, version);
  }
  return /** @type {Asked<Answers[Route]>} */ (slot);
}

/** @param {Slot} slot @param {string} route @param {object} query @param {number} version */
async function fill(slot, route, query, version) {
  const [request, began] = [new AbortController(), performance.now()];
  Object.assign(slot, { query: JSON.stringify(query), version, request });
  request.signal.onabort = () => Object.assign(slot, { query: "", request: null });
  try {
    const answer = await (await post(route, query, request.signal)).json();
    const outcome = answer.problem ? { ...answer, answer: null } : { answer, problem: null };
    Object.assign(slot, outcome);
  } catch (error) {
    if (request.signal.aborted) return;
    slot.problem = reason(error);
    Object.assign(slot, { version: -1, restsUntil: performance.now() + REST_MS }); // it may come back
  }
  // What is slow to answer is asked less often.
  slot.restsUntil = Math.max(slot.restsUntil, began + 2 * (performance.now() - began));
  Object.assign(slot, { request: null, isBusy: false });
  redraw();
}

/** An error's message is the server's own. @param {string} route @param {object} query @param {AbortSignal} [signal] */
async function post(route, query, signal) {
  const response = await fetch(route, { method: "POST", body: JSON.stringify(query), signal });
  if (response.ok) return response;
  const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(isOurs ? await response.text() : `The server answered ${response.status}.`);
}

/** @param {unknown} error */
function reason(error) {
  if (error instanceof TypeError) return "The server does not answer.";
  return error instanceof Error ? error.message : String(error);
}

/** The file that a route makes, or null after telling the user why there is none. @param {string} route @param {object} query */
export async function fileFrom(route, query) {
  try {
    const response = await post(route, query);
    const isProblem = response.headers.get("Content-Type") === "application/json";
    if (isProblem) throw new Error((await response.json()).problem);
    return await response.blob();
  } catch (error) {
    pass({ trouble: reason(error) });
    return null;
  }
}
