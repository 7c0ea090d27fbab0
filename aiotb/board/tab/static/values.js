// How values are written.

/** A value to read at a glance. Whole numbers are written in full. @param {Value} value @param {number} digits */
export function number(value, digits = 4) {
  if (typeof value !== "number") return value ?? "–";
  if (Number.isSafeInteger(value)) return value.toLocaleString("en");
  const size = Math.abs(value);
  if (size < 1e-3 || size >= 1e15) return value.toExponential(digits - 1).replace(/\.?0+e/, "e");
  return size >= 10 ** digits ? Math.round(value).toLocaleString("en") : value.toPrecision(digits);
}

/** A value as it was logged. A float32 gets the fewest digits that tell it from the next. @param {Value} value */
export function exact(value) {
  if (typeof value !== "number" || Number.isSafeInteger(value)) return number(value);
  const candidates = [1, 2, 3, 4, 5, 6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  const shortest = candidates.find((each) => Math.fround(each) === value) ?? value;
  return Math.abs(shortest) < 1e-3 ? shortest.toExponential() : String(shortest);
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${number(seconds * 1000, 3)} ms`;
  if (seconds < 1000) return `${number(seconds, seconds < 100 ? 3 : 4)} s`;
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return `${hours ? `${number(hours)} h ` : ""}${minutes} min ${whole % 60} s`;
}

/** @param {number} unixSeconds */
export function moment(unixSeconds) {
  const date = new Date(unixSeconds * 1000);
  return date.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** @param {Key} key */
export function keyTitle([name, split]) {
  return split === null ? name : `${name} (${split})`;
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}
