// The form with which the person writes. Each draft is kept until it is sent or discarded.

import { button } from "./actions.js";
import { h } from "./dom.js";
import { Gone, call, command } from "./node.js";
import { written } from "./parts.js";
import { UNFILTERED, choose, page, set, tell } from "./state.js";

// By action and reply.
const KINDS = {
  "do yes": "A task, with an answer",
  "do no": "A task, with no answer",
  "do end": "A last task",
  "info yes": "A question",
  "info no": "An answer, or a note",
  "info end": "A last word",
};

/** Open the draft of that name, which begins as `start`. */
export function compose(key, start = {}) {
  const { me, status } = page.data;
  const blank = { sender: me ?? status.agents[0]?.name, agent: "", message: "", kind: "do yes" };
  if (!page.drafts.get(key)?.message) page.drafts.set(key, { ...blank, ...start });
  set({ writing: key });
  call("peer_names").then(
    (names) => set({ names }),
    () => {}, // They are only suggestions.
  );
}

export const writeButton = (agent) =>
  button(`Write to ${agent}`, null, () => compose(`to ${agent}`, { agent }), { key: "write" });

/** The person speaks as themselves, so only mail to them is answered. The rest is followed up. */
export function replyButton(message, attributes) {
  const { id, seq, from, to, body, reply } = message;
  const { me } = page.data;
  const answers = to === me && reply === "yes";
  const agent = to === me ? from : to;
  const label = answers ? "Answer" : to === me ? "Reply to" : "Follow up with";
  const start = { agent, quote: body, ref: reply === "end" ? null : id };
  const title = `${label} ${agent}`;
  const open = () =>
    compose(`re ${seq}`, { ...start, title, kind: answers ? "info no" : "do yes" });
  return button(title, null, open, attributes);
}

async function send(draft) {
  const { sender, agent, message, ref } = draft;
  const [action, reply] = draft.kind.split(" ");
  Object.assign(draft, { sending: true, failure: null });
  set();
  const sent = await command("send_message", {
    sender,
    arguments: { agent, message, action, reply, ref },
  }).catch((error) => ({
    state: "error",
    detail: error.message + (error instanceof Gone ? " Look for it before you send it again." : ""),
  }));
  draft.sending = false;
  const [key] = [...page.drafts].find(([, each]) => each === draft);
  const isOpen = page.writing === key;
  if (sent.state === "error") {
    draft.failure = sent.detail;
    return isOpen ? set() : tell(`To ${agent}: ${sent.detail}`, "bad");
  }
  discard(key);
  tell(`To ${agent}: ${sent.detail}`);
  if (isOpen) choose({ ...UNFILTERED, thread: sent.message_id });
}

export function discard(key) {
  page.drafts.delete(key);
  set(page.writing === key ? { writing: null } : {});
}

/** A send that is under way goes on under a name of its own, so the next draft starts clean. */
function close() {
  const draft = page.drafts.get(page.writing);
  if (draft?.sending) {
    page.drafts.delete(page.writing);
    page.drafts.set(crypto.randomUUID(), draft);
    tell(`Still sending to ${draft.agent}. You will be told how it went.`);
  }
  set({ writing: null });
}

function open(dialog) {
  if (!dialog || dialog.open) return;
  queueMicrotask(() => {
    dialog.showModal();
    const { agent, message } = dialog.querySelector("form").elements;
    (agent.value ? message : agent).focus();
  });
}

export function form({ me, status }) {
  const draft = page.drafts.get(page.writing);
  if (!draft) return null;
  const field = (tag, name, attributes, ...children) => {
    const onInput = ({ target }) => {
      draft[name] = target.value;
      set();
    };
    const common = { name, value: draft[name], required: true, readOnly: draft.sending, onInput };
    return h(tag, { ...common, ...attributes }, ...children);
  };
  const option = ([value, text]) => h("option", { key: value, value }, text);
  const senders = status.agents.map(({ name }) => [name, `in ${name}'s name`]);
  const onSubmit = (event) => {
    event.preventDefault();
    if (!draft.sending && !page.fault) send(draft);
  };
  const onKeyDown = ({ key, ctrlKey, metaKey, currentTarget }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) currentTarget.requestSubmit();
  };
  const leave = ({ currentTarget }) => currentTarget.closest("dialog").close();
  return h(
    "dialog",
    { key: page.writing, ref: open, onClose: close, "aria-labelledby": "compose-title" },
    h(
      "form",
      { onSubmit, onKeyDown },
      h("h2", { id: "compose-title" }, draft.title ?? "Send a message"),
      draft.quote && written("blockquote", draft.quote),
      h("label.wide", {}, "To", field("input", "agent", { list: "names", autocomplete: "off" })),
      h(
        "datalist",
        { id: "names" },
        page.names.map((name) => option([name])),
      ),
      h("label.wide", {}, "Message", field("textarea", "message", { rows: 5 })),
      h("label", {}, "It is", field("select", "kind", {}, Object.entries(KINDS).map(option))),
      h(
        "label",
        {},
        "From",
        field("select", "sender", {}, me && option([me, "me"]), senders.map(option)),
      ),
      h("p.wide.failure", { role: "alert" }, draft.failure ?? page.fault?.message),
      h(
        "footer.wide",
        {},
        h(
          "span.muted",
          {},
          draft.sending ? "Closing does not take it back." : "Closing keeps the draft.",
        ),
        h("button", { type: "button", onClick: leave }, "Close"),
        h(
          "button.primary",
          { "aria-disabled": Boolean(draft.sending || page.fault) },
          draft.sending ? "Sending…" : "Send",
        ),
      ),
    ),
  );
}
