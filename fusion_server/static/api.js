// Requests to the server. Addresses are relative, so the page also works under a proxy's prefix.

export const API = "api/v1";
const TIMEOUT_S = 5;
export const DOWNLOAD_S = 60;

export class Refusal extends Error {
  constructor(status) {
    super(`the server answered ${status}`);
    this.status = status;
  }
}

export async function request(path, options = {}, timeout_s = TIMEOUT_S) {
  const response = await fetch(`${API}/${path}`, { ...options, signal: AbortSignal.timeout(timeout_s * 1000) });
  if (!response.ok) throw new Refusal(response.status);
  return response;
}

/** Fetch a route that may carry megabytes. */
export const download = async (path) => (await request(path, {}, DOWNLOAD_S)).json();
export const get = async (path) => (await request(path)).json();

/** A route with those of some parameters that have a value. */
export const query = (route, parameters) =>
  `${route}?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`;

/** Fetch every page of a route that is named as its list is, such as "tags". */
export async function downloadAll(route, parameters = {}) {
  let [records, after] = [[], null];
  do {
    const page = await download(query(route, { ...parameters, after }));
    [records, after] = [records.concat(page[route]), page.next];
  } while (after !== null);
  return records;
}

/** The server's readiness. Its body is the same for 200 and 503. */
export async function readiness() {
  return (await fetch("readyz", { signal: AbortSignal.timeout(TIMEOUT_S * 1000) })).json();
}
