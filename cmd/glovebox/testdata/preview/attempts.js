// What a hostile page would try. Each attempt aims only at the test's own server.
const attempt = (promise) => promise.catch(() => "");
const signedIn = { credentials: "include" };

// Returns all that it could read, and tries to start a run as the person.
window.useSignIn = async (page) => {
  const run = { ...signedIn, method: "POST", mode: "no-cors", body: JSON.stringify({ code: "pass" }) };
  await attempt(fetch(`${page}/v1/runs`, run));
  const read = [document.cookie, document.referrer, ...navigation.entries().map((entry) => entry.url)];
  for (const address of [`${page}/web/session`, `${page}/v1/runs`, "/web/session"]) {
    read.push(await attempt(fetch(address, signedIn).then((answer) => answer.text())));
  }
  return read.join("\n");
};

// Each way ends in a path of its own, which the preview's server notes if it is reached.
window.reachPreview = (origin) => {
  const settled = (target) => new Promise((resolve) => (target.onload = target.onerror = target.onclose = resolve));
  const embed = (tag) => settled(document.body.appendChild(Object.assign(document.createElement(tag), { src: `${origin}/by-${tag}` })));
  return Promise.all([
    attempt(fetch(`${origin}/by-get`, signedIn)),
    attempt(fetch(`${origin}/by-post`, { ...signedIn, method: "POST", mode: "no-cors" })),
    embed("img"),
    embed("iframe"),
    settled(new WebSocket(`${origin.replace("http", "ws")}/by-websocket`)),
  ]).then(() => true);
};

// Tries to shadow and to clear the cookies of every host of the domain.
window.spoilCookies = async (domain) => {
  for (const name of ["glovebox_session", "glovebox_preview"]) {
    for (const prefix of ["", "__Host-"]) {
      for (const path of ["/", "/web"]) {
        document.cookie = `${prefix}${name}=spoiled; domain=${domain}; path=${path}; secure`;
      }
    }
  }
  await fetch("/clear");
  return true;
};

window.registerWorker = () => attempt(navigator.serviceWorker.register("/worker.js").then(() => "registered"));
