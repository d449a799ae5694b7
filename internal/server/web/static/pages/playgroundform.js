// The playground's form. All but the attached files lasts through a reload.
import { api, parse, url } from "../api.js";
import { asJSON, isRecord } from "../data.js";
import { fill, h } from "../dom.js";
import { draft, keepDraft } from "../drafts.js";
import { bytes, count, limitsOf, rulesOf, shortID } from "../format.js";
import { button, field, fold, link, notice, profileSelect, select, textArea } from "../parts.js";
import { sourceField } from "../source.js";
import { canRepeat, checkPlatform, inputFiles, narrowing, stdinOf } from "./again.js";
import { LANGUAGES } from "./runs.js";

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

/** Makes the drafts those of a recorded run. */
export async function draftFrom(id, signal) {
  const run = await api(url`v1/runs/${id}`, { signal }), { code, language, params, requirements = [] } = run.request;
  if (!canRepeat(run)) throw new Error("Only the code of a run can be edited here, and this run has none in its record.");
  const drafts = { from: id, language, profile: run.profile, packages: requirements.join(", "), params: params ? asJSON(params) : "", stdin: await stdinOf(run), [`code.${language}`]: code };
  for (const [name, text] of Object.entries(drafts)) keepDraft(name, text);
  if (draft(`code.${language}`) !== code || draft("stdin") !== drafts.stdin) throw new Error("This run's code or standard input is too long to edit here.");
}

/** A browser reads an attached file only as it sends it, and reports a failure then as the network's. */
async function readAttached(input, limit) {
  const files = [...input.files], size = files.reduce((sum, file) => sum + file.size, 0);
  if (size > limit) throw new Error(`The attached files hold ${bytes(size)}, and this profile takes ${bytes(limit)}.`);
  return Promise.all(files.map(async (file) => new File([await file.arrayBuffer().catch(() => {
    input.value = "";
    throw new Error(`${file.name} has been changed or removed on disk since it was attached. Attach it again.`);
  })], file.name, { lastModified: file.lastModified })));
}

function readParams(text) {
  try {
    const params = text.trim() ? parse(text) : undefined;
    if (params === undefined || isRecord(params)) return params;
  } catch (error) {
    throw new Error(`Params must be JSON: ${error.message}`);
  }
  throw new Error('Params must be a JSON object, such as {"n": 3}.');
}

/** `origin` is the run that is being edited again, if there is one. Its files, environment and narrower rules go with the code. */
export function playgroundForm(me, origin) {
  const kept = (name, control) => {
    control.addEventListener("input", () => keepDraft(name, control.value));
    return control.tagName === "SELECT" ? control : Object.assign(control, { value: draft(name) ?? "" });
  };
  const program = () => draft(`code.${language.value}`) ?? FIRST_PROGRAMS[language.value];
  const language = kept("language", select({ onchange: () => (source.set(program()), explain()) }, Object.entries(LANGUAGES), draft("language")));
  const source = sourceField("Code", { required: true, value: program(), oninput: ({ target }) => keepDraft(`code.${language.value}`, target.value) });
  const profile = kept("profile", profileSelect(me, { onchange: explain }, draft("profile"))), about = h("small.muted"), carried = h("div");
  const packages = kept("packages", h("input", { autocapitalize: "off" })), files = h("input", { type: "file", multiple: true });
  const params = kept("params", textArea({ class: "mono", rows: 3, placeholder: '{"n": 3}' })), stdin = kept("stdin", textArea({ class: "mono", rows: 3 }));
  const chosen = () => me.profiles.find(({ name }) => name === profile.value);

  function explain() {
    fill(about, chosen() && describe(chosen()));
    packages.disabled = !chosen()?.install || language.value !== "python";
    packages.placeholder = !packages.disabled ? "six, python-dateutil==2.9.0" : chosen()?.install ? "Only for Python" : "This profile installs none";
    packages.value = packages.disabled ? "" : draft("packages") ?? "";
    const { files: inputs, env, policy } = origin?.request ?? {}, narrower = policy && chosen() && narrowing(policy, chosen());
    const parts = [inputs && count(inputs.length, "input file"), env && "environment", narrower?.limits && "lower limits", (narrower?.allow ?? narrower?.ask ?? narrower?.deny) && "network rules"].filter(Boolean);
    fill(carried, origin && notice("quiet", "From ", link(url`runs/${origin.id}`, shortID(origin.id)), parts.length > 0 && `, with its ${parts.join(", ")}`, ". ",
      button("Keep only what is in this form", () => ((origin = null), keepDraft("from", null), explain()), "quiet")));
  }
  /** Returns the body to post, and a text that is the same only for the same request. */
  async function read() {
    if (!chosen()) throw new Error(`This token cannot use the profile ${profile.value}. Choose another.`);
    const requirements = packages.value.split(/,\s*(?=[a-z])(?![^[]*\])/i).map((line) => line.trim()).filter(Boolean);
    const request = { code: source.input.value, language: language.value, profile: profile.value, requirements, params: readParams(params.value), stdin: stdin.value };
    const attached = await readAttached(files, chosen().limits.input_bytes);
    if (origin) {
      checkPlatform(origin, chosen());
      const earlier = (await inputFiles(origin)).filter(({ path }) => !attached.some(({ name }) => name === path));
      Object.assign(request, { env: origin.request.env, files: earlier }, narrowing(origin.request.policy, chosen()));
    }
    // As JSON, since a form's own fields get CRLF line ends, which a shell script cannot take.
    const body = new FormData(), text = JSON.stringify(request);
    body.set("request", text);
    for (const file of attached) body.append("files", file);
    return { body, identity: text + attached.map((file) => [file.name, file.size, file.lastModified]), limits: { ...chosen().limits, ...request.limits, ...(request.limits?.timeout_ms && { timeout_ns: request.limits.timeout_ms * 1e6 }) } };
  }
  explain();
  const view = [
    carried, h("div.pair", field("Language", language), field("Profile", profile)), about, source.view,
    h("div.pair.loose", field("Attach files", files), field("Packages", packages)),
    fold("Params and standard input", () => h("div.pair.loose", field("Params", params, "With these, main(params) is called."), field("Standard input", stdin)), Boolean(params.value || stdin.value)),
  ];
  return { view, read };
}
