// Draws a workflow from the positions in its file.
import { clipped, fill, h } from "./dom.js";
import { duration } from "./format.js";
import { markdown } from "./markdown.js";
import { labelOf, toneOf } from "./parts.js";

const WIDTH = 220, HEIGHT = 68, MARGIN = 28, REACH = 20_000;
const SMALLEST_SCALE = 0.7;
const NOTE_COLOURS = { violet: "violet", purple: "violet", sky: "blue", blue: "blue", emerald: "green", green: "green", rose: "red", red: "red", pink: "red" };
const TYPES = { textInput: "Input", jsonOutputMapper: "JSON output", consoleLog: "Log", throwError: "Throw error", errorHandler: "Error handler", http: "HTTP", llm: "Model" };

export const typeName = (type) => (Object.hasOwn(TYPES, type) ? TYPES[type] : type[0].toUpperCase() + type.slice(1));

const clamp = (n, low, high) => Math.min(Math.max(n, low), high);

function sizeOf({ type, data }) {
  if (type !== "sticky") return { width: WIDTH, height: HEIGHT };
  return { width: clamp(Number(data.stickyWidth) || 240, 120, 1200), height: clamp(Number(data.stickyHeight) || 160, 60, 1200) };
}

/** Puts each node a column to the right of the first that leads to it, for a file with no positions. */
function arrange({ nodes, edges }) {
  const targets = new Set(edges.map((edge) => edge.target));
  const columns = new Map(nodes.filter((node) => !targets.has(node.id)).map((node) => [node.id, 0]));
  for (const [id, column] of columns) {
    for (const { source, target } of edges) if (source === id && !columns.has(target)) columns.set(target, column + 1);
  }
  const filled = [];
  return nodes.map((node) => {
    const column = columns.get(node.id) ?? 0, y = filled[column] ?? 0;
    filled[column] = y + sizeOf(node).height + 40;
    return { x: column * (WIDTH + 90), y };
  });
}

function boxesOf(graph) {
  const given = graph.nodes.map((node) => node.position);
  const usable = given.every(Boolean) && new Set(given.map((p) => `${p.x} ${p.y}`)).size > given.length / 2;
  const places = usable ? given.map(({ x, y }) => ({ x: clamp(Number(x.rawJSON ?? x), -REACH, REACH), y: clamp(Number(y.rawJSON ?? y), -REACH, REACH) })) : arrange(graph);
  const left = Math.min(...places.map((p) => p.x)) - MARGIN, top = Math.min(...places.map((p) => p.y)) - MARGIN;
  return new Map(graph.nodes.map((node, i) => [node.id, { x: places[i].x - left, y: places[i].y - top, ...sizeOf(node) }]));
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** An edge that leads backwards, as at the end of a loop, goes round below both nodes. */
function route(from, to) {
  const x1 = from.x + from.width, y1 = from.y + from.height / 2, x2 = to.x, y2 = to.y + to.height / 2;
  const arrow = `M${x2 - 7} ${y2 - 5}L${x2 - 1} ${y2}L${x2 - 7} ${y2 + 5}`;
  if (x2 >= x1) return { d: `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2 - 1} ${y2}${arrow}`, x: (x1 + x2) / 2, y: (y1 + y2) / 2 };
  const y = to.y > from.y + HEIGHT + 20 ? (y1 + y2) / 2 : Math.max(y1, y2) + HEIGHT / 2 + 18;
  return { d: `M${x1} ${y1}C${x1 + 32} ${y1} ${x1 + 32} ${y} ${x1} ${y}H${x2}C${x2 - 32} ${y} ${x2 - 32} ${y2} ${x2 - 1} ${y2}${arrow}`, x: (x1 + x2) / 2, y };
}

const pixels = ({ x, y, width, height }) => ({ left: `${x}px`, top: `${y}px`, width: width && `${width}px`, height: height && `${height}px` });

function note({ data }, box) {
  const colour = Object.hasOwn(NOTE_COLOURS, data.stickyColor) ? NOTE_COLOURS[data.stickyColor] : "yellow";
  return h(`div.note.${colour}`, { style: pixels(box), tabindex: 0, role: "note" },
    data.stickyTitle && h("p.note-title", String(data.stickyTitle)), markdown(String(data.note ?? "")));
}

/** Returns the drawing, with `light(steps)` to show a run's state on it and `select(id)` to mark a node. */
export function drawGraph(graph, onSelect) {
  const boxes = boxesOf(graph);
  const width = Math.max(...[...boxes.values()].map((box) => box.x + box.width)) + MARGIN;
  const height = Math.max(...[...boxes.values()].map((box) => box.y + box.height)) + MARGIN;
  const wires = svg("svg", { width, height, "aria-hidden": true }), labels = [], nodes = new Map();
  const edges = graph.edges.filter((edge) => boxes.has(edge.source) && boxes.has(edge.target)).map((edge) => {
    const { d, x, y } = route(boxes.get(edge.source), boxes.get(edge.target));
    if (edge.source_handle && edge.source_handle !== "output") labels.push(h("span.handle", { style: pixels({ x, y }) }, edge.source_handle.slice(0, 24)));
    return { ...edge, path: wires.appendChild(svg("path", { d })) };
  });
  for (const node of graph.nodes.filter(({ type }) => type !== "sticky")) {
    nodes.set(node.id, h("button.node", { type: "button", style: pixels(boxes.get(node.id)), "aria-pressed": "false", onclick: () => onSelect(node.id) },
      h("span.node-kind", h("span", typeName(node.type), node.gate && " · gate"), h("span.node-state")),
      h("span.node-label", clipped(node.label.slice(0, 200)))));
  }
  const notes = graph.nodes.filter(({ type }) => type === "sticky").map((node) => note(node, boxes.get(node.id)));
  const canvas = h("div.canvas", { style: pixels({ x: 0, y: 0, width, height }) }, notes, wires, labels, [...nodes.values()]);
  const element = h("div.graph", { role: "group", "aria-label": "The workflow's graph" }, canvas);
  let selected;
  // A narrow screen shows only part of the graph, which should be the part with the chosen node.
  function fit() {
    canvas.style.zoom = clamp((element.offsetWidth - 4) / width, SMALLEST_SCALE, 1);
    nodes.get(selected)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  let fitted; // a phone changes the height as it scrolls, and must not be scrolled back
  new ResizeObserver(() => fitted !== (fitted = element.offsetWidth) && requestAnimationFrame(fit)).observe(element);

  function light(steps) {
    const latest = new Map(steps.map((step) => [step.node_id, step]));
    const ran = (id) => latest.has(id) && latest.get(id).status !== "skipped";
    for (const [id, node] of nodes) {
      const step = latest.get(id);
      node.className = `node ${ran(id) ? toneOf(step.status) : "idle"}`;
      fill(node.querySelector(".node-state"), step && (step.status === "success" ? `✓ ${duration(step.execution_time_ms)}` : labelOf(step.status)));
    }
    for (const edge of edges) edge.path.classList.toggle("taken", ran(edge.source) && ran(edge.target));
  }
  function select(chosen) {
    if (chosen === selected) return;
    selected = chosen;
    nodes.forEach((node, id) => node.setAttribute("aria-pressed", id === chosen));
    requestAnimationFrame(fit); // by then the page has been attached
  }
  return { element, light, select };
}
