import { events, url } from "../api.js";
import { display } from "../display.js";
import { fill, h } from "../dom.js";
import { bytes, duration, limitsOf, rulesOf } from "../format.js";
import { attempt, badge, button, card, empty, field, heading, link, profileSelect, select, submit, textArea } from "../parts.js";
import { connectionTable, installView, isOpen, outcome, requestTable, waitingRequests } from "./outcome.js";
import { LANGUAGES } from "./runs.js";

const LIVE_TAIL = 10_000;
const LIVE_DISPLAYS = 10;

const FIRST_PROGRAMS = {
  python: 'import os\n\nprint("Files here:", os.listdir())\n6 * 7\n',
  node: 'const fs = require("fs");\n\nconsole.log("Files here:", fs.readdirSync("."));\n',
  typescript: 'const sizes: number[] = [6, 7];\n\nsizes.reduce((a, b) => a * b);\n',
  bash: "id\nls -l\n",
  sh: "id\nls -l\n",
};

function describe({ limits, require_approval: gated, ...policy }) {
  const rules = rulesOf(policy);
  return `${limitsOf(limits)}, ${rules ? `network: ${rules}` : "no network"}${gated ? ". A person approves each run" : ""}.`;
}

/** Shows the end of the output as it comes, at most once a frame. Returns the run. */
async function follow(stream, output, signal) {
  const printed = h("pre.stream", { tabindex: 0, hidden: true }), shown = h("div.stack");
  let tail = "", frame;
  function paint() {
    frame = printed.hidden = false;
    fill(printed, tail).scrollTop = printed.scrollHeight;
  }
  fill(output, h("p", badge("running")), printed, shown);
  for await (const [name, value] of stream) {
    if (name === "start") printed.before(waitingRequests(value, signal));
    if (name === "result") return value;
    if (name === "error") throw new Error(value.detail);
    if (name === "display" && shown.childElementCount < LIVE_DISPLAYS) shown.append(display(value));
    if (name === "stdout" || name === "stderr") {
      tail = (tail + value.text).slice(-LIVE_TAIL);
      frame ||= requestAnimationFrame(paint);
    }
  }
  throw new Error("The connection was lost before the run ended.");
}

function result(run) {
  const usage = !isOpen(run) && ` ${duration(run.usage.wall_ms)} · ${bytes(run.usage.memory_bytes)} · exit code ${run.exit_code} ·`;
  return [
    h("p", badge(run.status), h("span.muted", usage, " "), link(url`runs/${run.id}`, "Open the record")),
    outcome(run),
    run.install && [h("h3", "Packages"), installView(run.install, run.status === "install_failed")],
    run.requests?.length > 0 && [h("h3", "Requests"), requestTable(run.requests)],
    run.network?.length > 0 && [h("h3", "Network"), connectionTable(run.network)],
  ];
}

/** The form. Its code outlives a visit to another page. */
function controls(me) {
  const draft = (language) => sessionStorage.getItem(`code.${language}`) ?? FIRST_PROGRAMS[language];
  const language = select({ onchange: changeLanguage }, Object.entries(LANGUAGES), sessionStorage.getItem("language"));
  const source = textArea({ class: "mono source", rows: 16, wrap: "off", required: true, value: draft(language.value), onchange: keep });
  const profile = profileSelect(me, { onchange: explain }), about = h("small.muted");
  const packages = h("input", { autocapitalize: "off" });
  const files = h("input", { type: "file", multiple: true });
  function keep() {
    sessionStorage.setItem(`code.${language.value}`, source.value);
  }
  function changeLanguage() {
    sessionStorage.setItem("language", language.value);
    source.value = draft(language.value);
    explain();
  }
  function explain() {
    const chosen = me.profiles.find(({ name }) => name === profile.value);
    fill(about, chosen && describe(chosen));
    packages.disabled = !chosen?.install || language.value !== "python";
    packages.placeholder = !packages.disabled ? "six, python-dateutil==2.9.0" : chosen?.install ? "Only for Python" : "This profile installs none";
    if (packages.disabled) packages.value = "";
  }
  function read() {
    keep();
    // As JSON, since a form's own fields get CRLF line ends, which a shell script cannot take.
    const requirements = packages.value.split(/,\s*(?=[a-z])(?![^[]*\])/i).map((line) => line.trim()).filter(Boolean);
    const form = new FormData();
    form.set("request", JSON.stringify({ code: source.value, language: language.value, profile: profile.value, requirements }));
    for (const file of files.files) form.append("files", file);
    return form;
  }
  explain();
  const view = [h("div.pair", field("Language", language), field("Profile", profile)), about, field("Code", source), h("div.pair.loose", field("Attach files", files), field("Packages", packages))];
  return { view, read };
}

export function playgroundPage({ me, signal }) {
  if (!me.can("run")) return [heading("Playground"), empty("This token reviews, and runs nothing", "Running code needs a token with the role run or admin.")];
  const { view, read } = controls(me), problem = h("div");
  const output = h("div.stack", h("p.muted", "Run the code to see what it prints and draws. Attached files are in its working folder."));
  let running;
  const stop = h("span", { hidden: true }, button("Stop", () => running.abort(), "danger"));
  async function run() {
    running = new AbortController(); // the server cancels a run whose caller leaves
    stop.hidden = false;
    const ended = AbortSignal.any([signal, running.signal]);
    try {
      fill(output, result(await follow(events("v1/runs", read(), ended), output, ended)));
    } catch (error) {
      output.querySelector(".waiting")?.remove();
      output.firstChild.replaceWith(h("p", running.signal.aborted && badge("canceled")));
      throw error;
    } finally {
      running.abort();
      stop.hidden = true;
    }
  }
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.currentTarget.requestSubmit();
  return [
    heading("Playground", { about: "Each run gets a new sandbox, and is recorded like any other." }),
    h("div.halves",
      card(null, h("form.stack", { onsubmit: attempt(problem, run), onkeydown }, view, h("div.actions", submit("Run"), stop, h("small.muted", h("kbd", "Ctrl"), " + ", h("kbd", "Enter"))))),
      card("Output", problem, output)),
  ];
}
