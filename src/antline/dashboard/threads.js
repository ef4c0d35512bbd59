// The list of threads, or of the messages that a search has found.

import { conversation } from "./conversation.js";
import { h } from "./dom.js";
import { TONES, card, chip, clock, count, empty, heading, outcome, prose } from "./parts.js";
import { MOST, PAGE, choose, page, refresh, set, toggle, view } from "./state.js";

let order = [];

const fits = (message) =>
  (!view.agent || [message.from, message.to].includes(view.agent)) &&
  (!view.outcome || outcome(message) === view.outcome);

/** The threads that pass the filters, the latest first. */
export const matching = (messages) =>
  [...Map.groupBy(messages, (each) => each.thread).values()]
    .filter((thread) => thread.some(fits))
    .sort((a, b) => b.at(-1).seq - a.at(-1).seq);

export function conversations(data) {
  const pill = (name, value, label) =>
    h(
      "button.pill",
      { "aria-pressed": view[name] === value, onClick: () => toggle(name, value) },
      label,
    );
  // A search is of all mail, so that no filter can hide what it finds.
  const onInput = ({ target }) =>
    choose({ search: target.value, agent: null, outcome: null, thread: null, at: null });
  return card(
    "conversations",
    "Conversations",
    heading(
      "Conversations",
      h(
        "div.filters",
        {},
        view.agent && pill("agent", view.agent, `${view.agent} ×`),
        pill("outcome", "waiting", "Waiting"),
        pill("outcome", "failed", "Failed"),
      ),
      h("input", {
        id: "search",
        type: "search",
        placeholder: "Search, or paste an id",
        "aria-label": "Search the messages",
        "aria-keyshortcuts": "/",
        autocomplete: "off",
        value: view.search,
        onInput,
      }),
    ),
    data.messages.length
      ? h(
          "div.threads",
          {},
          h("ul.list", { "aria-label": "Threads" }, view.search.trim() ? hits() : threads(data)),
          conversation(data),
        )
      : empty("No messages yet", "Mail shows here: did it arrive, and did it wake anyone?"),
  );
}

const note = (...text) => h("li.foot.muted", { key: "note" }, ...text);

function older(text) {
  const onClick = () => {
    set({ limit: Math.min(page.limit + 2 * PAGE, MOST) });
    refresh();
  };
  return page.limit < MOST
    ? note(`${text} `, h("button.link", { onClick }, "Look further back"))
    : note(prose(`${text} \`antline log\` reaches them.`));
}

function hits() {
  const { found } = page;
  if (found?.text !== view.search.trim()) return note("Searching…");
  if (found.failure) return note(found.failure);
  const shown = found.hits.filter(fits);
  const row = (hit) =>
    summary(hit.seq, hit.seq === view.at, { thread: hit.id, at: hit.seq }, hit, [
      h("strong", {}, `${hit.from} → ${hit.to}`),
      clock(hit.at),
      h("span.preview", { dir: "ltr" }, hit.body),
    ]);
  return [
    ...shown.map(row),
    found.more ? older("Older messages match too.") : !shown.length && note("Nothing matches."),
  ];
}

/** Rows keep their places under the pointer, and new ones join at the end. */
function steadied(found) {
  const names = found.map(([first]) => first.thread);
  order = document.querySelector(".list:hover") ? [...new Set([...order, ...names])] : names;
  const places = new Map(order.map((name, place) => [name, place]));
  return found.toSorted(([a], [b]) => places.get(a.thread) - places.get(b.thread));
}

function threads(data) {
  const found = steadied(matching(data.messages));
  return [
    ...found.map((thread) => threadRow(thread, thread[0].thread === data.thread[0]?.thread)),
    data.more ? older("There are older messages.") : !found.length && note("Nothing matches."),
  ];
}

function threadRow(thread, open) {
  const [first, last] = [thread[0], thread.at(-1)];
  const worst = (kind) => thread.findLast((each) => outcome(each) === kind);
  const shown = worst("failed") ?? worst("waiting") ?? last;
  const sent = [...Map.groupBy(thread, (each) => each.id).values()];
  const to = sent[0].length > 1 ? count(sent[0].length, "agent") : first.to;
  const arrow = thread.some((each) => each.to === first.from) ? "⇄" : "→";
  const target = { thread: last.id, at: shown === last ? null : shown.seq };
  const parts = [
    h("strong", {}, `${first.from} ${arrow} ${to}`),
    clock(last.at),
    h("span.preview", { dir: "ltr" }, first.body),
  ];
  return summary(first.thread, open, target, shown, parts, count(sent.length, "message"));
}

function summary(key, open, target, shown, parts, size) {
  const onClick = () => {
    choose(target);
    document.querySelector(".conversations").scrollIntoView({ block: "nearest" });
  };
  return h(
    "li",
    { key },
    h(
      "button.summary",
      { "aria-current": open, onClick },
      parts,
      chip(shown.state, TONES[outcome(shown)]),
      h("span.muted", {}, size),
    ),
  );
}
