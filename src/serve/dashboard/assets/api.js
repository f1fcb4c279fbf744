// Talks to the gateway. Each page declares the shapes that it reads.

const UNREACHABLE = "The gateway does not answer. Check that it is running, then try again.";

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function request(method, path, body) {
  const sent = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(`/api/${path}`, { method, ...sent }).catch(() => {
    throw new ApiError(UNREACHABLE, 0);
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "login") window.dispatchEvent(new Event("loggedout"));
  const refusal = await response.json().catch(() => null);
  throw new ApiError(refusal?.error?.message ?? `The gateway answered ${response.status}.`, response.status);
}

/**
 * A template tag that escapes what is put into a path.
 * @param {TemplateStringsArray} parts
 * @param {...(string | number)} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * @param {string} route
 * @param {Record<string, string | number | undefined>} [query] Empty values are left out.
 */
export async function get(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return (await request("GET", given.length ? `${route}?${search}` : route)).json();
}

/**
 * @param {"POST" | "PUT" | "PATCH" | "DELETE"} method
 * @param {string} route
 * @param {object} [body]
 */
export async function send(method, route, body) {
  return (await request(method, route, body ?? (method === "DELETE" ? undefined : {}))).json();
}

/**
 * Opens a stream of server-sent events: by POST if there is a body, which `EventSource` cannot do.
 * @param {string} route
 * @param {object | undefined} body
 * @param {AbortSignal} signal Ends the reading, but not the request: a message on its way still arrives.
 */
export async function stream(route, body, signal) {
  return events(await request(body ? "POST" : "GET", route, body), signal);
}

/**
 * @param {Response} response
 * @param {AbortSignal} signal
 */
async function* events(response, signal) {
  const reader = response.body?.pipeThrough(new TextDecoderStream(), { signal }).getReader();
  let unread = "";
  while (reader) {
    const { done, value } = await reader.read();
    if (done) return;
    const frames = (unread + value).split("\n\n");
    unread = frames.pop() ?? "";
    for (const frame of frames) {
      const [, name, data] = /^event: ?([^\n]*)\n(?:[^\n]*\n)*?data: ?([^\n]*)/m.exec(frame) ?? [];
      if (name && data) yield { ...JSON.parse(data), event: name };
    }
  }
}
