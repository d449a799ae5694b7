// What a person has typed and not sent. It lasts through a reload of this tab, and only for the token that typed it.
let owner = null;

/** Drops the drafts, unless they are this token's. */
export function claimDrafts(id) {
  if (sessionStorage.getItem("owner") !== id) dropDrafts();
  sessionStorage.setItem("owner", (owner = id));
}

export function dropDrafts() {
  owner = null; // a field that loses the focus as its page goes must not write itself back
  sessionStorage.clear();
}

export const draft = (name) => sessionStorage.getItem(`draft.${name}`);

export function keepDraft(name, text) {
  sessionStorage.removeItem(`draft.${name}`);
  try {
    if (owner && text != null) sessionStorage.setItem(`draft.${name}`, text);
  } catch {
    // It is too long to keep, and is still in its field.
  }
}

function checksum(text) {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = (Math.imul(sum, 31) + text.charCodeAt(i)) | 0;
  return `${text.length}.${sum}`;
}

/**
 * Starts something at most once. `start` gets the headers to send, and a function to call once the server has answered.
 * Until then the same content gets the same Idempotency-Key, so after a lost reply a second try finds the first one's run.
 */
export async function once(content, start) {
  const name = `key.${checksum(content)}`, key = draft(name) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  const answered = () => keepDraft(name, null);
  keepDraft(name, key);
  try {
    const result = await start({ "Idempotency-Key": key }, answered);
    answered();
    return result;
  } catch (error) {
    if (error.status >= 400 && error.status < 500) answered();
    else if (draft(name) && [0, 502, 504].includes(error.status)) error.message += " It may have started. Trying again will not start it twice.";
    throw error;
  }
}
