// A line keeps its colour for as long as it is drawn, and the address says which one it has.

/** The first twelve can best be told apart. All can be told from both themes' backgrounds. */
export const PALETTE = [
  ..."#3b82f6 #f97316 #10b981 #e8467c #8b5cf6 #d4a106 #06b6d4 #a9714b".split(" "),
  ..."#84b318 #d05ce3 #7c8aa0 #dc3b30 #5561d6 #f0a070 #2f8a4c #f291bd".split(" "),
  ..."#b39df3 #8f8a1e #2b8a99 #c9a385 #63cf7a #a8439b #7db4ee #b8544e".split(" "),
];

/**
 * The colours of these lines, and who holds each colour afterwards.
 * @param {string[]} names At most as many as there are colours.
 * @param {string} holders For each colour, a short digest of the name that last had it.
 */
export function painted(names, holders) {
  const held = holders.split(".").slice(0, PALETTE.length);
  const places = names.map((name) => held.indexOf(digest(name)));
  for (const [position, name] of names.entries()) {
    if (places[position] >= 0) continue;
    places[position] = PALETTE.findIndex((_, place) => !places.includes(place));
    held[places[position]] = digest(name);
  }
  return { colours: places.map((place) => PALETTE[place]), holders: held.join(".") };
}

/** @param {string} name */
function digest(name) {
  let hash = 0x811c9dc5; // FNV-1a
  for (const character of name) hash = Math.imul(hash ^ (character.codePointAt(0) ?? 0), 0x1000193);
  return (hash >>> 7).toString(36);
}
