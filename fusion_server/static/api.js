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

/** The server's readiness. Its body is the same for 200 and 503. */
export async function readiness() {
  return (await fetch("readyz", { signal: AbortSignal.timeout(TIMEOUT_S * 1000) })).json();
}
