// Put the page together.

import "./applying.js";
import "./exporting.js";
import "./tools.js";
import "./wall.js";
import { all, press } from "./dom.js";
import { drawGallery } from "./gallery.js";
import { listenForKeys } from "./keys.js";
import { place, screenOf, start } from "./places.js";
import { inTurn } from "./turns.js";

const viewButtons = all("button[data-view]");
for (const button of viewButtons) {
  button.onclick = () => {
    document.body.dataset.view = button.dataset.view;
    press(viewButtons, button);
    inTurn(() => screenOf(place) === "gallery" && drawGallery());
  };
}

listenForKeys();
inTurn(start);
