// The form that starts a saved workflow.
import { api, parse, url } from "../api.js";
import { asJSON, isNumber, isRecord } from "../data.js";
import { fill, h } from "../dom.js";
import { once } from "../drafts.js";
import { attempt, button, field, link, notice, select, submit, textArea } from "../parts.js";
import { NUMBER } from "./editor.js";

const TYPES = [["text", "Text"], ["number", "Number"], ["json", "JSON"]];

/** What the same characters would be in a call of the API. */
function typeOf(text) {
  if (NUMBER.test(text.trim())) return "number";
  return /^\s*(?:true|false|null|\[[^]*\]|\{[^]*\})\s*$/.test(text) ? "json" : "text";
}

/** A value's type follows what is typed, until the person chooses one. A field that is left alone is left out, so its default applies. */
function inputField({ key, default: initial = "" }, given) {
  const start = given === undefined ? initial : given, isText = typeof start === "string", untouched = isText ? start : asJSON(start);
  const control = textArea({ class: "mono", value: untouched, rows: Math.min(10, untouched.split("\n", 10).length), oninput });
  const type = select({ "aria-label": `The type of ${key}`, onchange: () => ((chosen = true), explain()) }, TYPES, isText ? "text" : isNumber(start) ? "number" : "json");
  const hint = h("small.caution"), shown = control.value; // a text area rewrites line ends
  let chosen = !isText || (given !== undefined && typeOf(start) !== "text"), touched = false;
  function oninput() {
    touched = true;
    if (!chosen) type.value = typeOf(control.value);
    explain();
  }
  const explain = () => fill(hint, type.value === "text" && control.value.length <= 40 && /^[-+\s\d.,']*\d[\s\d.,']*$/.test(control.value) && "This is sent as text, which no comparison with a number matches. A number is written as 1240.50.");
  function read() {
    if (control.value === shown && type.value === "text" && isText && !touched) return given === undefined ? [] : [[key, given]];
    if (type.value === "text") return control.value === "" && untouched === "" ? [] : [[key, control.value]];
    if (type.value === "number" && !NUMBER.test(control.value.trim())) throw new Error(`${key} must be a number, such as 1240.50.`);
    try {
      return [[key, parse(control.value)]];
    } catch (error) {
      throw new Error(`${key} must be JSON, or be sent as text: ${error.message}`);
    }
  }
  return { view: h("div", h("div.typed", field(key, control), type), hint), read };
}

function byFields(inputs, given) {
  const all = [...inputs, ...Object.keys(given).filter((key) => !inputs.some((input) => input.key === key)).map((key) => ({ key }))];
  const fields = all.map((input) => inputField(input, Object.hasOwn(given, input.key) ? given[input.key] : undefined));
  return { view: fields.map(({ view }) => view), read: () => Object.fromEntries(fields.flatMap(({ read }) => read())) };
}

function asOneText(given) {
  const control = textArea({ class: "mono", value: asJSON(given), rows: 6 });
  function read() {
    try {
      return parse(control.value.trim() || "{}");
    } catch (error) {
      throw new Error(`The input must be JSON: ${error.message}`);
    }
  }
  return { view: field("Input", control, "Any JSON, as in a call of the API."), read };
}

export const newerNotice = (name, shown, latest, more) =>
  notice("wait", h("strong", `There is a newer version: ${latest}.`), ` This page shows version ${shown}. `, more, link(url`flows/${name}`, `Open version ${latest}`));

export const latestVersion = async (name, signal) => (await api(url`v1/flows/${name}/versions`, { signal })).versions[0].version;

/** `known` is the latest version that the person has been told of, and `given` an earlier run's input. */
export function startForm({ name, version, graph: { inputs } }, known, given, go) {
  const problem = h("div"), fields = h("div.stack"), send = submit(known > version ? `Start version ${version}` : "Start");
  let form;
  function show(value, whole) {
    const named = isRecord(value) && inputs.length + Object.keys(value).length > 0;
    form = whole || !named ? asOneText(value) : byFields(inputs, value);
    fill(fields, form.view);
    other.hidden = !named;
    fill(other, whole ? "Use fields" : "Give the input as JSON");
    other.onclick = attempt(problem, () => show(form.read(), !whole));
  }
  async function start() {
    const json = { flow: name, version, input: form.read() }, latest = await latestVersion(name);
    if (latest > known) {
      known = latest;
      fill(send, `Start version ${version}`);
      return fill(problem, newerNotice(name, version, latest, "Nothing was started. "));
    }
    const run = await once(JSON.stringify(json), (headers) => api("v1/flow-runs?async=true", { json, headers }));
    await go(url`flow-runs/${run.id}`);
  }
  const other = button("", null, "quiet");
  show(given);
  return h("form.stack", { onsubmit: attempt(problem, start) }, fields, problem, h("div.actions", send, other));
}
