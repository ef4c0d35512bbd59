// The field: who holds which files, and then the other traces, each with the time that it has left.

import { act, confirmed } from "./actions.js";
import { h } from "./dom.js";
import { now } from "./node.js";
import { bar, card, chip, count, duration, empty, heading, number, written } from "./parts.js";
import { page, refresh, set } from "./state.js";

function ask(changes) {
  set(changes);
  refresh();
}

export function field({ field: { traces, total } }) {
  const next =
    'Agents leave traces for each other here. So can you: `antline trace leave KEY "TITLE"`.';
  const onClick = () => ask({ traceLimit: page.traceLimit + 200 });
  return card(
    "field",
    "The field",
    heading(
      "Claims and traces",
      h("span.muted", {}, count(total, "trace")),
      h("input", {
        type: "search",
        placeholder: "File, holder or title",
        "aria-label": "Search the field",
        value: page.traceSearch,
        onInput: ({ target }) => ask({ traceSearch: target.value }),
      }),
    ),
    !total && (page.traceSearch ? empty("No trace matches", "") : empty("No traces", next)),
    h(
      "ul",
      {},
      traces.map(row),
      total > traces.length &&
        h(
          "li.foot",
          {},
          h("button.link", { onClick }, `Show more of the other ${number(total - traces.length)}`),
        ),
    ),
  );
}

function row(trace) {
  const { board, key, version } = trace;
  const id = `${board} ${key} ${version}`;
  const author = trace.node ? `${trace.author}@${trace.node}` : trace.author;
  const left = trace.expires_at && Math.max(trace.expires_at - now(), 1);
  const labels = ["Clear", trace.claim ? "Break the claim" : "Clear for good"];
  const clear = () => act("clear_trace", { board, key, version }, `Cleared ${key}.`);
  return h(
    "li.trace",
    { key: id },
    trace.claim ? chip("claim", "claim") : chip(trace.kind, "quiet"),
    h(
      "div",
      {},
      written("p.title", trace.title),
      h(
        "p.muted",
        {},
        h("code", {}, key),
        ` ${trace.claim ? "held by" : "by"} `,
        h("bdi", {}, author),
        ` · ${trace.scope}`,
        trace.place && [" in ", h("bdi.place", {}, trace.place)],
      ),
      trace.detail && h("div.detail", { tabindex: 0 }, written("p", trace.detail)),
    ),
    h(
      "div.meter",
      {},
      h("span.muted", {}, left ? `${duration(left)} left` : "stays"),
      left && bar(left, trace.expires_at - trace.updated_at, "Time left", "quiet"),
    ),
    confirmed(id, labels, key, clear),
  );
}
