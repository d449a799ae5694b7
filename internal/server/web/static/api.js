// Calls to the server. Paths are relative to the document's base.

class Problem extends Error {
  constructor(status, detail) {
    // The server starts its messages in lower case, for a terminal.
    super(detail.replace(/^(?:action|conflict|more): /, "").replace(/^(?:this|the|there|that|an?|approval|no|forbidden|it|in|only) /, (word) => word[0].toUpperCase() + word.slice(1)));
    this.status = status;
  }
}

/** A tag for paths: url`runs/${id}` keeps each value in its place. */
export const url = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** Says whether numbers such as 1.10 or 12345678901234567890 survive parse and JSON.stringify. */
export const exactNumbers = "rawJSON" in JSON;

export function parse(text) {
  if (!exactNumbers) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) => (typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value));
}

const announce = (name, detail) => dispatchEvent(new CustomEvent(name, { detail }));

let shownID;

/** Names the token that the page shows. The server then refuses to act as any other. */
export const actAs = (id) => (shownID = id);

/** Returns the server's answer, if it is a success. */
export async function request(path, { json, ...options } = {}) {
  if (path !== "web/session") options.headers = { "Glovebox-Signed-In-As": shownID ?? "nobody", ...options.headers };
  if (json) options = { method: "POST", body: JSON.stringify(json), ...options, headers: { "Content-Type": "application/json", ...options.headers } };
  const response = await fetch(path, options).catch((error) => {
    options.signal?.throwIfAborted();
    announce("reachable", false);
    throw new Problem(0, `The server could not be reached (${error.message}).`);
  });
  // A read gets 503 only while the database is away. A write can get it for want of room.
  announce("reachable", ![502, 504].includes(response.status) && (response.status !== 503 || "method" in options));
  if (response.ok) return response;
  if (response.status === 401 && !path.endsWith("web/session")) announce("signedout");
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The server answered ${response.status}.`);
}

/** Returns the answer's JSON, or null if it has none. With `json`, the call is a POST. */
export async function api(path, options) {
  const response = await request(path, options);
  return response.status === 204 ? null : parse(await response.text());
}

/** Posts a body, and yields the server-sent events of the answer as [name, data]. */
export async function* events(path, body, signal, headers) {
  const response = await request(path, { method: "POST", body, signal, headers: { Accept: "text/event-stream", ...headers } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let name, line = "";
  for (let read; !(read = await reader.read()).done; ) {
    const lines = read.value.split("\n");
    lines[0] = line + lines[0];
    line = lines.pop();
    for (const whole of lines) {
      if (whole.startsWith("event: ")) name = whole.slice(7);
      if (whole.startsWith("data: ")) yield [name, parse(whole.slice(6))];
    }
  }
}

/** Gives null in place of an error with this status: api(…).catch(unless(404)). */
export const unless = (status) => (error) => {
  if (error.status !== status) throw error;
  return null;
};

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Calls `step` after every pause, until it returns false or the signal ends.
 * Asking again works whichever server answers, and outlasts a restart.
 */
export async function poll(signal, pause, step) {
  for (await sleep(pause); !signal.aborted; await sleep(pause)) {
    try {
      if ((await step()) === false) return;
    } catch (error) {
      if (signal.aborted || (error.status >= 400 && error.status < 500)) return;
      await sleep(2000);
    }
    if (document.hidden) await sleep(3000);
  }
}

/** Draws a path's answer now, and again whenever it changes. Returns a function that looks at once. */
export async function live(signal, path, draw) {
  let last;
  async function step() {
    const answer = await api(path, { signal });
    const text = JSON.stringify(answer);
    if (text !== last) draw(answer);
    last = text;
  }
  await step();
  poll(signal, 2000, step);
  return step;
}
