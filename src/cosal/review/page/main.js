// Put the page together.

import "./applying.js";
import "./exporting.js";
import "./gallery.js";
import "./tools.js";
import "./wall.js";
import { all, press } from "./dom.js";
import { listenForKeys } from "./keys.js";
import { start } from "./places.js";
import { inTurn } from "./turns.js";

const viewButtons = all("button[data-view]");
for (const button of viewButtons) {
  button.onclick = () => {
    document.body.dataset.view = button.dataset.view;
    press(viewButtons, button);
    for (const image of all("#gallery img")) image.src = image.src.replace(/view=\w+/, `view=${button.dataset.view}`);
  };
}

listenForKeys();
inTurn(start);
