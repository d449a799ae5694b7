import { api, live, url } from "../api.js";
import { fill, h, redraw } from "../dom.js";
import { shortID, when } from "../format.js";
import { drawGraph } from "../graph.js";
import { attempt, badge, button, card, command, empty, facts, field, heading, link, notice, pager, select, submit, table } from "../parts.js";

export const callerName = (caller) => caller.replace(/ \(\w+\)$/, "");

/** The findings of `flow check`, and what the file wants. */
export function checkView({ findings, hosts, packages, credentials, models, workflows }) {
  const list = (names) => names.join(", ");
  return [
    findings.length === 0 && notice("good", "The check found nothing to warn about."),
    findings.slice(0, 200).map((finding) => notice("wait", finding.node && h("strong", finding.node, ": "), finding.message)),
    facts({ Hosts: list(hosts) || "None", Packages: list(packages) || "None", Credentials: list(credentials) || "None", Models: list(models) || "None", Workflows: list(workflows) }),
  ];
}

/** The runs of one workflow or of all, kept up to date. */
export async function flowRunList(name, query, signal) {
  const list = h("div.stack");
  const cells = (run) => [
    link(url`flow-runs/${run.id}`, h("strong", run.flow || "Workflow"), " ", h("code.muted", shortID(run.id))),
    badge(run.status), run.version || "Not saved", callerName(run.caller), when(run.created_at),
  ];
  await live(signal, url`v1/flow-runs?limit=20&flow=${name}&cursor=${query.get("cursor") ?? ""}`, ({ runs, next }) =>
    redraw(list, h("h2", "Runs"),
      runs?.length ? h("div.sheet", table(["Run", "Status", "Version", "Caller", "Started"], runs, cells)) : h("p.muted", "None yet. Each run appears here as it starts."),
      pager(query, next)));
  return list;
}

/** Checks a file and shows it. Nothing is saved until the person has seen the findings. */
async function preview(file, saved, me, go, close) {
  const problem = h("div"), findings = h("div.stack"), effect = h("div");
  // A new version keeps its workflow's profile, unless the person chooses another.
  const latest = () => saved.find((flow) => flow.name === name.value.trim());
  const profile = select({}, [...new Set([...me.profiles.map((p) => p.name), ...saved.map((flow) => flow.profile)])].map((text) => [text, text]));
  let chosen = false;
  const body = await file.arrayBuffer();
  let checkedUnder;
  async function check() {
    const under = (checkedUnder = profile.value);
    const answer = await api(url`v1/flows/check?profile=${under}`, { method: "POST", body });
    if (under === checkedUnder) fill(findings, checkView(answer.check));
    return answer.graph;
  }
  async function save() {
    const made = await api(url`v1/flows?name=${name.value.trim()}&profile=${chosen ? profile.value : ""}`, { method: "POST", body });
    await go(url`flows/${made.name}`);
  }
  async function settle() {
    const before = latest();
    if (!chosen) profile.value = before?.profile ?? me.profiles[0].name;
    fill(effect, before && (before.profile === profile.value ? notice("quiet", `It becomes version ${before.version + 1} of ${before.name}, and keeps the profile ${before.profile}.`)
      : notice("bad", `It becomes version ${before.version + 1} of ${before.name}, and its profile changes from ${before.profile} to ${profile.value}. The rules and approvals of ${before.profile} no longer apply.`)));
    if (profile.value !== checkedUnder) await attempt(problem, check)();
  }
  const graph = await check();
  const name = h("input", { required: true, value: graph.name || file.name.replace(/\.json$/i, ""), oninput: settle });
  profile.addEventListener("change", () => ((chosen = true), settle()));
  await settle();
  return card(`Import ${file.name}`, drawGraph(graph, () => {}).element, findings, effect, problem,
    h("form.filters", { onsubmit: attempt(problem, save) },
      field("Name", name), field("Profile", profile), me.can("admin") && submit("Save"), button("Cancel", close)),
    !me.can("admin") && h("small.muted", "Saving a workflow needs a token with the role admin."));
}

export async function flowsPage({ query, me, signal, go }) {
  const [{ flows }, runs] = await Promise.all([api("v1/flows", { signal }), flowRunList("", query, signal)]);
  const importing = h("div");
  const picker = h("input", {
    type: "file", accept: ".json,application/json", hidden: true,
    onchange: attempt(importing, async () => {
      const [file] = picker.files;
      picker.value = ""; // so that the same file, once mended, can be chosen again
      if (file) fill(importing, await preview(file, (await api("v1/flows")).flows ?? [], me, go, () => fill(importing))).querySelector("form input").focus();
    }),
  });
  const cells = (flow) => [
    link(url`flows/${flow.name}`, h("strong", flow.name)), flow.version, flow.profile, flow.next_tick ? when(flow.next_tick) : "On request", when(flow.created_at),
  ];
  return [
    heading("Workflows", {
      about: "Code, models and requests in a graph, with a person at the gates.",
      actions: me.can("run") && [picker, button(me.can("admin") ? "Import a file" : "Check a file", () => picker.click(), "primary")],
    }),
    h("div.stack.wide", importing,
      flows?.length ? h("div.sheet", table(["Workflow", "Version", "Profile", "Next run", "Saved"], flows, cells))
        : empty("No workflow has been saved", me.can("admin") ? "Import a file, or run " : "An admin can import a file, or run ", command("glovebox flow add FILE"), "."),
      runs),
  ];
}
