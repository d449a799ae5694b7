import { api, unless, url } from "../api.js";
import { fill, h, save } from "../dom.js";
import { count, date, limitsOf, shortDigest, when, words } from "../format.js";
import { attempt, badge, button, card, empty, facts, field, fold, heading, link, notice, profileSelect, table } from "../parts.js";

// What each check means to someone who does not know the kernel. Any other goes by its name.
const MEANINGS = {
  separate_kernel: "The code does not talk to the host's kernel",
  user_inside: "The code is not root in its sandbox",
  user_outside: "The code is not root on the host",
  capabilities: "It has no administrator's powers",
  privilege_gain: "It cannot gain more powers",
  syscall_filter: "Dangerous system calls are refused",
  nested_user_namespace: "It cannot make itself root in a new namespace",
  landlock: "A second, independent rule guards files",
  environment_secrets: "It cannot see the server's secrets",
  host_processes: "It cannot see the host's processes",
  descriptors: "It inherits no open file",
  init_out_of_reach: "It cannot tamper with its supervisor",
  host_files: "It cannot read the host's files",
  host_sockets: "It cannot reach the host's sockets",
  root_writes: "It cannot change its system files",
  mounts: "Nothing of the host is mounted writable",
  devices: "It has only harmless devices",
  host_terminals: "It cannot see the host's terminals",
  controlling_terminal: "It inherits no terminal",
  terminal_input: "It cannot type into a terminal of the host",
  output_links: "Its outputs cannot point at the host's files",
  network_routes: "It has no route to a network",
  network_tcp: "It cannot open a connection",
  network_udp: "It cannot send a datagram",
  denied_path: "A request that a rule denies is not sent",
  unanswered_request: "A held request is not sent without a yes",
  network_abstract: "It cannot reach the host's unnamed sockets",
  allowlist: "With a network, it reaches only the allowed hosts",
  secret: "It can use a secret without seeing it",
  install_phase: "A package's build step is contained too",
  sealed_layer: "Installed packages cannot be changed",
  memory: "Memory is capped",
  processes: "Processes are capped",
  scratch_size: "Disk space is capped",
  cpu: "CPU is capped",
  timeout: "It is stopped when its time is up",
  output_cap: "Output is capped",
  nothing_survives: "Nothing survives the run",
};

function reportView(report) {
  const having = (status) => report.checks.filter((check) => check.status === status);
  const [failed, unknown, passed] = ["fail", "unknown", "pass"].map(having);
  const checkCells = (check) => [[MEANINGS[check.name] ?? words(check.name), h("small.muted", h("code", check.name))], badge(check.status), check.observed];
  const checks = (some) => h("div.checks", table(["Promise", "Result", "What was observed"], some, checkCells));
  return [
    notice(report.ok ? "good" : "bad",
      h("strong", report.ok ? `${passed.length} of ${count(report.checks.length, "check")} passed, and none failed.` : `${count(failed.length, "check")} failed.`),
      !report.ok && " While it fails, this server runs no code on that engine and image.", unknown.length > 0 && ` ${unknown.length} could not be established.`, " Observed ", when(report.time), ` (${date(report.time)}).`),
    facts({ Engine: report.engine + (report.emulated ? ", emulated" : ""), Image: shortDigest(report.image), Policy: h("code", shortDigest(report.policy)) }),
    failed.length + unknown.length > 0 && checks([...failed, ...unknown]),
    fold(`The ${count(passed.length, "check")} that passed`, () => checks(passed)),
    report.notes?.map((note) => h("p.muted", note)),
    report.checklist?.length > 0 && fold("Known ways out of a container", () =>
      table(["Way out", "State", "Evidence"], report.checklist, (way) => [way.name, badge(way.status), way.evidence])),
  ];
}

async function probeCard(profile, me, signal) {
  const path = url`v1/probe?profile=${profile}`, report = h("div.stack"), problem = h("div");
  const latest = await api(path, { signal }).catch(unless(404));
  fill(report, latest ? reportView(latest) : empty("This profile has not been probed", me.can("review") ? "Run the probe to see what its sandboxes can reach." : "A reviewer or an admin can run the probe."));
  const again = attempt(problem, async () => {
    fill(problem, notice("busy", "The probe is running. It takes some seconds."));
    fill(report, reportView(await api(path, { method: "POST", signal })));
    fill(problem);
  });
  return h("section.card", h("div.heading-row", h("h2", `Probe of ${profile}`), me.can("review") && h("div.actions", button("Run the probe", again))), problem, report);
}

function profilesCard(me) {
  const rules = (label, list) => list?.length > 0 && h("div.rule", h("span.kind", label), h("span", list.map((text) => h("code", text))));
  const network = ({ allow, ask, deny, secrets }) => (allow?.length || ask?.length || secrets?.length
    ? [rules("Deny", deny), rules("Ask", ask), rules("Allow", allow), rules("Secret", secrets?.map(({ name, host }) => `${name} for ${host}`))] : "No network");
  const cells = (p) => [
    [link(url`isolation?profile=${p.name}`, h("strong", p.name)), p.require_approval && h("small.muted", "A person approves each run")], network(p),
    [limitsOf(p.limits), h("small.muted", [p.engine, p.image && shortDigest(p.image), p.install ? "installs packages" : "no installs"].filter(Boolean).join(" · ")),
      p.mounts?.map((mount) => h("small.muted", "Reads the host's ", h("code", mount.source)))],
  ];
  return card("Profiles", h("p.muted", "Deny beats ask, which beats allow. A request that no rule matches is denied."), h("div.checks.profiles", table(["Profile", "Hosts and rules", "Sandbox"], me.profiles, cells)));
}

function auditCard(signal) {
  const state = h("div");
  const verify = attempt(state, async () => {
    fill(state, notice("busy", "Verifying…"));
    const report = await api("v1/audit/verify", { method: "POST", signal });
    fill(state, report.ok
      ? notice("good", h("strong", "The chain is intact."), ` ${count(report.entries, "entry", "entries")} and ${count(report.runs, "run")} were verified on ${date(Date.now())}.`)
      : notice("bad", h("strong", "The chain is broken. "), report.problem));
  });
  const problem = h("div");
  const download = attempt(problem, async () => {
    save("glovebox-audit-head.json", JSON.stringify(await api("v1/audit/export", { method: "POST" })));
  });
  verify();
  return h("section.card",
    h("div.heading-row", h("h2", "Audit chain"), h("div.actions", button("Download a signed head", download), button("Verify again", verify))), state, problem,
    h("p.muted", "Each entry holds the hash of the one before, so a changed or missing one shows. To notice a chain that was cut short or rewritten whole, keep a signed head elsewhere."));
}

export async function isolationPage({ query, me, signal, go }) {
  const profile = query.get("profile") ?? me.profiles[0]?.name ?? "";
  const onchange = ({ target }) => go(url`isolation?profile=${target.value}`).then(() => document.querySelector("main select").focus());
  const probe = await probeCard(profile, me, signal);
  return [
    heading("Isolation", {
      about: "The probe runs as any other code does, tries to get out, and reports what it saw.",
      actions: field("Profile", profileSelect(me, { onchange }, profile)),
    }),
    h("div.stack", probe, profilesCard(me), me.can("review") && auditCard(signal)),
  ];
}
