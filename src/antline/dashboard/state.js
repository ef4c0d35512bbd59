// All that the page knows. It is drawn from these two objects, and from nothing else.

export const PAGE = 200;
export const MOST = 2000;
export const UNFILTERED = { agent: null, outcome: null, search: "", thread: null, at: null };

const address = new URLSearchParams(location.hash.slice(1));

/** What the person has chosen. The address holds it, so a reload keeps it. */
export const view = {
  agent: address.get("agent"), // Show only the conversations of this agent or peer.
  outcome: address.get("outcome"), // Show only those with a "waiting" or a "failed" message.
  search: address.get("search") ?? "",
  thread: address.get("thread"), // The id of a message in the open thread.
  at: Number(address.get("at")) || null, // The message to show in it. With null, its end.
};

export const page = {
  data: null, // The node's latest overview.
  fault: null, // Why that may be out of date.
  found: null, // The latest search: its text, limit and hits.
  tokens: new Map(), // By the hour and the agent.
  limit: PAGE,
  traceLimit: 100,
  traceSearch: "",
  expanded: new Set(), // The lists that are shown in full.
  confirming: null, // What one more click does away with.
  whole: new Map(), // Long bodies that were asked for, by seq.
  drafts: new Map(JSON.parse(address.get("drafts") ?? "[]")), // By what they answer.
  writing: address.get("writing"), // The draft whose form is open.
  names: [],
  toast: null,
};

const fragment = (values) =>
  `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
const saveView = () => history.replaceState(null, "", location.pathname + fragment(view));
saveView();

/** What a page on a new port needs in order to carry on. */
export function handOver() {
  const drafts = [...page.drafts].filter(([key, each]) => each.message || key === page.writing);
  return fragment({ ...view, writing: page.writing, drafts: JSON.stringify(drafts) });
}

/** Change the page, and draw it. */
export function set(changes = {}) {
  Object.assign(page, changes);
  document.dispatchEvent(new Event("draw"));
}

/** Ask the node again at once, because a person did something. */
export const refresh = () => document.dispatchEvent(new Event("refresh"));

export function choose(changes) {
  Object.assign(view, changes);
  saveView();
  set();
  refresh();
}

/** Turn a filter on or off. */
export const toggle = (name, value) =>
  choose({ [name]: view[name] === value ? null : value, thread: null, at: null });

/** Show these conversations, which on a narrow page are far from what was pressed. */
export function reveal(changes) {
  choose({ ...UNFILTERED, ...changes });
  document.querySelector(".conversations").scrollIntoView({ block: "nearest" });
}

export const revealMessage = ({ id, seq }) => reveal({ thread: id, at: seq });

export function tell(text, tone) {
  const toast = { text, tone };
  set({ toast });
  setTimeout(() => page.toast === toast && set({ toast: null }), tone ? 20_000 : 8000);
}
