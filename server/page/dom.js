// Views return trees of nodes, and `patch` brings the document in line with them, so focus and
// scrolling survive a refresh. No text is ever parsed as markup.

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Tree>} */
const drawnFrom = new WeakMap();

/**
 * `tag` may have classes, as in "p.faint". Props are attributes, but for `on...` handlers, `value`,
 * `checked`, `style` (an object), `key` (a new one makes a new element) and `paint` (given the element).
 * @param {string} tag @param {Record<string, any> | null} [props] @param {...Content} content
 * @returns {Tree}
 */
export function h(tag, props, ...content) {
  const [name, ...classes] = tag.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  return { tag: name, props: { ...props, class: names || undefined }, children: flatten(content) };
}

/** What is left out keeps its place, so that its neighbours stay the same elements.
 * @param {Content} content @returns {(Tree | string)[]} */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  return [typeof content === "number" ? String(content) : content || ""];
}

/** @param {any} element @param {string} name @param {any} value @param {any} old */
function setProp(element, name, value, old) {
  if (name === "key" || name === "paint") return;
  if (name.startsWith("on") || name === "value" || name === "checked") {
    if (element[name] !== value || old === undefined) element[name] = value ?? "";
  } else if (name === "style") {
    element.style.cssText = "";
    Object.assign(element.style, value);
  } else if (value !== old) {
    if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

/** @param {Element} parent @param {Node | null} node @param {Tree | string} wanted @returns {Node} */
function update(parent, node, wanted) {
  if (typeof wanted === "string") {
    if (!(node instanceof Text)) return new Text(wanted);
    if (node.data !== wanted) node.data = wanted;
    return node;
  }
  const old = node && drawnFrom.get(node);
  const kept =
    node instanceof Element && old?.tag === wanted.tag && old.props.key === wanted.props.key;
  const element = kept
    ? node
    : document.createElementNS(wanted.tag === "svg" ? SVG : parent.namespaceURI, wanted.tag);
  const before = kept ? old.props : {};
  patch(element, wanted.children);
  for (const name in { ...before, ...wanted.props })
    setProp(element, name, wanted.props[name], before[name]);
  drawnFrom.set(element, wanted);
  wanted.props.paint?.(element);
  return element;
}

/** @param {Element} parent @param {(Tree | string)[]} children */
export function patch(parent, children) {
  let node = parent.firstChild;
  for (const child of children) {
    const next = node?.nextSibling ?? null;
    const made = update(parent, node, child);
    if (!node) parent.append(made);
    else if (made !== node) node.replaceWith(made);
    node = next;
  }
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

let draw = () => {};
let due = false;

/** @param {() => void} drawing */
export function mount(drawing) {
  draw = drawing;
  redraw();
}

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}

/** Works again only for other arguments than the last.
 * @template {unknown[]} A @template R @param {(...given: A) => R} work @returns {(...given: A) => R} */
export function remembering(work) {
  /** @type {{given: A, result: R} | undefined} */
  let last;
  return (...given) => {
    if (!last?.given.every((value, i) => value === given[i]))
      last = { given, result: work(...given) };
    return last.result;
  };
}
