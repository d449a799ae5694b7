// The shell: who is signed in, which page the address names, and the bar above it.
import { actAs, api, live, unless } from "./api.js";
import { fill, h } from "./dom.js";
import { claimDrafts, dropDrafts } from "./drafts.js";
import { button, empty, heading, link } from "./parts.js";
import { comparePage } from "./pages/compare.js";
import { flowPage } from "./pages/flow.js";
import { flowRunPage } from "./pages/flowrun.js";
import { flowsPage } from "./pages/flows.js";
import { inboxPage } from "./pages/inbox.js";
import { isolationPage } from "./pages/isolation.js";
import { playgroundPage } from "./pages/playground.js";
import { reviewPage } from "./pages/review.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { sandboxPage } from "./pages/sandbox.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { signInPage } from "./pages/signin.js";
import { versionsPage } from "./pages/versions.js";

const SECTIONS = { approvals: "Approvals", runs: "Runs", sandboxes: "Sandboxes", flows: "Workflows", isolation: "Isolation", playground: "Playground" };

// A page gets {id, query, me, signal, go} and returns its content. The signal ends when it is left.
const PAGES = {
  "": inboxPage, "sign-in": signInPage,
  approvals: inboxPage, "approvals/*": reviewPage,
  runs: runsPage, "runs/*": runPage, "runs/*/compare": comparePage,
  sandboxes: sandboxesPage, "sandboxes/*": sandboxPage,
  flows: flowsPage, "flows/*": flowPage, "flows/*/versions": versionsPage, "flow-runs/*": flowRunPage,
  isolation: isolationPage, playground: playgroundPage,
};

// A relative base would be resolved anew after each change of address.
const base = document.querySelector("base");
base.href = document.baseURI;

const main = document.querySelector("main"), nav = document.querySelector("nav");
const waiting = h("span.count");
// Tabs share one session, so each tells the others who has signed in, or that nobody is.
const otherTabs = new BroadcastChannel("session");
let me = null, leaving = new AbortController(), session = new AbortController();

async function loadSession() {
  me = await api("web/session").catch(unless(401));
  actAs(me?.id);
  session.abort();
  session = new AbortController();
  nav.hidden = !me;
  fill(document.querySelector(".account"), me && [h("span.who", me.name, " ", h("span.muted", me.role)), button("Sign out", signOut, "quiet")]);
  if (!me) return;
  claimDrafts(me.id);
  otherTabs.postMessage(me.id);
  me.can = (role) => me.role === role || me.role === "admin";
  const sections = Object.entries(SECTIONS).filter(([path]) => path !== "playground" || me.can("run"));
  fill(nav, sections.map(([path, label]) => link(path, label, path === "approvals" && waiting)));
  const showWaiting = ({ approvals, next }) => fill(waiting, next ? "99+" : approvals.length || "");
  await live(session.signal, "v1/approvals?limit=99", showWaiting);
}

async function signOut() {
  await api("web/session", { method: "DELETE" });
  dropDrafts();
  otherTabs.postMessage(null);
  go("./", { newSession: true });
}

/** Shows another address, or this one afresh. */
function go(address = location.href, { replace = false, newSession = false } = {}) {
  const target = new URL(address, document.baseURI).href;
  history[replace || target === location.href ? "replaceState" : "pushState"](null, "", target);
  return show(newSession);
}

async function show(newSession) {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [section, id, ...rest] = location.pathname.slice(new URL(base.href).pathname.length).split("/");
  const query = new URLSearchParams(location.search);
  const first = !main.querySelector("h1");
  let content;
  main.setAttribute("aria-busy", "true");
  try {
    if (newSession) await loadSession();
    let page = PAGES[[section, ...(id ? ["*"] : []), ...rest].join("/")];
    if (!me && !(page === reviewPage && query.has("key"))) page = signInPage;
    content = await page({ id: id && decodeURIComponent(id), query, me, signal, go });
  } catch (error) {
    content = [heading(error.status === 404 ? "Not found" : "This page could not be shown"),
      empty(error.message, error.status === 404 ? "It may belong to another token, or retention may have removed it." : button("Try again", () => show(true)))];
  }
  if (signal.aborted) return;
  fill(main, content).removeAttribute("aria-busy");
  const current = { "": "approvals", "flow-runs": "flows" }[section] ?? section;
  for (const tab of nav.children) tab.ariaCurrent = tab.getAttribute("href") === current ? "page" : null;
  nav.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? (first ? null : main))?.focus({ preventScroll: true });
}

addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href]:not([download], [target])");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(anchor.href);
});
addEventListener("popstate", () => show(false));
addEventListener("signedout", () => me && ((me = null), show(true)));
otherTabs.addEventListener("message", ({ data: id }) => {
  if (id === null) dropDrafts();
  if (id !== (me?.id ?? null)) show(true);
});
addEventListener("reachable", ({ detail }) => (document.querySelector(".offline").hidden = detail));
document.querySelector(".skip").addEventListener("click", () => main.focus());
show(true);
