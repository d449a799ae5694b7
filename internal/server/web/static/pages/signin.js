import { api } from "../api.js";
import { fill, h } from "../dom.js";
import { attempt, card, command, field, heading, notice, submit } from "../parts.js";

/** Stands in for any page until someone signs in, and then shows that page. */
export async function signInPage({ me, go }) {
  const ownAddress = location.pathname.endsWith("/sign-in");
  const link = ownAddress && location.hash.slice(1);
  const problem = h("div");

  async function signIn(json) {
    await api("web/session", { json });
    await api("web/session").catch(() => {
      throw new Error("The browser did not keep the session. Allow cookies, and open the server by its public address: one with https gives no session over http.");
    });
    await go(ownAddress ? "./" : location.href, { replace: true, newSession: true });
  }

  if (link) {
    history.replaceState(null, "", location.pathname);
    try {
      return await signIn({ link });
    } catch (error) {
      fill(problem, notice("bad", error.message));
    }
  } else if (me) {
    return go("./", { replace: true });
  }
  const token = h("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password", placeholder: "gbx_…" });
  return h("div.narrow", heading("Sign in"), problem,
    card(null, h("form.stack", { onsubmit: attempt(problem, () => signIn({ token: token.value.trim() })) }, field("Token", token), submit("Sign in"))),
    h("p.muted", "No token? Ask whoever runs this server for a link. They make one with ", command("glovebox token link NAME"), "."));
}
