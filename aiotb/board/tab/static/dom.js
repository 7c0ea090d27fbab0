// The one way to draw. `h` describes an element, and `patch` makes the document match a description.
//
// An element that is described again stays the same element, and only what differs is written. So
// the focus, a selection, the scroll and an open fold outlive any number of draws. No text is ever
// parsed as HTML.

/**
 * A name such as "onclick" listens to that event, and one such as ".value" sets that property.
 * `key` tells siblings apart when they move, and `drawn` is given the element after each draw.
 * @typedef {{ key?: string | number, drawn?: (element: HTMLElement) => void }} Special
 * @typedef {Special & Record<string, unknown>} Attributes
 * @typedef {{ tag: string, attributes: Attributes, children: (Description | string)[] }} Description
 * @typedef {Description | string | false | null | undefined} Child
 */

/** What each element was last made to match. @type {WeakMap<Node, Attributes>} */
const described = new WeakMap();

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 * @returns {Description}
 */
export function h(tag, attributes = {}, ...children) {
  const present = children.flat().filter(Boolean);
  return { tag, attributes, children: /** @type {(Description | string)[]} */ (present) };
}

/** Make an element's children match. @param {Element} parent @param {(Child | Child[])[]} children */
export function patch(parent, ...children) {
  /** @type {(() => void)[]} */
  const afterwards = [];
  patchChildren(parent, h("", {}, ...children).children, afterwards);
  for (const call of afterwards) call();
}

/**
 * @param {Element} parent
 * @param {(Description | string)[]} children
 * @param {(() => void)[]} afterwards
 */
function patchChildren(parent, children, afterwards) {
  const spare = Map.groupBy(parent.childNodes, (node) =>
    identity(node.nodeName.toLowerCase(), described.get(node)),
  );
  const nodes = children.map((child) =>
    typeof child === "string"
      ? (spare.get(identity("#text"))?.shift() ?? document.createTextNode(child))
      : (spare.get(identity(child.tag, child.attributes))?.shift() ??
        document.createElement(child.tag)),
  );
  for (const node of [...spare.values()].flat()) node.remove();
  arrange(parent, nodes);
  for (const [position, child] of children.entries()) {
    const node = nodes[position];
    if (typeof child !== "string")
      patchElement(/** @type {HTMLElement} */ (node), child, afterwards);
    else if (node.nodeValue !== child) node.nodeValue = child;
  }
}

/** An element serves again for a description of the same identity. @param {string} tag @param {Attributes} [attributes] */
function identity(tag, attributes) {
  return `${tag} ${attributes?.key ?? attributes?.class ?? ""}`;
}

/**
 * Put the nodes in order. A node that moves loses its focus and its selection, so the others move
 * around the one that has either.
 * @param {Element} parent
 * @param {ChildNode[]} nodes
 */
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node !== next && !isInUse(node)) parent.insertBefore(node, next);
    else next = node.nextSibling;
  }
}

/** @param {Node} node */
function isInUse(node) {
  if (!node.isConnected) return false;
  return node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);
}

/** @param {HTMLElement} element @param {Description} description @param {(() => void)[]} afterwards */
function patchElement(element, { attributes, children }, afterwards) {
  const before = described.get(element) ?? {};
  described.set(element, attributes);
  // A custom element draws its own children. A list needs its options before it is given a value.
  if (!element.localName.includes("-")) patchChildren(element, children, afterwards);
  for (const name of Object.keys({ ...before, ...attributes })) {
    const [old, value] = [before[name], attributes[name]];
    if (name.startsWith(".")) setProperty(element, name.slice(1), old, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), callListener);
    else if (old !== value && name !== "key" && name !== "drawn")
      setAttribute(element, name, value);
  }
  const { drawn } = attributes;
  if (drawn) afterwards.push(() => drawn(element));
}

/** What somebody is typing stays, unless the description itself has changed. @param {HTMLElement} element @param {string} name @param {unknown} old @param {unknown} value */
function setProperty(element, name, old, value) {
  const isTyping = name === "value" && old === value && element === document.activeElement;
  if (!isTyping && Reflect.get(element, name) !== value) Reflect.set(element, name, value);
}

/** @param {HTMLElement} element @param {string} name @param {unknown} value */
function setAttribute(element, name, value) {
  if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/** Listeners are looked up when the event comes, so a draw need not replace them. @param {Event} event */
function callListener(event) {
  const listener = described.get(/** @type {Node} */ (event.currentTarget))?.[`on${event.type}`];
  if (typeof listener === "function") listener(event);
}
