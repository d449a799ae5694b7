// Changing one node of a saved workflow, which makes its next version.
import { api, parse, request, url } from "../api.js";
import { asJSON, isRecord, outline } from "../data.js";
import { diff } from "../diff.js";
import { fill, h } from "../dom.js";
import { attempt, button, card, notice } from "../parts.js";
import { codeIn } from "./editform.js";
import { recordEditor, valueEditor } from "./editor.js";
import { checkView } from "./flows.js";

export const fileURL = (name, version) => url`v1/flows/${name}/file?version=${version}`;

export const fileOf = async (name, version, signal) => parse(await (await request(fileURL(name, version), { signal })).text());

const gatesOf = (graph) => graph.nodes.filter((node) => node.gate && node.data.active !== false).map((node) => node.id);

/** What is saved is exactly what was last checked. */
export async function nodeEditor({ name, version, profile, graph }, node, go, close) {
  const file = await fileOf(name, version), entry = file.nodes.find(({ id }) => String(id) === node.id), before = entry.data ?? {};
  const problem = h("div"), report = h("div.stack"), fields = h("div.stack", { oninput: () => ((checked = null), (save.disabled = true), fill(report)) });
  let form = recordEditor(before, codeIn("codeSource")), checked;
  async function check() {
    const data = form.read();
    if (!isRecord(data)) throw new Error("The settings must be a JSON object.");
    if (asJSON(data) === asJSON(before)) return fill(report, h("p.muted", "Nothing has been changed yet."));
    entry.data = data;
    const body = `${asJSON(file)}\n`, answer = await api(url`v1/flows/check?profile=${profile}`, { method: "POST", body });
    if (asJSON(form.read()) !== asJSON(data)) return; // it was changed again meanwhile
    const ungated = gatesOf(graph).includes(node.id) && !gatesOf(answer.graph).includes(node.id);
    fill(report, h("h3", "Your changes"), diff(outline(before), outline(data)), h("h3", "Check"),
      ungated && notice("bad", "This node will no longer wait for a person."), checkView(answer.check));
    [checked, save.disabled] = [body, false];
    report.scrollIntoView({ block: "nearest" });
  }
  const save = button(`Save as version ${version + 1}`, attempt(problem, async () => {
    await api(url`v1/flows?name=${name}&after=${version}`, { method: "POST", body: checked });
    await go(url`flows/${name}`);
  }), "primary");
  const whole = button("Edit as JSON, to add a setting", attempt(problem, () => {
    form = valueEditor("Settings", form.read());
    fill(fields, form.view);
    whole.remove();
  }), "quiet");
  save.disabled = true;
  return card(`Edit ${node.label}`, fill(fields, form.view), h("div.actions", whole), report,
    h("div.stack.tight.footer", problem, h("div.actions", button("Check", attempt(problem, check)), save, button("Cancel", close))));
}
