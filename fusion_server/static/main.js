// Wiring the page together.

import { stayConnected } from "./connection.js";
import { SiteMap } from "./map/map.js";
import { Model } from "./model.js";
import { showDetail } from "./panel/detail.js";
import { Lists } from "./panel/lists.js";
import { showStatus } from "./panel/status.js";
import { Replay } from "./replay.js";
import { Selection } from "./selection.js";
import { prepareSignIn } from "./sign-in.js";
import { byId } from "./util.js";

const REFRESH_MS = 500;

const model = new Model();
const selection = new Selection(model, () => map.redraw());
const replay = new Replay(model, refresh);
const state = { model, selection, replay };
const map = new SiteMap(state, select);
const lists = new Lists(state, { select, frame: (points) => map.frame(points), searched: refresh });

function refresh() {
  model.sweep();
  showStatus(state);
  if (!model.site) return;
  lists.show();
  showDetail(state);
  map.redraw();
}

function select(id) {
  if (id !== selection.id) {
    selection.choose(id);
    replay.close();
  }
  if (selection.tag) map.reveal(selection.tag.position);
}

byId("deselect").addEventListener("click", () => {
  select(null);
  lists.focus();
});
byId("open-replay").addEventListener("click", () => (replay.id === null ? replay.open(selection.id) : replay.close()));
byId("follow").addEventListener("click", () => {
  selection.following = !selection.following;
  refresh();
});
addEventListener("keydown", (event) => {
  const search = byId("search");
  if (byId("sign-in").open) return;
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.select();
    search.focus();
  } else if (event.key === "Escape" && !(event.target === search && search.value)) {
    if (replay.id === null) select(null);
    else replay.close();
  }
});

setInterval(refresh, REFRESH_MS);
await prepareSignIn();
stayConnected(model, () => map.redraw(), refresh);
