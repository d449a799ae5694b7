// Where a workflow's nodes and edges go. A layout maps each node's id to its box.
const WIDTH = 220, HEIGHT = 68, MARGIN = 28, REACH = 20_000;
const GAP = { columns: 64, stacked: 32, rows: 52 };

export const clamp = (n, low, high) => Math.min(Math.max(n, low), high);

function sizeOf({ type, data }) {
  if (type !== "sticky") return { width: WIDTH, height: HEIGHT };
  return { width: clamp(Number(data.stickyWidth) || 240, 120, 1200), height: clamp(Number(data.stickyHeight) || 160, 60, 1200) };
}

/** The layout that the file gives, if it gives one. */
export function asDrawn({ nodes }) {
  const given = nodes.map((node) => node.position);
  if (!given.every(Boolean) || new Set(given.map((p) => `${p.x} ${p.y}`)).size <= given.length / 2) return null;
  const places = given.map(({ x, y }) => ({ x: clamp(Number(x.rawJSON ?? x), -REACH, REACH), y: clamp(Number(y.rawJSON ?? y), -REACH, REACH) }));
  const left = Math.min(...places.map((p) => p.x)) - MARGIN, top = Math.min(...places.map((p) => p.y)) - MARGIN;
  return new Map(nodes.map((node, i) => [node.id, { x: places[i].x - left, y: places[i].y - top, ...sizeOf(node) }]));
}

/** Groups the nodes by the length of the longest way to each, leaving out the edges that return to a loop. */
function stagesOf(nodes, edges) {
  const parents = new Map(nodes.map(({ id }) => [id, []])), depths = new Map(), stages = [];
  for (const { source, target, target_handle: handle } of edges) if (handle !== "loop" && parents.has(source)) parents.get(target)?.push(source);
  // What follows a loop comes after its body.
  for (const done of edges.filter((edge) => edge.source_handle === "done")) {
    parents.get(done.target)?.push(...edges.filter((edge) => edge.target === done.source && edge.target_handle === "loop").map((edge) => edge.source));
  }
  function depthOf(id) {
    if (!depths.has(id)) depths.set(id, 0).set(id, Math.max(-1, ...parents.get(id).map(depthOf)) + 1); // the first set ends a cycle
    return depths.get(id);
  }
  for (const { id } of nodes) (stages[depthOf(id)] ??= []).push(id);
  return stages.filter(Boolean);
}

/** Sets the stages out from left to right, in as many rows as a width needs. Notes go below. */
export function wrapped({ nodes, edges }, width) {
  const perRow = Math.max(1, Math.floor((width - 2 * MARGIN + GAP.columns) / (WIDTH + GAP.columns))), boxes = new Map();
  const stages = stagesOf(nodes.filter(({ type }) => type !== "sticky"), edges), left = perRow === 1 ? Math.max(MARGIN, (width - WIDTH) / 2) : MARGIN + 8;
  const stacked = HEIGHT + (perRow === 1 ? GAP.rows : GAP.stacked);
  let top = MARGIN;
  for (let first = 0; first < stages.length; first += perRow) {
    const row = stages.slice(first, first + perRow);
    row.forEach((ids, column) => ids.forEach((id, i) => boxes.set(id, { x: left + column * (WIDTH + GAP.columns), y: top + i * stacked, width: WIDTH, height: HEIGHT })));
    top += (Math.max(...row.map((ids) => ids.length)) - 1) * stacked + HEIGHT + GAP.rows;
  }
  for (const note of nodes.filter(({ type }) => type === "sticky")) {
    const size = sizeOf(note), fitted = Math.min(size.width, width - 2 * MARGIN), height = Math.min(1200, size.height * size.width / fitted);
    boxes.set(note.id, { x: perRow === 1 ? (width - fitted) / 2 : left, y: top, width: fitted, height });
    top += height + GAP.stacked;
  }
  return boxes;
}

export function extentOf(boxes) {
  const all = [...boxes.values()], left = Math.min(...all.map((box) => box.x));
  return { width: Math.max(...all.map((box) => box.x + box.width)) + Math.max(MARGIN, left), height: Math.max(...all.map((box) => box.y + box.height)) + MARGIN };
}

/** Within a column an edge goes straight down to the next node. To any other it goes round: on the right if downwards, and else on the left. */
function routeInColumn(from, to) {
  const middle = from.x + from.width / 2, bottom = from.y + from.height;
  if (to.y > from.y && to.y - bottom <= GAP.rows) return { d: `M${middle} ${bottom}V${to.y - 1}m-5 -6l5 6l5 -6`, x: middle + 34, y: (bottom + to.y) / 2 };
  const side = to.y > from.y ? 1 : -1, x = middle + side * from.width / 2, y1 = from.y + HEIGHT / 2 + 8 * side, y2 = to.y + HEIGHT / 2 - 8 * side;
  const out = x + side * Math.min(70, 24 + Math.abs(y2 - y1) / 12);
  return { d: `M${x} ${y1}C${out} ${y1} ${out} ${y2} ${x + side} ${y2}m${6 * side} -5l${-6 * side} 5l${6 * side} 5`, x: x + side * 34, y: y1 + side * 34 };
}

/** Returns an edge's path, and the place of its label. One that leads backwards goes round below its source, or above its target. */
export function route(from, to, oneColumn) {
  if (oneColumn) return routeInColumn(from, to);
  const x1 = from.x + from.width, y1 = from.y + from.height / 2, x2 = to.x, y2 = to.y + to.height / 2, middle = (x1 + x2) / 2;
  const arrow = `M${x2 - 7} ${y2 - 5}L${x2 - 1} ${y2}L${x2 - 7} ${y2 + 5}`;
  if (x2 >= x1 && (y1 !== y2 || x2 - x1 < WIDTH + GAP.columns)) return { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2 - 1} ${y2}${arrow}`, x: middle, y: (y1 + y2) / 2 };
  if (x2 >= x1) { // over the nodes between, which it does not pass through
    const y = to.y - 14;
    return { d: `M${x1} ${y1}C${x1 + 24} ${y1} ${x1 + 16} ${y} ${x1 + 48} ${y}H${x2 - 48}C${x2 - 16} ${y} ${x2 - 24} ${y2} ${x2 - 1} ${y2}${arrow}`, x: middle, y };
  }
  // Edges into one row each get a lane, so that one which was not taken does not cover one that was.
  const lane = Math.floor(to.x / (WIDTH + GAP.columns)) % 3 * 6;
  const y = to.y > from.y + HEIGHT + 20 ? to.y - Math.min(GAP.rows, to.y - from.y - HEIGHT) / 2 + lane : Math.max(y1, y2) + HEIGHT / 2 + GAP.stacked / 2;
  return { d: `M${x1} ${y1}C${x1 + 32} ${y1} ${x1 + 32} ${y} ${x1} ${y}H${x2}C${x2 - 32} ${y} ${x2 - 32} ${y2} ${x2 - 1} ${y2}${arrow}`, x: x2 + 36, y };
}
