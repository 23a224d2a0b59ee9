// Builds elements, and brings a page up to date without disturbing the person who reads it.

/** @typedef {Node | string | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

const HANDLERS = ['onclick', 'onsubmit', 'oninput'];

/**
 * An element. A string is always text, never markup. A `data-key` gives it an identity for `patch`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * The same for SVG.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Children} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, '');
    else if (value || value === 0) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @type {(child: Child) => Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  return [typeof child === 'string' ? new Text(child) : child];
}

/** @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute('data-key') ?? node.classList[0]}`;
}

/**
 * Makes the children of `parent` look like `content`. Nodes are kept wherever they can be, and with
 * them the focus, the selection, scroll positions and what has been typed.
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodes(content).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const node of wanted) {
    // Moving a node would drop its focus, so its neighbours move around it.
    if (node === next || (node.parentNode === parent && node.contains(document.activeElement))) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

/** @type {(old: Node, fresh: Node) => void} */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue && !isSelected(old)) old.nodeValue = fresh.nodeValue;
    return;
  }
  // What was typed stays, until the page has a new value for the field.
  if (old instanceof HTMLInputElement && old.getAttribute('value') !== fresh.getAttribute('value')) {
    old.value = fresh.getAttribute('value') ?? '';
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(fresh, name));
  patch(old, [...fresh.childNodes]);
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection?.type === 'Range' && selection.containsNode(node, true);
}
