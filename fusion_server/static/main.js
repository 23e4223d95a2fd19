// Wiring the page together.

import { openAccount } from "./account/menu.js";
import { prepareSignIn } from "./account/sign-in.js";
import { readAddress, writeAddress } from "./address.js";
import { CardAlerts } from "./alerts/card.js";
import { openRecord } from "./alerts/record.js";
import { openRules } from "./alerts/rule-list.js";
import { stayConnected } from "./connection.js";
import { Heat } from "./heat.js";
import { Inspection } from "./inspection.js";
import { SiteMap } from "./map/map.js";
import { Plans } from "./map/plans.js";
import { Model } from "./model.js";
import { Nearest } from "./nearest.js";
import { showAlertCount } from "./panel/alert-rows.js";
import { showDetail } from "./panel/detail.js";
import { FloorSwitch } from "./panel/floor-switch.js";
import { showLegend } from "./panel/legend.js";
import { Lists } from "./panel/lists.js";
import { showStatus } from "./panel/status.js";
import { Replay } from "./replay.js";
import { Selection } from "./selection.js";
import { AssetForm } from "./sheets/asset-form.js";
import { AssetList } from "./sheets/asset-list.js";
import { Learning } from "./sheets/learning.js";
import { Reports } from "./sheets/reports.js";
import { Visits } from "./sheets/visits.js";
import { byId } from "./util.js";

const REFRESH_MS = 500;

const model = new Model();
const selection = new Selection(model, () => map.redraw());
const replay = new Replay(model, refresh);
const nearest = new Nearest({ model, selection }, refresh);
const heat = new Heat({ model, selection }, refresh);
const inspection = new Inspection({ selection }, refresh);
const [learning, plans] = [new Learning(model), new Plans(refresh)];
const state = { model, selection, replay, nearest, heat, inspection, learning, plans };
const map = new SiteMap(state, { select, measureFrom, changedFloor: refresh });
const lists = new Lists(state, { select, goTo, changed: refresh });
const floorSwitch = new FloorSwitch(state, { chooseFloor, frameOutside: () => map.frameOutside() });
const assetForm = new AssetForm(model, refresh);
const cardAlerts = new CardAlerts(state, { changed: refresh, showAlert });
const visits = new Visits(state);
const reports = new Reports(model);
const assetList = new AssetList(model, {
  select,
  edit: (of) => assetForm.open(of),
  trace: (scope) => visits.open(scope),
});
/** What the address asks for, until the site is there to show it. */
let asked = null;

function refresh() {
  model.sweep();
  showStatus(state);
  if (!model.site) return;
  if (asked) obeyAddress();
  lists.show();
  nearest.follow();
  showAlertCount(state);
  floorSwitch.show();
  showDetail(state);
  inspection.show(model.now_s);
  cardAlerts.show();
  showLegend(state);
  heat.show();
  assetList.show();
  byId("open-visits").hidden = byId("open-reports").hidden = byId("open-heat").hidden = !model.site.history;
  map.redraw();
  writeAddress({
    tag: selection.id,
    zone: selection.zone,
    floor: selection.floor !== model.floors[0] && selection.floor.name,
  });
}

function obeyAddress() {
  const { tag, zone, floor } = asked;
  asked = null;
  Object.assign(selection, { zone, floorName: floor });
  if (zone) lists.open("zones");
  select(tag);
}

async function select(id) {
  if (id !== selection.id) {
    selection.choose(id);
    replay.close();
  }
  if (id !== null && !selection.tag) await model.lastSeen.lookUp(id);
  if (id !== selection.id) return;
  if (id !== null && !model.knows(id)) selection.choose(null);
  if (selection.whereabouts && replay.id === null) map.reveal(selection.whereabouts);
  refresh();
}

function chooseFloor(name) {
  Object.assign(selection, { floorName: name, following: false });
  refresh();
}

/** Zoom to some points [x_m, y_m] of a floor, or with a null floor to those of the one on the map. */
function goTo(points, floorName) {
  map.frame(points);
  chooseFloor(floorName ?? selection.floorName);
}

/** List the tags by their distance from a tag {id} or a point {x_m, y_m, floor}. */
function measureFrom(origin) {
  nearest.from(origin);
  lists.open("tags");
  select(null);
}

function showAlert(id) {
  model.alerts.choose(id);
  lists.open("alerts");
  select(null);
}

function forget(id) {
  model.forget(id);
  heat.expire();
  visits.expire();
  reports.expire();
  if (id === nearest.origin?.id) nearest.from(null);
  if (id === selection.id) select(null);
  refresh();
}

byId("open-account").addEventListener("click", openAccount);
byId("open-record").addEventListener("click", () => openRecord(model));
byId("open-rules").addEventListener("click", () => model.site && openRules(model));
byId("deselect").addEventListener("click", () => {
  select(null);
  lists.focus();
});
byId("open-replay").addEventListener("click", () => (replay.id === null ? replay.open(selection.id) : replay.close()));
byId("edit-asset").addEventListener("click", () => assetForm.open(selection.id));
byId("near-tag").addEventListener("click", () => {
  lists.clearSearch(); // It is how this tag was found, and would hide all others.
  measureFrom({ id: selection.id });
  lists.focus();
});
byId("near").addEventListener("click", () => {
  if (nearest.active) nearest.from(null);
  else nearest.picking = true;
  refresh();
});
byId("follow").addEventListener("click", () => {
  selection.following = !selection.following;
  refresh();
});
addEventListener("keydown", (event) => {
  const search = byId("search");
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.select();
    search.focus();
  } else if (event.key === "Escape" && !(event.target === search && search.value)) {
    if (replay.id !== null) return replay.close();
    if (selection.id === null) nearest.from(null);
    select(null);
  }
});

setInterval(refresh, REFRESH_MS);
await prepareSignIn();
asked = readAddress();
addEventListener("hashchange", () => (asked = readAddress()));
stayConnected(model, { moved: () => map.redraw(), changed: refresh, forget });
