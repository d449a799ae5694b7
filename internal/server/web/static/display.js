// Shows what code displayed. Its HTML and SVG never reach a parser of the browser's:
// an image is a raster, a table is rebuilt from the text of its cells, and the rest is text.
import { clipped, h, paged } from "./dom.js";

export const RASTERS = ["image/png", "image/jpeg", "image/gif", "image/webp"];

const MAX_HTML = 1 << 20;
const MAX_COLUMNS = 100;
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", "#x27": "'", nbsp: " " };

function rowsOf(html) {
  const rows = [];
  let cell;
  for (const [text, closing, tag, attributes] of html.matchAll(/<(\/?)(\w+)\b([^<>]*)>|[^<]+|</g)) {
    const span = (name) => Math.min(Number(attributes.match(`${name}="(\\d+)"`)?.[1] ?? 1), MAX_COLUMNS);
    if (tag === "tr" && !closing) rows.push([]);
    else if ((tag === "td" || tag === "th") && !closing) rows.at(-1)?.push((cell = { tag, text: "", colspan: span("colspan"), rowspan: span("rowspan") }));
    else if (tag === "td" || tag === "th") cell = null;
    else if (!tag && cell) cell.text += text.replace(/&(#?\w+);/g, (whole, name) => (Object.hasOwn(ENTITIES, name) ? ENTITIES[name] : whole));
  }
  return rows;
}

function frame(rows) {
  const cell = ({ tag, text, colspan, rowspan }) => h(text.trim() ? tag : "td", { colspan, rowspan }, clipped(text.trim(), 500));
  const row = (cells) => h("tr", cells.slice(0, MAX_COLUMNS).map(cell), cells.length > MAX_COLUMNS && h("td", "…"));
  const body = h("tbody");
  const more = paged(body, rows, row, 70, "rows");
  return h("div", h("div.frame", { tabindex: 0, role: "group", "aria-label": "Table" }, h("table", body)), more);
}

export function display(bundle) {
  const raster = RASTERS.find((type) => bundle[type]);
  if (raster) return h("img.figure", { src: `data:${raster};base64,${bundle[raster]}`, alt: "A figure that the code drew" });
  const html = bundle["text/html"] ?? "";
  const rows = html.length <= MAX_HTML ? rowsOf(html) : [];
  if (rows.length > 0) return frame(rows);
  return h("pre", bundle["text/markdown"] ?? bundle["text/plain"] ?? Object.values(bundle).join("\n"));
}
