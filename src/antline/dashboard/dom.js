// Elements, on Preact. A string is only ever text: nothing here parses markup.

import { createElement } from "./preact-11.3.0.mjs";

export { Component, render } from "./preact-11.3.0.mjs";

/** `tag` is a component, or a name that may carry classes, as in "p.note". */
export function h(tag, attributes = {}, ...children) {
  if (typeof tag !== "string") return createElement(tag, attributes, ...children);
  const [name, ...classes] = tag.split(".");
  const all = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return createElement(name, { ...attributes, class: all }, ...children);
}
