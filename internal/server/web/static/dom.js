// Every string reaches the document through this file: as text, with hidden
// characters spelled out, and no more at a time than a browser lays out quickly.

const TEXT_STEP = 20_000;
const PAGE_CHARACTERS = 100_000;
const MAX_MARKS = 500;

// What draws nothing, passes for a space or reorders its neighbours. Tabs, line
// ends and the selector that makes a symbol an emoji are left alone.
const HIDDEN = /(?![\t\n ]|\r\n|(?<=\p{Extended_Pictographic})\uFE0F)[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

export const hasHidden = (text) => text.search(HIDDEN) >= 0;

/** Spells hidden characters out, for places that take no elements. */
export const spelled = (text, hidden = HIDDEN) => text.replace(hidden, (character) => `⟨${codeOf(character)}⟩`);

/** Returns the text as nodes, with a mark in place of each match of `hidden`. */
export function marked(text, hidden = HIDDEN) {
  const nodes = document.createDocumentFragment();
  let end = 0;
  for (const found of text.matchAll(hidden)) {
    if (nodes.childElementCount === MAX_MARKS) break;
    nodes.append(text.slice(end, found.index), h("mark.hidden-character", { title: "An invisible character" }, codeOf(found[0])));
    end = found.index + found[0].length;
  }
  nodes.append(spelled(text.slice(end), hidden));
  return nodes;
}

/** Shows the first `step` characters of a text, and a button for more. */
export function clipped(text, step = TEXT_STEP) {
  if (text.length <= step) return marked(text);
  const end = text.codePointAt(step - 1) > 0xffff ? step - 1 : step;
  const nodes = marked(text.slice(0, end));
  const more = moreButton(`${(text.length - end).toLocaleString()} more characters`, () => {
    const parent = more.parentNode;
    more.replaceWith(clipped(text.slice(end)));
    parent.querySelector(".more")?.focus({ preventScroll: true });
  });
  nodes.append(more);
  return nodes;
}

export const moreButton = (left, onclick) => h("button.more", { type: "button", onclick }, `Show more (${left})`);

/** Makes an element: h("a.big", {href}, "text", child). Children may be lists, or false. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name === "style") Object.assign(element.style, value);
      else if (name === "value") element.value = value;
      else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(element, children);
}

/** Replaces an element's children, which are given as to h. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (typeof child === "string" || typeof child === "number") element.append(clipped(String(child)));
  }
  return element;
}

/** Adds items to a container a page at a time. Returns the button for the next page, if there is one. */
export function paged(container, items, draw, step, noun = "items") {
  let next = 0;
  const more = moreButton("", addPage);
  function addPage() {
    for (let count = 0, size = 0; next < items.length && count < step && size < PAGE_CHARACTERS; count++, next++) {
      const node = draw(items[next], next);
      size += node.textContent.length;
      container.append(node);
    }
    fill(more, `Show more (${(items.length - next).toLocaleString()} of ${items.length.toLocaleString()} ${noun} are not shown)`);
    if (next === items.length) more.remove();
  }
  addPage();
  return next < items.length && more;
}

/** Has the browser save a text or a Blob as a file. */
export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Redraws a live part, and keeps the keyboard's place in it. */
export function redraw(element, ...children) {
  const keyOf = (node) => node.dataset.key ?? node.getAttribute("href");
  const focused = element.contains(document.activeElement) && keyOf(document.activeElement);
  fill(element, children);
  if (focused) [...element.querySelectorAll("a, [data-key]")].find((node) => keyOf(node) === focused)?.focus({ preventScroll: true });
}
