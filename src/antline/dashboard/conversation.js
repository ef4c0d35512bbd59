// The open thread, with each message's state, the rule that decided it, and any fix.

import { replyButton } from "./compose.js";
import { Component, h } from "./dom.js";
import { remedy } from "./holds.js";
import { call } from "./node.js";
import { TONES, avatar, chip, clock, count, outcome, prose, sentence, written } from "./parts.js";
import { choose, page, set, tell, view } from "./state.js";

/** Opens at the marked message or at the end, and follows new mail only from the end. */
class Scroller extends Component {
  componentDidMount() {
    const { box } = this;
    const mark = box.querySelector(".marked");
    box.scrollTop = mark ? mark.offsetTop - 40 : box.scrollHeight;
  }

  getSnapshotBeforeUpdate() {
    return this.box.scrollHeight - this.box.scrollTop - this.box.clientHeight < 8;
  }

  componentDidUpdate(before, _, wasAtTheEnd) {
    if (wasAtTheEnd && before.last !== this.props.last) this.box.scrollTop = this.box.scrollHeight;
  }

  render({ children }) {
    const ref = (box) => (this.box = box ?? this.box);
    const about = { tabindex: 0, role: "group", "aria-label": "The open thread" };
    return h("div.conversation", { ref, ...about }, children);
  }
}

export function conversation(data) {
  const { thread, question, earlier, later } = data;
  // Until the node has answered for what was chosen, its last answer is about something else.
  if (!view.thread || question.thread !== view.thread || question.at !== view.at) return null;
  if (!thread.length) return h("p.foot.muted", {}, "That message is no longer stored.");
  const step = (label, { id, seq }) =>
    h(
      "li.foot",
      { key: label },
      h("button.link", { onClick: () => choose({ thread: id, at: seq }) }, label),
    );
  // A broadcast has a row for each recipient, and is shown once.
  const copies = Map.groupBy(thread, (each) => `${each.id} ${each.from} ${each.body}`);
  return h(
    Scroller,
    { key: `${view.thread} ${view.at}`, last: thread.at(-1).seq },
    h(
      "ol",
      {},
      earlier && step("Earlier messages", thread[0]),
      [...copies.values()].map((rows) => bubble(rows, data)),
      later && step("Later messages", thread.at(-1)),
    ),
  );
}

const recipients = (rows) => (rows.length > 1 ? count(rows.length, "agent") : rows[0].to);

async function showWhole(seq) {
  try {
    set({ whole: page.whole.set(seq, (await call("message", { seq })).body) });
  } catch (error) {
    tell(error.message, "bad");
  }
}

function bubble(rows, data) {
  const [message] = rows;
  const { seq, from, action, reply, id } = message;
  const fates = Map.groupBy(rows, (each) => `${each.state} ${each.reason}`);
  const classes = [
    from !== data.thread[0].from && "answering",
    rows.some((each) => each.seq === view.at) && "marked",
  ];
  return h(
    "li.message",
    { key: seq, class: classes.filter(Boolean).join(" ") },
    avatar(from),
    h(
      "div.bubble",
      {},
      h(
        "p.head",
        {},
        h("strong", {}, message.notice ? `${from}'s node` : from),
        ` to ${recipients(rows)}`,
        h("span.header", { title: "action · reply · id" }, `${action} · ${reply} · ${id}`),
        clock(message.at),
      ),
      written("p.body", page.whole.get(seq) ?? message.body),
      message.clipped &&
        !page.whole.has(seq) &&
        h("button.link", { onClick: () => showWhole(seq) }, "Show all of it"),
      [...fates.values()].map((alike) => verdict(alike, rows.length > 1, data)),
      data.me && rows.length === 1 && !message.notice && replyButton(message, { class: "link" }),
    ),
  );
}

function verdict(alike, named, data) {
  const [message] = alike;
  const { question } = message;
  const fix = remedy(message, data);
  return [
    h(
      "p.verdict",
      {},
      chip(message.state, TONES[outcome(message)]),
      message.mode && chip(message.mode, "mode"),
      question === "open" && chip("unanswered", "busy"),
      question === "stalled" && chip("stalled", "warn"),
      question === "cancelled" && message.state !== question && chip(question, "quiet"),
      named && h("b", { title: alike.map((each) => each.to).join(", ") }, `${recipients(alike)}:`),
      message.why && h("span", { title: message.reason }, sentence(message.why)),
      message.stall && h("span", {}, message.stall),
    ),
    fix && h("p.fix", {}, h("span", {}, prose(fix.text)), fix.button),
  ];
}
