import { api, events, poll, unless, url } from "../api.js";
import { display } from "../display.js";
import { fill, h } from "../dom.js";
import { draft, keepDraft, once } from "../drafts.js";
import { bytes, duration } from "../format.js";
import { attempt, badge, button, card, empty, heading, link, notice, submit } from "../parts.js";
import { liveTerminal } from "../terminal.js";
import { connectionTable, installView, isOpen, outcome, requestTable, waitingRequests } from "./outcome.js";
import { draftFrom, playgroundForm } from "./playgroundform.js";

const LIVE_DISPLAYS = 10;
const SILENCE = 3000;

/** Shows the output as it comes, and returns the run. */
async function follow(stream, output, signal, onstart) {
  const printed = liveTerminal(), shown = h("div.stack"), waiting = h("div");
  fill(output, h("p", badge("running")), waiting, printed.element, shown);
  const silence = setTimeout(() => fill(waiting, h("p.muted.waiting", "Nothing has arrived yet. The run may wait for room, or a proxy may hold its output back until it ends. ",
    h("a", { href: "runs", target: "_blank" }, "Runs"), " shows how it stands.")), SILENCE);
  try {
    for await (const [name, value] of stream) {
      clearTimeout(silence);
      if (name === "start") onstart(value.id), fill(waiting, waitingRequests(value, signal));
      if (name === "result") return value;
      if (name === "error") throw new Error(value.detail);
      if (name === "display" && shown.childElementCount < LIVE_DISPLAYS) shown.append(display(value));
      if (name === "stdout" || name === "stderr") printed.add(value.text);
    }
  } catch (error) {
    if (!(error instanceof TypeError)) throw error; // which is how a browser reports a broken connection
  } finally {
    clearTimeout(silence);
  }
  throw new Error("The connection was lost before the run ended.");
}

/** `abandoned` says that the page which started the run went before it ended. */
function result(run, limits, abandoned) {
  const usage = !isOpen(run) && ` ${duration(run.usage.wall_ms)} · ${bytes(run.usage.memory_bytes)} · exit code ${run.exit_code} ·`;
  return [
    h("p", badge(run.status), h("span.muted", usage, " "), link(url`runs/${run.id}`, "Open the record")),
    abandoned && run.status === "canceled" && notice("wait", "This run was canceled because the page was reloaded, left or disconnected. Press Run to start again."),
    outcome(run, limits),
    run.install && [h("h3", "Packages"), installView(run.install, run.status === "install_failed")],
    run.requests?.length > 0 && [h("h3", "Requests"), requestTable(run.requests)],
    run.network?.length > 0 && [h("h3", "Network"), connectionTable(run.network)],
  ];
}

export async function playgroundPage({ query, me, signal }) {
  if (!me.can("run")) return [heading("Playground"), empty("This token reviews, and runs nothing", "Running code needs a token with the role run or admin.")];
  if (query.has("from")) {
    await draftFrom(query.get("from"), signal);
    history.replaceState(null, "", location.pathname); // or a reload would undo the edits
  }
  const origin = draft("from") && await api(url`v1/runs/${draft("from")}`, { signal }).catch(unless(404));
  const { view, read } = playgroundForm(me, origin);
  const problem = h("div", draft("from") && !origin && notice("wait", "The run that this code came from has gone, and with it its files and its narrower rules."));
  const output = h("div.stack", h("p.muted", "Run the code to see what it prints and draws. Attached files are in its working folder."));
  let running, waiting;
  const stop = h("span", { hidden: true }, button("Stop", () => (keepDraft("unfinished", null), running.abort()), "danger"));

  /** A run that waits for a person goes on without this page, which only watches it. */
  function watch(run, limits, abandoned) {
    const left = AbortSignal.any([signal, (waiting = new AbortController()).signal]);
    keepDraft("unfinished", null);
    fill(output, result(run, limits, abandoned));
    poll(left, 200, async () => {
      if (!isOpen(run)) return false;
      const { status } = run;
      run = await api(url`v1/runs/${run.id}?wait=1`, { signal: left });
      if (run.status !== status) fill(output, result(run, limits, abandoned), isOpen(run) && waitingRequests(run, left));
    });
  }
  async function run() {
    const { body, identity, limits } = await read();
    waiting?.abort();
    running = new AbortController(); // the server cancels a run whose caller leaves
    stop.hidden = false;
    const ended = AbortSignal.any([signal, running.signal]);
    try {
      await once(identity, async (headers, answered) => {
        stop.onclick = answered; // after a stop, the same code is a new run
        output.scrollIntoView({ block: "nearest" });
        let started = false;
        const onstart = (id) => ((started = true), answered(), keepDraft("unfinished", id));
        const answer = await follow(events("v1/runs", body, ended, headers), output, ended, onstart);
        // An ended run that comes with no start is that of an earlier try, whose answer never arrived.
        watch(answer, limits, !started && !isOpen(answer));
      });
    } catch (error) {
      output.querySelector(".waiting")?.remove();
      output.firstChild.replaceWith(h("p", running.signal.aborted && badge("canceled")));
      throw error;
    } finally {
      running.abort();
      stop.hidden = true;
    }
  }
  const unfinished = draft("unfinished") && await api(url`v1/runs/${draft("unfinished")}`, { signal }).catch(unless(404));
  if (unfinished) watch(unfinished, undefined, true);
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.currentTarget.requestSubmit();
  return [
    heading("Playground", { about: "Each run gets a new sandbox, and is recorded like any other." }),
    h("div.halves",
      card(null, h("form.stack", { onsubmit: attempt(problem, run), onkeydown }, view, h("div.actions", submit("Run"), stop, h("small.muted", h("kbd", "Ctrl"), " + ", h("kbd", "Enter"))))),
      card("Output", problem, output)),
  ];
}
