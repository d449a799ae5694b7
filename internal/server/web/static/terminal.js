// Draws a program's output as a terminal would: in colour, and with overwritten lines overwritten.
// It is for output alone. What a person is asked to approve goes through dom.js, which hides nothing.
import { fill, h, marked, moreButton, save } from "./dom.js";
import { button } from "./parts.js";

const MAX_DRAWN = 2_000_000; // characters, from the end
const COLUMNS = 2000;
const PAGE = { rows: 1000, characters: 40_000, spans: 3000 };

// A control sequence (ECMA-48, 5.4), a title or a link, another escape, a control that moves the cursor, or text.
const TOKEN = /\x1b\[([0-?]{0,64})[ -/]{0,4}([@-~])|\x1b\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)|\x1b(?:[()][\w]|[=>78])|([\r\n\b\x07])|([^\x1b\r\n\b\x07]+|\x1b)/g;
// What a terminal would obey, and this does not.
const UNDRAWN = /(?![\t\n])[\p{Cc}\p{Cs}\p{Bidi_Control}]/gu;
const ATTRIBUTES = { 1: ["bold", true], 2: ["faint", true], 3: ["italic", true], 4: ["underline", true], 7: ["inverse", true], 23: ["italic"], 24: ["underline"], 27: ["inverse"], 39: ["colour"], 49: ["background"] };

function paletteColour(n) {
  if (n < 16) return `var(--ansi-${n % 8})`;
  const levels = n < 232 ? [36, 6, 1].map((step) => Math.floor((n - 16) / step) % 6).map((level) => level && 55 + level * 40) : Array(3).fill((n - 232) * 10 + 8);
  return `rgb(${levels})`;
}

/** Applies "select graphic rendition". Concealed text stays visible. */
function restyle(before, parameters) {
  let style = { ...before };
  for (const codes = parameters.replace("2::", "2:").split(/[;:]/).map(Number); codes.length > 0; ) {
    const code = codes.shift(), part = [4, 10].includes(Math.floor(code / 10)) ? "background" : "colour";
    if (code === 0) style = {};
    else if (code === 22) style.bold = style.faint = false;
    else if (code in ATTRIBUTES) style[ATTRIBUTES[code][0]] = ATTRIBUTES[code][1];
    else if (code === 38 || code === 48) style[part] = codes.shift() === 5 ? paletteColour(codes.shift()) : `rgb(${codes.splice(0, 3)})`;
    else if ([3, 4, 9, 10].includes(Math.floor(code / 10))) style[part] = paletteColour(code % 10);
  }
  return Object.values(style).some(Boolean) ? style : null;
}

/** Returns rows of {characters, styles, wraps}. Clearing the screen is ignored, since this is a record. */
function rowsOf(text) {
  const rows = [];
  let y = 0, x = 0, style = null;
  const row = () => (rows[y] ??= { characters: [], styles: [] });
  function write(characters) {
    for (const character of characters) {
      if (x >= COLUMNS) (row().wraps = true), y++, (x = 0);
      const current = row();
      current.characters[x] = character;
      current.styles[x++] = style;
    }
  }
  function obey(parameters, command) {
    const n = Math.min(Number(parameters) || 1, 200);
    if (command === "m") style = restyle(style, parameters);
    else if (command === "K" && parameters === "1") row().characters.fill(" ", 0, x + 1);
    else if (command === "K") row().characters.splice(parameters === "2" ? 0 : x);
    else if (command === "A" || command === "F") y = Math.max(0, y - n);
    else if (command === "B" || command === "E") y = Math.min(rows.length, y + n);
    x = { C: x + n, D: Math.max(0, x - n), G: n - 1, E: 0, F: 0 }[command] ?? x;
  }
  for (const [, parameters, command, control, characters] of text.matchAll(TOKEN)) {
    if (characters) write(characters);
    else if (command) obey(parameters, command);
    else if (control === "\n") row(), y++, (x = 0);
    else if (control === "\r") x = 0;
    else if (control === "\b") x = Math.max(0, x - 1);
  }
  return rows;
}

function span(text, style) {
  if (!style) return marked(text, UNDRAWN);
  const { colour, background, inverse, ...flags } = style, wash = inverse ? colour ?? "currentColor" : background;
  return h(["span", ...Object.keys(flags).filter((name) => flags[name])].join("."),
    { style: { color: inverse ? "" : colour ?? "", background: wash ? `color-mix(in srgb, ${wash} 25%, transparent)` : "" } }, marked(text, UNDRAWN));
}

function drawRow({ characters, styles, wraps }) {
  const spans = [], cells = Array.from(characters, (character) => character ?? " ");
  for (let start = 0, end = 1; start < cells.length; end++) {
    if (end === cells.length || styles[end] !== styles[start]) spans.push(span(cells.slice(start, end).join(""), styles[start])), (start = end);
  }
  return wraps ? spans : [...spans, "\n"];
}

/** A box of output that shows its end, since that is where a program says what went wrong. `show` replaces the text. */
export function terminal(text = "") {
  const element = h("pre.stream", { tabindex: 0 });
  function show(whole) {
    const rows = rowsOf(whole.slice(-MAX_DRAWN)), { scrollTop } = element, atEnd = scrollTop + element.clientHeight >= element.scrollHeight - 4;
    const more = moreButton("", () => {
      const fromEnd = element.scrollHeight - element.scrollTop;
      addPage();
      element.scrollTop = element.scrollHeight - fromEnd;
    });
    function addPage() {
      const page = [];
      for (let characters = 0, spans = 0; rows.length > 0 && page.length < PAGE.rows && characters < PAGE.characters && spans < PAGE.spans; ) {
        characters += rows.at(-1).characters.length;
        spans += page[page.push(drawRow(rows.pop())) - 1].length - 2;
      }
      more.after(...page.reverse().flat());
      fill(more, `Show more (${rows.length.toLocaleString()} earlier lines)`);
      if (rows.length === 0) more.replaceWith(whole.length > MAX_DRAWN ? h("span.muted", "What came before is in the download.\n") : "");
    }
    element.replaceChildren(more);
    addPage();
    element.hidden = !whole;
    element.scrollTop = atEnd ? element.scrollHeight : scrollTop;
  }
  const attached = new ResizeObserver(() => element.clientHeight > 0 && ((element.scrollTop = element.scrollHeight), attached.disconnect()));
  attached.observe(element);
  show(text);
  return { element, show };
}

const LIVE_TAIL = 30_000;

/** A terminal for output that is still coming. It keeps the end, and draws at most once a frame. */
export function liveTerminal() {
  const { element, show } = terminal();
  let tail = "", frame;
  function add(text) {
    tail = (tail + text).slice(-LIVE_TAIL);
    frame ||= requestAnimationFrame(() => ((frame = null), show(tail)));
  }
  return { element, add };
}

/** A stream under its title, with a button that saves it as it is in the record. */
export const stream = (title, text, fileName) => Boolean(text) && h("div.stack.tight",
  h("div.heading-row", h("h3", title), h("div.actions", button("Download", () => save(fileName, text), "quiet"))), terminal(text).element);
