import { fill, h } from "./dom.js";

// Locales put narrow spaces in numbers and dates, which would be marked as hidden.
const plainSpaces = (text) => text.replace(/\s/g, " ");
const round = (n, digits) => plainSpaces(n.toLocaleString(undefined, { maximumFractionDigits: digits }));

export const count = (n, noun, plural = `${noun}s`) => `${round(n, 0)} ${n === 1 ? noun : plural}`;

export function bytes(n) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${round(n / 1024 ** power, 1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function duration(ms) {
  if (ms < 1000) return `${round(ms, ms < 10 ? 1 : 0)} ms`;
  if (ms < 120_000) return `${round(ms / 1000, 1)} s`;
  return ms < 7_200_000 ? `${round(ms / 60_000, 0)} min` : `${round(ms / 3_600_000, 1)} h`;
}

export const date = (time, timeStyle = "short") => plainSpaces(new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle }));

function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  if (Math.abs(seconds) < 60) return seconds > 5 ? "in under a minute" : "just now";
  const [unit, size] = [["day", 86_400], ["hour", 3600], ["minute", 60]].find(([, size]) => Math.abs(seconds) >= size);
  return new Intl.RelativeTimeFormat("en").format(Math.round(seconds / size), unit);
}

/** A time such as "5 minutes ago", which stays true. */
export const when = (time) => h("time", { datetime: time, title: date(time) }, relative(time));

setInterval(() => document.querySelectorAll("time").forEach((node) => fill(node, relative(node.dateTime))), 20_000);

export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export const sentence = (text) => text.slice(0, 1).toUpperCase() + text.slice(1);

export const shortID = (id) => id.replace(/^([a-z]+_).+(.{6})$/, "$1…$2");

export const shortDigest = (text) => text.replace(/\b([0-9a-f]{12})[0-9a-f]{52}\b/, "$1…");

/** A policy's rules in words. It is empty if they let nothing out. */
export function rulesOf({ allow, ask, deny, secrets }, separator = "; ") {
  const hosts = [...(allow ?? []), ...(secrets ?? []).map((secret) => `${secret.host} (with the secret ${secret.name})`)];
  if (hosts.length === 0 && !ask?.length) return "";
  return [["allow", hosts], ["ask", ask], ["deny", deny]].filter(([, rules]) => rules?.length).map(([verb, rules]) => `${verb} ${rules.join(", ")}`).join(separator);
}

export const limitsOf = (limits) =>
  `${bytes(limits.memory_bytes)} of memory, ${limits.cpus} CPU, ${duration(limits.timeout_ns / 1e6)}`;
