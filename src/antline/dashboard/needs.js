// What waits for the person, each thing with its cause and its fix; and the open questions.

import { act, button, cancelButton, resumeButton, unpause } from "./actions.js";
import { compose, discard, replyButton, writeButton } from "./compose.js";
import { h } from "./dom.js";
import { remedy } from "./holds.js";
import { age, card, chip, clock, count, folded, heading, prose, written } from "./parts.js";
import { page, reveal, revealMessage } from "./state.js";

// The findings that hold an agent until a person acts, by code, each with its word.
const HOLDS = {
  "breaker-tripped": "tripped",
  "agent-stopped": "stopped",
  "provider-failed": "failed",
  blocked: "blocked",
  paused: "paused",
};

/** A row: a chip, what is the matter, and the buttons that deal with it. */
const need = (key, word, tone, text, ...buttons) =>
  h("li.need", { key }, chip(word, tone), h("div", {}, ...text), h("div.buttons", {}, ...buttons));

const caption = (message, text) =>
  h(
    "p.muted",
    {},
    h(
      "button.link",
      { onClick: () => revealMessage(message) },
      `${message.from} → ${message.to}, ${age(message.at)} ago`,
    ),
    text && [" · ", prose(text)],
  );

function forMe(message) {
  const { seq, id, question } = message;
  const asks = question === "open" || question === "stalled";
  return need(
    `mail ${seq}`,
    asks ? "question" : "for you",
    "claim",
    [written("p.text", message.body), caption(message)],
    !message.notice && replyButton(message, { class: asks && "primary" }),
    asks
      ? cancelButton(message, "needs", "Decline")
      : button("Dismiss", id, () => act("dismiss", { seq }, "Marked as read.")),
  );
}

function stalled(message, data) {
  const { to, cause } = message;
  const ours = data.status.agents.find((each) => each.name === to);
  const fix = remedy(message, data);
  const start = cause === "gone" && ours?.state === "offline";
  const advice = fix?.text ?? (start ? `Start it: \`antline run ${to} -- HOST\`.` : "");
  return need(
    `stall ${message.seq}`,
    "stalled",
    "warn",
    [written("p.text", message.body), caption(message, `${message.stall} ${advice}`)],
    fix?.button || replyButton(message),
    cancelButton(message, "needs"),
  );
}

function finding({ level, code, text, fix, agent }, key) {
  const word = HOLDS[code] ?? (level === "fail" ? "blocks" : "warning");
  const buttons = {
    paused: () => button("Unpause", agent, () => unpause(agent)),
    blocked: () => h("button", { onClick: () => showSession(agent) }, "Show its session"),
    "not-in-wake-list": () => writeButton(agent),
  };
  return need(
    key,
    word,
    level === "fail" ? "bad" : "warn",
    [h("p", {}, prose(text)), h("p.muted", {}, prose(fix))],
    buttons[code]?.() ?? (code in HOLDS && resumeButton(agent)),
  );
}

function showSession(agent) {
  reveal({ agent });
  document.querySelector(".agent.open")?.scrollIntoView({ block: "center" });
}

const unsent = ([key, draft]) =>
  need(
    key,
    "not sent",
    "bad",
    [written("p.text", draft.message), h("p.muted", {}, `To ${draft.agent}: ${draft.failure}`)],
    button("Open the draft", null, () => compose(key)),
    button("Discard", null, () => discard(key)),
  );

const allPaused = () =>
  need(
    "all paused",
    "paused",
    "warn",
    [h("p", {}, "You paused all agents. One that is added starts paused too.")],
    button("Unpause all", null, () => unpause()),
  );

/** The rows, the most pressing first. */
export function needed(data) {
  const { for_me: mine, questions, more_questions: more, all_paused: all, me } = data;
  // The rows of the questions say the same, unless there are too many to list.
  const told = ({ code }) => (code === "question-stalled" && !more) || (code === "paused" && all);
  const findings = data.findings.filter((each) => !told(each));
  const rows = (chosen) =>
    [...Map.groupBy(chosen, (each) => `${each.code} ${each.agent}`)].flatMap(([key, alike]) =>
      alike.map((each, place) => finding(each, `${key} ${place}`)),
    );
  return [
    ...(all ? [allPaused()] : []),
    ...[...page.drafts].filter(([key, each]) => each.failure && key !== page.writing).map(unsent),
    ...mine.filter((each) => each.question).map(forMe),
    ...rows(findings.filter((each) => each.code in HOLDS)),
    ...questions.filter((each) => each.stall && each.to !== me).map((each) => stalled(each, data)),
    ...mine.filter((each) => !each.question).map(forMe),
    ...rows(findings.filter((each) => !(each.code in HOLDS))),
  ];
}

export function needs(data, rows) {
  const [shown, fold] = folded("needs", rows, 6);
  const unlisted = data.status.for_me - data.for_me.length;
  return card(
    "needs",
    "What needs you",
    rows.length ? heading(`Needs you (${rows.length})`, fold) : heading("Nothing needs you"),
    h("ul", {}, shown),
    unlisted > 0 &&
      h("p.foot.muted", {}, `${count(unlisted, "more message")} for you after these.`),
  );
}

export function questions({ questions: all, more_questions: more }) {
  if (!all.length) return null;
  const [shown, fold] = folded("questions", all, 5);
  const row = (each) =>
    need(
      each.seq,
      each.cause ?? "open",
      each.cause ? "warn" : "busy",
      [written("p.text", each.body), caption(each)],
      cancelButton(each, "questions"),
    );
  return card(
    "questions",
    "Open questions",
    heading("Open questions", fold),
    h("ul", {}, shown.map(row)),
    more && h("p.foot.muted", {}, prose("These are the latest. `antline log --open` has all.")),
  );
}

export function alerts({ status }) {
  if (!status.alerts.length) return null;
  const [shown, fold] = folded("alerts", status.alerts.toReversed(), 3);
  const row = ({ at, last, event, agent, text, count: times }) =>
    need(
      `${at} ${event} ${agent}`,
      event.replace("breaker-", ""),
      "quiet",
      [h("p", {}, prose(text))],
      times > 1 && h("span.muted", {}, `${times} times, last`),
      clock(last),
    );
  return card(
    "alerts",
    "Alerts",
    heading("Alerts of the last day", fold),
    h("ul", {}, shown.map(row)),
  );
}
