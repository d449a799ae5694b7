// Lists files that open in place: as text if they are text, and as a download in any case.
import { fill, h, paged, save } from "../dom.js";
import { bytes } from "../format.js";
import { code } from "../highlight.js";
import { attempt, button, fold } from "../parts.js";

const MAX_SHOWN = 1 << 20;
const LANGUAGES = { py: "python", js: "node", mjs: "node", ts: "node", sh: "sh", json: "json" };

function textOf(buffer) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(buffer);
    return text.includes("\0") ? null : text;
  } catch {
    return null;
  }
}

function content(file, fetchFile) {
  const shown = h("div.stack"), problem = h("div");
  const download = attempt(problem, async () => save(file.path.split("/").pop(), await (await fetchFile(file)).blob()));
  attempt(problem, async () => {
    const text = file.size > MAX_SHOWN ? null : textOf(await (await fetchFile(file)).arrayBuffer());
    fill(shown, text ? code(text, LANGUAGES[file.path.split(".").pop()]) : h("p.muted", text === "" ? "It is empty." : file.size > MAX_SHOWN ? "It is too large to show here." : "It is not text."));
  })();
  return [shown, problem, h("div.actions", button("Download", download))];
}

/** A file is {path, size, link, folder}, and perhaps a shorter name. `fetchFile` gives its Response. */
export function fileRow(file, fetchFile) {
  const name = h("code", (file.name ?? file.path).replaceAll("\n", "⟨U+000A⟩"));
  if (file.link || file.folder) return h("div.plain-row", name, h("span.muted", file.link ? ` a link to ${file.link}` : " a folder"));
  return fold([name, h("span.muted.word", ` ${bytes(file.size)}`)], () => content(file, fetchFile));
}

export function fileList(files, fetchFile) {
  const list = h("div.folds");
  return [list, paged(list, files, (file) => fileRow(file, fetchFile), 100, "files")];
}
