// Keeping the model in step with the server, through restarts, outages and expired cookies.

import { loadMe, me } from "./account/me.js";
import { askToSignIn } from "./account/sign-in.js";
import { API, download, downloadAll, get, readiness } from "./api.js";
import { monotonic_s, sleep } from "./util.js";

const INTERVAL_S = 0.2;
const POLL_S = 2;
const RETRY_S = 1;
const MAX_UNLOCATED = 1000;

/** For whom the page holds its data. Another person, or the same with other limits, gets a fresh page. */
let shownTo = null;

/**
 * Run for ever. `on.moved` is called when positions have come, `on.changed` when anything else has, and
 * `on.forget` with the id of a tag whose history was deleted.
 * @param {Model} model
 */
export async function stayConnected(model, on) {
  for (;;) {
    // A browser allows a server six connections in all, so a tab that is out of sight gives its stream up.
    while (document.hidden) await next(document, "visibilitychange");
    const error = await follow(model, on).catch((reason) => reason);
    model.link = error && error.status !== 401 ? "lost" : "connecting";
    on.changed();
    if (error) await sleep(RETRY_S);
  }
}

/** Load the page anew, and never resolve, if it holds its data for someone else than `me`. */
async function startOverIfOther() {
  shownTo ??= JSON.stringify(me);
  if (shownTo !== JSON.stringify(me)) await new Promise(() => location.replace(location.pathname));
}

/**
 * Follow the site until the tab is hidden, or throw when the server is lost.
 * @param {Model} model
 */
async function follow(model, on) {
  while (!(await loadMe())) await askToSignIn();
  await startOverIfOther();
  let revision = await pollHealth(model);
  const site = await download("site");
  const stream = new EventSource(`${API}/stream?interval_s=${INTERVAL_S}`);
  const broken = next(stream, "error").then(() => Promise.reject(new Error("the stream ended")));
  // The stream opens before the snapshot is taken, so that nothing falls between the two.
  let early = [];
  const listen = (type, handle) =>
    stream.addEventListener(type, ({ data }) => {
      const apply = () => handle(JSON.parse(data));
      if (early) early.push(apply);
      else apply();
      on.moved();
    });
  listen("positions", (positions) => model.update(positions));
  for (const type of ["enter", "exit", "lost"]) listen(type, (event) => model.record(event));
  listen("alert", (alert) => model.alerts.add(alert));
  listen("telemetry", (records) => model.telemetry.learn(records));
  listen("forget", ({ tag }) => on.forget(tag));
  try {
    await Promise.race([next(stream, "open"), broken]);
    // From now on a changed account ends the stream, but it may have changed just before.
    if (await loadMe()) await startOverIfOther();
    await pollUnlocated(model);
    model.reset(site, await downloadAll("tags"));
    model.link = "live";
    for (const apply of early) apply();
    early = null;
    // The map goes on while the history is away.
    for (const list of [model.events, model.alerts, model.telemetry]) list.catchUp().then(on.changed, () => {});
    while (!document.hidden) {
      on.changed();
      model.followAssets().then(on.changed);
      await Promise.race([sleep(POLL_S), broken]);
      // A dead network leaves the stream open and silent; it is this request's timeout that notices.
      const latest = await pollHealth(model);
      await pollUnlocated(model);
      if (latest !== revision) model.adopt(await download("site"));
      revision = latest;
    }
  } finally {
    stream.close();
  }
}

/** Update the anchors' and the server's health, and return the revision of the site that it runs. */
async function pollHealth(model) {
  const asked_s = monotonic_s();
  const { anchors, time_s, revision, assets_revision, refusal } = await get("anchors");
  model.setClock(time_s, asked_s, monotonic_s());
  // The two change together, or a notice would blame the anchors for a broker that is lost.
  Object.assign(model, { anchors, ready: await readiness(), contact_s: time_s, assetsRevision: assets_revision });
  model.refusal = refusal;
  return revision;
}

async function pollUnlocated(model) {
  const { tags } = await get(`heard?limit=${MAX_UNLOCATED}`);
  model.unlocated = new Map(tags.map((record) => [record.tag, record]));
}

const next = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));
