// The three questions that people come with, each answered in a line.

import { h } from "./dom.js";
import { remedy } from "./holds.js";
import { TONES, bytes, compact, count, number, outcome, prose, sentence, sum } from "./parts.js";
import { reveal } from "./state.js";

export const answers = (data) =>
  h(
    "section.answers",
    { id: "answers", "aria-label": "At a glance" },
    arrival(data),
    waking(data),
    cost(data),
  );

function tile(question, { tone = "quiet", answer, detail, show = {} }) {
  return h(
    "button.answer.card",
    { class: tone, onClick: () => reveal(show) },
    h("span.question", {}, question),
    h("strong", {}, answer),
    h("span.detail", {}, detail),
  );
}

function arrival({ messages, more }) {
  const question = "Did it arrive?";
  if (!messages.length) {
    return tile(question, {
      answer: "No mail yet",
      detail: "Each message shows here as it comes.",
    });
  }
  const { arrived = [], waiting = [], failed = [] } = Object.groupBy(messages, outcome);
  const worst = failed.length ? "failed" : waiting.length ? "waiting" : "arrived";
  const tallies = Object.entries({ arrived, waiting, failed }).filter(([, each]) => each.length);
  const last = failed.at(-1) ?? waiting.at(-1) ?? messages.at(-1);
  const which = failed.length ? "Last failure" : waiting.length ? "Last to wait" : "Last";
  const scope = more ? `Of the ${number(messages.length)} shown. ` : "";
  return tile(question, {
    tone: TONES[worst],
    answer: tallies.map(([word, each]) =>
      h("span.tally", { class: TONES[word] }, h("b", {}, number(each.length)), ` ${word} `),
    ),
    detail: `${scope}${which}: ${last.from} → ${last.to}. ${sentence(last.why ?? last.state)}`,
    show: worst === "arrived" ? {} : { outcome: worst, thread: last.id, at: last.seq },
  });
}

/** The open thread is what the person asks about. After that, the latest mail that still waits. */
function waking(data) {
  const question = "Why did it not wake?";
  const waiting = data.messages.filter((each) => each.state === "pending");
  const held = [...waiting, data.messages.at(-1), data.thread.at(-1)].findLast(
    (each) => each && remedy(each, data),
  );
  if (held) {
    return tile(question, {
      tone: "warn",
      answer: `${held.to}: ${(held.reason ?? held.state).replaceAll("-", " ")}`,
      detail: prose(`From ${held.from}: ${held.why}. ${remedy(held, data).text}`),
      show: { thread: held.id, at: held.seq },
    });
  }
  return data.status.agents.length
    ? tile(question, {
        tone: "good",
        answer: "Nothing is held",
        detail: "No message is waiting behind a guard.",
      })
    : tile(question, {
        answer: "No agent yet",
        detail: "Mail that is held back shows here, with the rule.",
      });
}

function cost({ status: { agents }, messages }) {
  const question = "What is costing money?";
  const [top] = agents.toSorted(byCost);
  if (!top || !(tokensOf(top) || top.wakes || top.context_bytes)) {
    return tile(question, {
      answer: "Nothing so far",
      detail: "No mail has started a turn, and no text was added to a prompt.",
    });
  }
  const woke = messages.filter((each) => each.to === top.name && each.mode === "followup");
  const [waker] = [...Map.groupBy(woke, (each) => each.from)].sort(
    (a, b) => b[1].length - a[1].length,
  );
  const wakes = count(
    sum(agents, (agent) => agent.wakes),
    "wake",
  );
  const context = bytes(sum(agents, (agent) => agent.context_bytes));
  const spent = tokensOf(top) ? `${compact(tokensOf(top))} tokens` : bytes(top.context_bytes);
  return tile(question, {
    tone: "busy",
    answer: `${top.name}: ${count(top.wakes, "wake")}, ${spent}`,
    detail:
      (waker ? `Lately woken most by ${waker[0]}. ` : "") +
      `All agents together: ${wakes}, and ${context} added to prompts.`,
    show: { agent: top.name },
  });
}

export const tokensOf = (each) => each.input_tokens + each.output_tokens;
const byCost = (a, b) =>
  tokensOf(b) - tokensOf(a) || b.wakes - a.wakes || b.context_bytes - a.context_bytes;
