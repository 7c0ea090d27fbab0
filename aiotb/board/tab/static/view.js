// All that the user has chosen, and how it is kept in the address of TensorBoard's page.
// That address ends in "#tab&name=value&...", and TensorBoard leaves our names alone.

const PREFIX = "aiotb.";

/**
 * What one chart has of its own.
 * @typedef {object} ChartChoices
 * @property {boolean} [log] The default is the view's `log`.
 * @property {number} [low]
 * @property {number} [high]
 * @property {boolean} [usual] Whether the y range leaves out outliers.
 * @property {boolean} [seeds] Whether a band also shows its runs.
 * @property {string[]} [also] Further names that the chart holds.
 */

/** @typedef {(value: unknown) => boolean} Check */

/** @type {Check} */
const isText = (value) => typeof value === "string";
/** @type {Check} */
const isFlag = (value) => typeof value === "boolean";
/** @type {Check} */
const isCount = (value) => Number.isInteger(value) && Number(value) >= 1 && Number(value) <= 1e9;
/** @type {Check} */
const isWeight = (value) => typeof value === "number" && value >= 0 && value <= 0.9999;
/** @type {Check} */
const isKey = (value) =>
  Array.isArray(value) && value.length === 2 && isText(value[0]) && isText(value[1] ?? "");
/** @type {(check: Check) => Check} */
const listOf = (check) => (value) => Array.isArray(value) && value.every(check);
/** @type {(check: (value: unknown, name: string) => boolean) => Check} */
const recordOf = (check) => (value) =>
  value?.constructor === Object && Object.entries(value).every(([name, item]) => check(item, name));

/** @type {Map<string, Check>} */
const CHART_CHECKS = new Map([
  ["log", isFlag],
  ["low", Number.isFinite],
  ["high", Number.isFinite],
  ["usual", isFlag],
  ["seeds", isFlag],
  ["also", listOf(isText)],
]);
const isChart = recordOf((item, name) => CHART_CHECKS.get(name)?.(item) ?? false);

/** A field's default, and what it may be: anybody may have edited the address. @template T @param {T} fallback @param {Check} check */
const field = (fallback, check) => ({ fallback, check });
const text = field("", isText);
const flag = field(false, isFlag);
const texts = field(/** @type {string[]} */ ([]), listOf(isText));
const bound = field(/** @type {number | null} */ (null), Number.isFinite);
const whole = field(/** @type {number | null} */ (null), Number.isSafeInteger);
const counts = field(/** @type {Record<string, number>} */ ({}), recordOf(isCount));

const FIELDS = {
  page: field("charts", isText),
  /** How long each list is that has been asked for more. */
  more: counts,

  // The table of runs. Most of these are flags of `aiotb compare`.
  filter: text,
  metrics: field(/** @type {Key[] | null} */ (null), listOf(isKey)),
  last: field(1, isCount),
  best: flag,
  at: text,
  group: texts,
  over: texts,
  baseline: text,
  /** A column's id. The default is the leaderboard's order. */
  sort: text,
  descending: flag,
  /** If it is null, every run is ticked but those in `hide`. */
  only: field(/** @type {string[] | null} */ (null), listOf(isText)),
  hide: texts,
  /** The groups that are not open or closed as they are by default. */
  toggled: texts,
  wide: flag,
  widths: counts,
  /** Which line has which colour. colours.js writes and reads it. */
  colours: text,

  // Charts
  keys: text,
  pins: texts,
  folded: texts,
  enlarged: text,
  charts: field(/** @type {Record<string, ChartChoices>} */ ({}), recordOf(isChart)),
  /** The default is the axis that each name was defined with. */
  x: text,
  smoothing: field(0, isWeight),
  log: flag,
  rank: whole,
  /** The range from `from` to `to` applies to the charts that have this axis. */
  axis: text,
  from: bound,
  to: bound,

  // One run, and its samples
  run: text,
  /** The step whose timers are shown. The default is their mean. */
  timed: whole,
  console: text,
  step: whole,
  table: field(/** @type {Key | null} */ (null), isKey),
  beside: text,
  search: text,
  order: text,
  reversed: flag,
  /** The column that names a prompt. The default is the server's guess. */
  match: text,
  /** The row whose prompt is followed across steps, and the row that is shown at full size. */
  follow: field(/** @type {RowPlace | null} */ (null), isPlace),
  opened: field(/** @type {RowPlace | null} */ (null), isPlace),
};

/** @typedef {{ [Name in keyof typeof FIELDS]: (typeof FIELDS)[Name]["fallback"] }} View */

/** @param {unknown} value */
function isPlace(value) {
  if (!Array.isArray(value) || value.length !== 3) return false;
  return isText(value[0]) && value.slice(1).every(Number.isSafeInteger);
}

/** @returns {View} */
export function readView() {
  const given = new URLSearchParams(window.parent.location.hash.slice(1));
  const values = Object.entries(FIELDS).map(([name, { fallback, check }]) => {
    const written = given.get(PREFIX + name);
    const value = check === isText ? written : parsed(written ?? "");
    return [name, check(value) ? value : fallback];
  });
  return Object.fromEntries(values);
}

/** @param {string} json @returns {unknown} */
function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** The present address, with this view in it. @param {View} view */
export function addressOf(view) {
  const address = new URL(window.parent.location.href);
  const [tab, ...pairs] = address.hash.slice(1).split("&");
  const parts = [tab || "aiotb", ...pairs.filter((pair) => !pair.startsWith(PREFIX))];
  for (const [name, { fallback }] of Object.entries(FIELDS)) {
    const value = view[/** @type {keyof View} */ (name)];
    if (JSON.stringify(value) === JSON.stringify(fallback)) continue;
    const written = typeof value === "string" ? value : JSON.stringify(value);
    parts.push(`${PREFIX}${name}=${encodeURIComponent(written.toWellFormed())}`);
  }
  address.hash = parts.join("&");
  return address.href;
}

/** A record's item. Its name may be any text, "constructor" too. @template T @param {Record<string, T>} record @param {string} name */
export function own(record, name) {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

/** The list with the item if it lacked it, and otherwise without. @param {string[]} list @param {string} item */
export function toggled(list, item) {
  return list.includes(item) ? list.filter((each) => each !== item) : [...list, item];
}
