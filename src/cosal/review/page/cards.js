// A grid of cards, which the arrow keys move through.

import { all, element } from "./dom.js";
import { ARROWS } from "./keys.js";
import { whyMissing } from "./server.js";

const BATCH = 60; // A browser lays out only the batches in sight.

export function makeCard(src, name, status, properties) {
  const image = element("img", { loading: "lazy", alt: "", src });
  image.onerror = async () => image.replaceWith(element("p", {}, await whyMissing(image.src)));
  const caption = element("div", {}, element("span", {}, name), element("b", {}, status));
  return element("button", { type: "button", tabIndex: -1, ...properties }, image, caption);
}

export function showCards(grid, cards, focused, whenEmpty) {
  const batches = [];
  for (let start = 0; start < cards.length; start += BATCH) {
    batches.push(element("div", { className: "batch" }, ...cards.slice(start, start + BATCH)));
  }
  grid.replaceChildren(...(cards.length ? batches : whenEmpty.map((text) => element("p", {}, text))));
  if (focused <= 0) grid.scrollTop = 0;
  focus(cards[Math.max(0, Math.min(focused, cards.length - 1))]);
}

function focus(card) {
  if (!card) return;
  for (const other of all(".card[tabindex='0']")) other.tabIndex = -1;
  card.tabIndex = 0;
  card.focus();
}

document.addEventListener("keydown", (event) => {
  const grid = all(".cards").find((each) => each.checkVisibility());
  if (!(grid && ARROWS[event.key]) || event.altKey || event.metaKey || event.target.closest("dialog, select")) return;
  const cards = [...grid.querySelectorAll(".card")];
  const [across, down] = ARROWS[event.key];
  const columns = cards.length && getComputedStyle(grid.firstChild).gridTemplateColumns.split(" ").length;
  const index = cards.indexOf(document.activeElement);
  focus(index < 0 ? (grid.querySelector("[tabindex='0']") ?? cards[0]) : cards[index + across + down * columns]);
  event.preventDefault();
});
