// Draws a workflow: as its file has it where that can be read, and else wrapped to the window's width.
import { clipped, fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { asDrawn, clamp, extentOf, route, wrapped } from "./layout.js";
import { markdown } from "./markdown.js";

const ZOOM = { least: 0.02, readable: 0.7, wrapped: 0.8, most: 1.6, step: 1.25 };
const NOTE_COLOURS = { violet: "violet", purple: "violet", sky: "blue", blue: "blue", emerald: "green", green: "green", rose: "red", red: "red", pink: "red" };
const TYPES = { textInput: "Input", jsonOutputMapper: "JSON output", consoleLog: "Log", throwError: "Throw error", errorHandler: "Error handler", http: "HTTP", llm: "Model" };

export const typeName = (type) => (Object.hasOwn(TYPES, type) ? TYPES[type] : sentence(type));

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const pixels = ({ x, y, width, height }) => ({ left: `${x}px`, top: `${y}px`, width: width && `${width}px`, height: height && `${height}px` });

function note({ data }) {
  const colour = Object.hasOwn(NOTE_COLOURS, data.stickyColor) ? NOTE_COLOURS[data.stickyColor] : "yellow";
  return h(`div.note.${colour}`, { tabindex: 0, role: "note" },
    data.stickyTitle && h("p.note-title", String(data.stickyTitle)), markdown(String(data.note ?? "")));
}

/** Lets a mouse drag the canvas, as a finger does by itself. */
function dragToScroll(element) {
  element.addEventListener("pointerdown", ({ pointerType, pointerId, target }) => {
    if (pointerType === "mouse" && target.matches(".canvas")) element.setPointerCapture(pointerId);
  });
  element.addEventListener("pointermove", ({ pointerType, pointerId, movementX, movementY }) => {
    if (pointerType === "mouse" && element.hasPointerCapture(pointerId)) element.scrollBy(-movementX, -movementY);
  });
}

/** Returns the drawing, with `light` to show a run's state on it and `select(id)` to mark a node. */
export function drawGraph(graph, onSelect) {
  const nodes = new Map(graph.nodes.map((node) => [node.id, node.type === "sticky" ? note(node)
    : h("button.node", { type: "button", title: node.label, "aria-pressed": "false", onclick: () => onSelect(node.id) },
      h("span.node-kind", h("span", typeName(node.type), node.gate && " · gate"), h("span.node-state")),
      h("span.node-label", clipped(node.label.slice(0, 200))))]));
  const wires = svg("svg", { "aria-hidden": true });
  const edges = graph.edges.map((edge) => ({
    ...edge, path: wires.appendChild(svg("path", {})), label: edge.source_handle && edge.source_handle !== "output" && h("span.handle", edge.source_handle.slice(0, 24)),
  }));
  const of = (selector) => [...nodes.values()].filter((node) => node.matches(selector));
  const canvas = h("div.canvas", of(".note"), wires, edges.map(({ label }) => label), of(".node"));
  const viewport = h("div.graph", { role: "group", "aria-label": "The workflow's graph" }, canvas), drawn = asDrawn(graph);
  const room = () => viewport.offsetWidth - 18; // a scroll bar may come
  let selected, extent, zoom, wraps;

  function zoomTo(scale) {
    const middle = [(viewport.scrollLeft + viewport.clientWidth / 2) / zoom, (viewport.scrollTop + viewport.clientHeight / 2) / zoom];
    canvas.style.zoom = zoom = clamp(scale, ZOOM.least, ZOOM.most);
    viewport.scrollTo(middle[0] * zoom - viewport.clientWidth / 2, middle[1] * zoom - viewport.clientHeight / 2);
  }
  function showSelected() {
    const [node, frame] = [nodes.get(selected), viewport].map((part) => part?.getBoundingClientRect());
    const past = (start, end) => Math.min(0, node[start] - frame[start] - 24) + Math.max(0, node[end] - frame[end] + 24);
    if (node) viewport.scrollBy(past("left", "right"), past("top", "bottom"));
  }
  function layOut(wrap = !drawn || extentOf(drawn).width * ZOOM.readable > room()) {
    const boxes = (wraps = wrap) ? wrapped(graph, room() / ZOOM.wrapped) : drawn;
    const oneColumn = new Set(graph.nodes.filter(({ type }) => type !== "sticky").map(({ id }) => boxes.get(id).x)).size === 1;
    extent = extentOf(boxes);
    Object.assign(canvas.style, pixels({ x: 0, y: 0, ...extent }), { zoom: (zoom = clamp(room() / extent.width, ZOOM.readable, 1)) });
    for (const [id, node] of nodes) Object.assign(node.style, pixels(boxes.get(id)));
    for (const { source, target, path, label } of edges) {
      const { d, x, y } = route(boxes.get(source), boxes.get(target), oneColumn);
      path.setAttribute("d", d);
      if (label) Object.assign(label.style, pixels({ x, y }));
    }
    fill(arrange, wraps ? "As drawn" : "Wrap");
    showSelected();
  }
  const tool = (label, onclick, name) => h("button.button.quiet", { type: "button", onclick, "aria-label": name }, label);
  const arrange = tool("Wrap", () => layOut(!wraps));
  const tools = h("div.actions.graph-tools", drawn && arrange, tool("−", () => zoomTo(zoom / ZOOM.step), "Zoom out"), tool("+", () => zoomTo(zoom * ZOOM.step), "Zoom in"),
    tool("Fit", () => zoomTo(Math.min(1, room() / extent.width, (parseFloat(getComputedStyle(viewport).maxHeight) - 4) / extent.height))));
  let width; // a phone changes the height as it scrolls, and must not be scrolled back
  new ResizeObserver(() => viewport.offsetWidth > 0 && width !== (width = viewport.offsetWidth) && requestAnimationFrame(() => layOut())).observe(viewport);
  dragToScroll(viewport);

  /** `stateOf` gives a node's {tone, text}, and `taken` has the places of the edges that the run took. */
  function light(stateOf, taken) {
    for (const [id, node] of [...nodes].filter(([, one]) => one.matches(".node"))) {
      const { tone, text } = stateOf(id);
      node.className = `node ${tone}`;
      fill(node.querySelector(".node-state"), text);
    }
    edges.forEach(({ path }, i) => path.classList.toggle("taken", taken.includes(i)));
  }
  function select(chosen) {
    if (chosen === selected) return;
    selected = chosen;
    nodes.forEach((node, id) => node.matches(".node") && node.setAttribute("aria-pressed", id === chosen));
    showSelected();
  }
  return { element: h("div.graph-frame", viewport, tools), light, select };
}
