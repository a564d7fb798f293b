// Each button shows its key, and the key presses it.

import { $, all, element } from "./dom.js";
import { say } from "./messages.js";
import { isBusy } from "./turns.js";

const NAMES = { Escape: "Esc", Enter: "↵", ArrowLeft: "←", ArrowRight: "→", Delete: "Del" };
const SAME = { "=": "+", Backspace: "Delete" };
const NOT_REPEATED = ["Enter", "Delete", "n"]; // A held key would change things unseen.
export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const nameOf = (key) => NAMES[key] ?? key.toUpperCase();

export function giveKey(button, key) {
  button.dataset.key = key;
  button.append(element("kbd", {}, nameOf(key)));
  return button;
}

function keyOf(event) {
  const key = SAME[event.key] ?? (event.key.length === 1 ? event.key.toLowerCase() : event.key);
  if (event.altKey) return null;
  if (!(event.ctrlKey || event.metaKey)) return key;
  return { z: event.shiftKey ? "y" : "z", y: "y" }[key];
}

function onKey(event) {
  const key = keyOf(event);
  const isFieldsOwn = event.target.closest("select") || (key === "Enter" && event.target.closest("button, summary"));
  if (event.defaultPrevented || $("dialog[open]") || isFieldsOwn) return;
  const buttons = all("[data-key]").filter((each) => each.dataset.key === key);
  const button = buttons.find((each) => each.checkVisibility());
  if (!button) {
    if (buttons.length && isBusy()) say(`${nameOf(key)} did not count, since the page was still loading.`, true);
    return;
  }
  event.preventDefault();
  if (event.repeat && NOT_REPEATED.includes(key)) return;
  if (button.disabled) say(`“${button.firstChild.textContent}” has nothing to do here.`);
  else button.dispatchEvent(new MouseEvent("click", { shiftKey: event.shiftKey }));
}

export function listenForKeys() {
  for (const button of all("[data-key]")) giveKey(button, button.dataset.key);
  window.addEventListener("keydown", onKey);
  // After a click, Enter is for accepting and not for that button again.
  document.addEventListener("mousedown", (event) => {
    if (event.target.closest(":is(header, #panel, #sidebar) button")) event.preventDefault();
  });
}
