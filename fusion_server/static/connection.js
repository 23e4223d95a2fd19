// Keeping the model in step with the server, through restarts, outages and expired cookies.

import { API, download, get, readiness } from "./api.js";
import { askForToken } from "./sign-in.js";
import { monotonic_s, sleep } from "./util.js";

const INTERVAL_S = 0.2;
const POLL_S = 2;
const RETRY_S = 1;

/** Run for ever. `moved` is called when positions have come, and `changed` when the link's state has. */
export async function stayConnected(model, moved, changed) {
  for (;;) {
    // A browser allows a server six connections in all, so a tab that is out of sight gives its stream up.
    while (document.hidden) await next(document, "visibilitychange");
    const error = await follow(model, moved, changed).catch((reason) => reason);
    const refused = error?.status === 401;
    model.link = error && !refused ? "lost" : "connecting";
    changed();
    if (refused) await askForToken();
    else if (error) await sleep(RETRY_S);
  }
}

/** Follow the site until the tab is hidden, or throw when the server is lost. */
async function follow(model, moved, changed) {
  await pollHealth(model);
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
      moved();
    });
  listen("positions", (positions) => model.update(positions));
  for (const type of ["enter", "exit", "lost"]) listen(type, (event) => model.record(event));
  try {
    await Promise.race([next(stream, "open"), broken]);
    model.reset(site, await snapshot());
    model.link = "live";
    for (const apply of early) apply();
    early = null;
    while (!document.hidden) {
      changed();
      await Promise.race([sleep(POLL_S), broken]);
      // A dead network leaves the stream open and silent; it is this request's timeout that notices.
      await pollHealth(model);
    }
  } finally {
    stream.close();
  }
}

async function pollHealth(model) {
  const asked_s = monotonic_s();
  const { anchors, time_s } = await get("anchors");
  model.setClock(time_s, asked_s, monotonic_s());
  model.anchors = anchors;
  model.ready = await readiness();
}

async function snapshot() {
  let page = await download("tags");
  let tags = page.tags;
  while (page.next !== null) {
    page = await download(`tags?after=${encodeURIComponent(page.next)}`);
    tags = tags.concat(page.tags);
  }
  return tags;
}

const next = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));
