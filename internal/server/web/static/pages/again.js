// Turns a run's record back into a request. What its caller had tightened stays tightened.
import { request } from "../api.js";
import { fileURL } from "./outcome.js";

const LIMITS = ["memory_bytes", "cpus", "processes", "scratch_bytes", "stdout_bytes", "stderr_bytes", "output_bytes", "output_files"];

/** Commands, and code on a project's folder, cannot be sent from a page. */
export const canRepeat = ({ erased_at: erased, request: given }) => !erased && !given.argv && !given.dir && !given.code_base64;

/** The members of a request that narrow a profile to the policy that a run had. */
export function narrowing(policy, profile) {
  const differs = (name) => JSON.stringify(policy[name] ?? "") !== JSON.stringify(profile[name] ?? "");
  const added = (name) => (policy[name] ?? []).filter((rule) => !profile[name]?.includes(rule));
  const limits = Object.fromEntries(LIMITS.filter((name) => policy.limits[name] < profile.limits[name]).map((name) => [name, policy.limits[name]]));
  if (policy.limits.timeout_ns < profile.limits.timeout_ns) limits.timeout_ms = Math.ceil(policy.limits.timeout_ns / 1e6);
  const lostHosts = differs("allow") || differs("secrets") || profile.ask?.some((rule) => !policy.ask?.includes(rule));
  const members = { limits, ask: added("ask"), deny: added("deny") };
  return { ...Object.fromEntries(Object.entries(members).filter(([, value]) => Object.keys(value).length > 0)), ...(lostHosts && { allow: policy.allow ?? [] }) };
}

/** Throws if the run stood on an engine or an image that its profile does not give, since a request can choose neither. */
export function checkPlatform({ id, profile: name, request: { policy } }, profile) {
  const other = profile?.name === name && ["engine", "runtime", "image", "isolation"].find((key) => policy[key] && policy[key] !== profile[key]);
  if (other) throw new Error(`It ran with the ${other} ${policy[other]}, which the profile ${name} does not name. To repeat it exactly, use: glovebox runs replay ${id}`);
}

const base64 = (blob) => new Promise((resolve, reject) => {
  const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",")[1] ?? ""), onerror: () => reject(reader.error) });
  reader.readAsDataURL(blob);
});

export async function inputFiles(run) {
  const files = [];
  for (const { path, mode, link, folder } of run.request.files ?? []) {
    files.push({ path, mode, link, folder, ...(!link && !folder && { content_base64: await base64(await (await request(fileURL(run, "inputs", { path }))).blob()) }) });
  }
  return files;
}

export async function stdinOf(run) {
  const { stdin, stdin_text: text } = run.request;
  if (text || !stdin) return text ?? "";
  try {
    if (stdin.sha256) return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await (await request(fileURL(run, "inputs", stdin))).arrayBuffer());
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
  }
  throw new Error("Its standard input is not text, or was too long to keep, so it cannot be sent from here.");
}

export async function requestOf(run, me) {
  const { code, language, params, env, requirements, policy } = run.request, profile = me.profiles.find(({ name }) => name === run.profile);
  if (!profile) throw new Error(`This token cannot use the profile ${run.profile}.`);
  checkPlatform(run, profile);
  return { code, language, params, env, requirements, profile: run.profile, stdin: await stdinOf(run), files: await inputFiles(run), ...narrowing(policy, profile) };
}
