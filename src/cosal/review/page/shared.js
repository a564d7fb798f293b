// What the gallery and the editor share: the run, requests, messages and keys.
"use strict";

const TOKEN = new URLSearchParams(location.search).get("token");
const KEY_NAMES = { Escape: "Esc", Enter: "↵", ArrowLeft: "←", ArrowRight: "→" };
const state = { run: null, group: 0, view: "overlay", changed: new Set(), order: [] };
const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

/** Strings become text nodes, so a name is never read as HTML. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function address(path, query = {}) {
  return `api/${path}?${new URLSearchParams({ ...query, token: TOKEN })}`;
}

async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path), body ? post : {}).catch(() => {
    throw new Error("The review has stopped, so that step was not saved. Start cosal review again.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `That did not work (${response.status}).`;
  throw Object.assign(new Error(message), { status: response.status });
}

const ask = async (path, body) => (await request(path, body)).json();
const picture = async (path) => createImageBitmap(await (await request(path)).blob());
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

let messageTimer;
function say(text, isError = false, seconds = isError ? 10 : 4) {
  Object.assign($("#message"), { textContent: text, className: isError ? "error" : "" });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("#message").textContent = ""), 1000 * seconds);
}

let queue = Promise.resolve();
let waiting = 0;
/** Steps run in the order in which they were asked for, however fast the user is. */
function inTurn(step) {
  waiting++;
  document.body.classList.add("is-busy");
  queue = queue
    .then(step)
    .catch((error) => say(error.message, true))
    .finally(() => document.body.classList.toggle("is-busy", --waiting > 0));
}

function press(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
}

for (const button of all("[data-key]")) {
  const key = button.dataset.key;
  button.append(element("kbd", {}, KEY_NAMES[key] ?? key.toUpperCase()));
  button.addEventListener("click", () => button.blur());
}

document.addEventListener("keydown", (event) => {
  const isRedo = (event.ctrlKey || event.metaKey) && event.shiftKey && event.key.toLowerCase() === "z";
  const key = isRedo ? "y" : event.key === "=" ? "+" : event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isChord = event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key));
  if (isChord || $("dialog[open]") || (key === "Enter" && event.target.closest("button"))) return;
  const button = all("[data-key]").find((each) => each.dataset.key === key && each.checkVisibility());
  if (!button) return;
  event.preventDefault();
  if (!(event.repeat && key === "Enter")) button.click(); // A held key would accept photos unseen.
});
