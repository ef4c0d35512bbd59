// Talking to the node, and finding it again after a restart. node/page.py has the other half.

const LATE_S = 5;

/** The node is not there, or does not know this page. */
export class Gone extends Error {}

// The key comes once, with the link. Storage belongs to this port alone, which a cookie does not.
const given = document.querySelector("meta[name=key]");
if (given.content) localStorage.setItem("key", given.content);
given.remove();

let secret = null; // In memory only: whoever holds this port next can read the page's storage.
let proved = false;
let ahead = 0;

/** The time by the node's clock, which differs from ours at the far end of a tunnel. */
export const now = () => Date.now() / 1000 + ahead;

/** The node's clock said `time` at some moment since `asked`, which is by our own. */
export function setClock(time, asked) {
  ahead = Math.min(Math.max(ahead, time - Date.now() / 1000), time - asked / 1000);
}

/** Another program may have taken the port, so say nothing more until the node proves itself. */
export const doubt = () => (proved = false);

async function post(path, body, options) {
  try {
    const request = { method: "POST", credentials: "omit", body: JSON.stringify(body) };
    return await (await fetch(path, { ...request, ...options })).json();
  } catch {
    if (!options.signal?.aborted) doubt();
    throw new Gone("The node did not answer.");
  }
}

async function ask(op, args, signal, headers) {
  headers = { ...headers, Authorization: `Bearer ${localStorage.getItem("key")}` };
  const answer = await post(`/api/${op}`, args, { headers, signal });
  if (answer.error) throw new Error(answer.error.message);
  return answer.result;
}

export async function call(op, args = {}, signal = null, headers = {}) {
  if (!proved) throw new Gone("The page is not live, so nothing was done.");
  return ask(op, args, signal, headers);
}

/** A call that changes something. A node that was frozen refuses it when it thaws. */
export const command = (op, args) => call(op, args, null, { "X-Antline-Deadline": now() + LATE_S });

/** Call `onLate` if `work`, which may rightly take `seconds`, takes much longer. */
export function watched(work, onLate, seconds = 0) {
  const timer = setTimeout(onLate, 1000 * (seconds + LATE_S));
  return work.finally(() => clearTimeout(timer));
}

async function sign(text) {
  const encode = (each) => new TextEncoder().encode(each);
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", encode(secret), hmac, false, ["sign"]);
  const digest = new Uint8Array(await crypto.subtle.sign("HMAC", key, encode(text)));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Make sure of the node. If it has restarted, returns a link to its new page. */
export async function connect(signal) {
  if (!secret) {
    secret = await ask("page_secret", {}, signal);
  } else if (!proved) {
    const nonce = crypto.randomUUID();
    const hello = { nonce, proof: await sign(`page ${nonce}`) };
    const { port, proof } = await post("rejoin", hello, { signal });
    if (proof !== (await sign(`node ${nonce} ${port}`))) throw new Gone("That is not the node.");
    const ticket = await sign(`ticket ${nonce} ${port}`);
    if (String(port) !== location.port)
      return `http://127.0.0.1:${port}/dashboard/?ticket=${ticket}`;
  }
  proved = true;
}
