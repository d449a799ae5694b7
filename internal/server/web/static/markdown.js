// Enough Markdown for a sticky note. Links and images stay text: a file is untrusted, and could disguise one.
import { h } from "./dom.js";

const MAX_NOTE = 10_000;

function inline(text) {
  return text.split(/(`[^`]+`|\*\*[^*]+\*\*|\*[^*\s][^*]*\*)/).map((part, i) => {
    if (i % 2 === 0) return part;
    if (part.startsWith("`")) return h("code", part.slice(1, -1));
    return part.startsWith("**") ? h("strong", part.slice(2, -2)) : h("em", part.slice(1, -1));
  });
}

export function markdown(source) {
  const blocks = [];
  let list;
  for (const line of source.slice(0, MAX_NOTE).split(/\r?\n/)) {
    const [, marker, text] = line.match(/^\s*(?:(#{1,6}|[-*+]|\d+\.) +)?([^]*)/);
    if (marker && !marker.startsWith("#")) {
      if (!list) blocks.push((list = h(marker.endsWith(".") ? "ol" : "ul")));
      list.append(h("li", inline(text)));
    } else {
      list = null;
      if (text) blocks.push(h("p", marker ? h("strong", inline(text)) : inline(text)));
    }
  }
  return [blocks, source.length > MAX_NOTE && h("p", "…")];
}
