// Keeping up with the node at little cost to it: a look every few seconds while nothing happens,
// a bounded rate while much does, and nothing while the page is hidden.

import { call, connect, doubt, now, setClock, watched } from "./node.js";
import { MOST, choose, handOver, page, set, view } from "./state.js";

const LEAST_GAP_MS = 500;
const SHARE = 1 / 100; // Of the node's time.
const RETRY_MS = 1000;
const QUIET_S = 3; // Files change too, and the node finds that out only by looking.
const TYPING_MS = 150;
export const HOUR = 3600;
export const HOURS = 24;

let interruption = new AbortController();
let nextSearch = 0;
let searching = false;

document.addEventListener("refresh", () => interruption.abort());
document.addEventListener("visibilitychange", () => {
  doubt();
  interruption.abort();
});

function pause(ms, signal) {
  const over = ms === Infinity ? signal : AbortSignal.any([signal, AbortSignal.timeout(ms)]);
  return over.aborted || new Promise((resolve) => over.addEventListener("abort", resolve));
}

const patiently = (work, seconds) =>
  watched(work, () => set({ fault: new Error("The node has stopped answering.") }), seconds);

async function look(signal) {
  const question = {
    limit: page.limit,
    agent: view.agent,
    thread: view.thread,
    at: view.at,
    traces: page.traceLimit,
    trace_search: page.traceSearch,
    // Earlier hours do not change, so they are asked for once.
    tokens_since: Math.floor((page.data?.now ?? now() - HOURS * HOUR) / HOUR) * HOUR,
  };
  const asked = Date.now();
  const data = await patiently(call("overview", question, signal));
  setClock(data.now, asked);
  for (const each of data.tokens) page.tokens.set(`${each.hour} ${each.agent}`, each);
  set({ data: { ...data, question }, fault: null });
  return data;
}

/** A search may be slow, so it runs beside the rest, and is renewed only now and then. */
async function search() {
  const [text, limit] = [view.search.trim(), page.limit];
  const isNew = text !== page.found?.text || limit !== page.found.limit;
  if (!text || searching || (!isNew && Date.now() < nextSearch)) return;
  const began = Date.now();
  searching = true;
  try {
    const hits = (await call("search", { text, limit: Math.min(limit + 1, MOST) })).reverse();
    nextSearch = Date.now() + (Date.now() - began) / SHARE;
    const more = hits.length > Math.min(limit, MOST - 1);
    set({ found: { text, limit, hits: hits.slice(0, limit), more } });
    if (text === view.search.trim() && hits.length && !view.thread) {
      choose({ thread: hits[0].id, at: hits[0].seq });
    }
  } catch (error) {
    set({ found: { text, limit: 0, hits: [], failure: error.message } });
  } finally {
    searching = false;
  }
  if (text !== view.search.trim()) search();
}

export async function follow() {
  for (;;) {
    const { signal } = (interruption = new AbortController());
    try {
      const moved = await patiently(connect(signal));
      if (moved) return location.replace(moved + handOver());
      setTimeout(search, TYPING_MS);
      const { took, version } = await look(signal);
      const gap = Math.ceil(Math.max(LEAST_GAP_MS, (took * 1000) / SHARE));
      await pause(document.hidden ? Infinity : gap, signal);
      await patiently(call("changes", { after: version, timeout: QUIET_S }, signal), QUIET_S);
    } catch (fault) {
      if (signal.aborted) continue;
      set({ fault });
      await pause(document.hidden ? Infinity : RETRY_MS, signal);
    }
  }
}
