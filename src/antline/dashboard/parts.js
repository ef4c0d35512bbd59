// Wording and small elements that several panels share.

import { h } from "./dom.js";
import { now } from "./node.js";
import { page, set } from "./state.js";

const HUES = 8;
const OUTCOMES = {
  seen: "arrived",
  answered: "arrived",
  delivered: "arrived",
  pending: "waiting",
  stored: "waiting",
  sending: "waiting",
  queued: "waiting",
  cancelled: "withdrawn",
};
export const TONES = { arrived: "good", waiting: "warn", failed: "bad", withdrawn: "quiet" };

export const outcome = (message) => OUTCOMES[message.state] ?? "failed";
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (items, read) => items.reduce((total, item) => total + read(item), 0);
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;
export const compact = (value) => value.toLocaleString("en", { notation: "compact" });
export const age = (at) => duration(now() - at);

export function bytes(value) {
  const power = Math.min(Math.floor(Math.log10(value || 1) / 3), 3);
  return `${(value / 1000 ** power).toFixed(power ? 1 : 0)}\u00a0${["B", "kB", "MB", "GB"][power]}`;
}

export function duration(seconds) {
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ];
  const [unit, size] = units.find((each) => seconds >= 2 * each[1]) ?? ["s", 1];
  return `${Math.round(Math.max(seconds, 0) / size)} ${unit}`;
}

export function clock(at) {
  const date = new Date(at * 1000);
  const today = date.toDateString() === new Date().toDateString();
  const style = today ? { second: "2-digit" } : { month: "short", day: "numeric" };
  const text = date.toLocaleString("en-GB", { hour: "2-digit", minute: "2-digit", ...style });
  return h("time", { datetime: date.toISOString() }, text);
}

const hues = new Map();

/** A name has the same colour in every panel, and the first few names all differ. */
export function hue(name) {
  if (!hues.has(name)) hues.set(name, `hue-${hues.size % HUES}`);
  return hues.get(name);
}

/** An agent's waiting mail, with one entry for each reason. */
export const waitingByReason = (agent) =>
  [...Map.groupBy(agent.waiting, (group) => group.reason).values()].map((groups) => {
    const senders = groups.map((group) => group.from);
    const from = senders.length > 2 ? count(senders.length, "sender") : senders.join(" and ");
    return { ...groups[0], to: agent.name, from, count: sum(groups, (group) => group.count) };
  });

export const initial = (name) => name[0].toUpperCase();
export const avatar = (name) =>
  h("span.avatar", { class: hue(name), "aria-hidden": "true" }, initial(name));
export const chip = (text, tone) => h("span.chip", { class: tone }, text);
export const heading = (title, ...rest) => h("header", {}, h("h2", {}, title), ...rest);

/** Text in which `backticks` mark commands. */
export const prose = (text) =>
  text.split("`").map((piece, place) => (place % 2 ? h("code", {}, piece) : piece));

export const empty = (title, next) =>
  h("div.empty", { key: "empty" }, h("strong", {}, title), h("p", {}, prose(next)));

export const bar = (value, max, label, tone) =>
  h("progress", { value, max: max || 1, "aria-label": label, class: tone });

/** All that is true of an agent's state, each as a word and a tone. The gravest comes first. */
export function standing({ state, paused, tripped, wakeable }) {
  const held = [tripped && ["tripped", "bad"], paused && ["paused", "warn"]].filter(Boolean);
  if (state === "idle" && !wakeable) return [...held, ["cannot be woken", "warn"]];
  if (state === "idle") return held.length ? held : [["idle", "good"]];
  const tone = { busy: "busy", offline: "quiet", blocked: "warn", stopped: "warn" }[state];
  return [...held, [state === "busy" ? "in a turn" : state, tone ?? "bad"]];
}

/** The first `most` of a long list, and the button that shows the rest. */
export function folded(name, items, most) {
  const open = page.expanded.has(name);
  const onClick = () => {
    page.expanded[open ? "delete" : "add"](name);
    set();
  };
  const label = open ? "Show fewer" : `Show all ${number(items.length)}`;
  const fold = items.length > most && h("button.link", { onClick }, label);
  return [open ? items : items.slice(0, most), fold];
}

const RIGHT_TO_LEFT = /[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}]/gu;

/** Somebody's text, as written. Code keeps its columns and its direction, whatever comes first. */
export function written(tag, text) {
  if (text.trim().includes("\n")) return h(`${tag}.lines`, { dir: "ltr" }, text);
  const letters = (pattern) => text.match(pattern)?.length ?? 0;
  const dir = 2 * letters(RIGHT_TO_LEFT) > letters(/\p{L}/gu) ? "rtl" : "ltr";
  const pieces = text.split(/(`[^`]+`)/);
  const shown = pieces.map((each, place) => (place % 2 ? h("code", { dir: "ltr" }, each) : each));
  return h(tag, { dir }, shown);
}

export const card = (name, label, ...children) =>
  h(`section.card.${name}`, { id: name, key: name, "aria-label": label }, ...children);
