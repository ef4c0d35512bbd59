// The tokens that hosts have counted, hour by hour.

import { tokensOf } from "./answers.js";
import { h } from "./dom.js";
import { HOUR, HOURS } from "./live.js";
import { card, compact, heading, hue, number, sum } from "./parts.js";
import { page } from "./state.js";

const [STEP, HEIGHT] = [20, 80];
const NAMED = 6;

export function tokens({ now }) {
  const first = (Math.floor(now / HOUR) - HOURS + 1) * HOUR;
  const rows = [...page.tokens.values()].filter((each) => each.hour >= first);
  if (!rows.length) return null;
  const hours = [...Map.groupBy(rows, (each) => each.hour).values()];
  const peak = Math.max(1, ...hours.map((hour) => sum(hour, tokensOf)));
  const totals = [...Map.groupBy(rows, (each) => each.agent)]
    .map(([agent, own]) => [agent, sum(own, tokensOf)])
    .sort((a, b) => b[1] - a[1]);
  return card(
    "tokens",
    "Tokens",
    heading("Tokens", h("span.muted", {}, `${compact(sum(rows, tokensOf))} in ${HOURS} hours`)),
    h(
      "svg",
      { viewBox: `0 0 ${STEP * HOURS} ${HEIGHT}`, role: "img", "aria-label": "Tokens by the hour" },
      hours.flatMap((hour) => column(hour, first, peak)),
    ),
    h(
      "p.axis.muted",
      {},
      h("span", {}, `${HOURS} h ago`),
      h("span", {}, `at most ${compact(peak)} an hour`),
      h("span", {}, "now"),
    ),
    h(
      "p.legend",
      {},
      totals
        .slice(0, NAMED)
        .map(([agent, total]) => h("span", { class: hue(agent) }, `${agent} ${compact(total)}`)),
    ),
  );
}

function column(rows, first, peak) {
  let y = HEIGHT;
  return rows.map((row) => {
    const height = (HEIGHT * tokensOf(row)) / peak;
    const x = ((row.hour - first) / HOUR) * STEP + 2;
    const time = new Date(row.hour * 1000).toLocaleTimeString("en-GB", { timeStyle: "short" });
    const counts = `${number(row.input_tokens)} in, ${number(row.output_tokens)} out`;
    return h(
      "rect",
      { class: hue(row.agent), x, y: (y -= height), width: STEP - 4, height },
      h("title", {}, `${row.agent}, from ${time}: ${counts}`),
    );
  });
}
