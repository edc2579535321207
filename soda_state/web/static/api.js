// The HTTP API. The token travels in a header and never in a cookie, which other sites could send.

const TOKEN = "soda-state token";
const TIMEOUT_MS = 60_000;
const RECONNECT_MS = 1000;

export const session = Object.assign(new EventTarget(), {
  token: () => localStorage.getItem(TOKEN),
  begin: (token) => localStorage.setItem(TOKEN, token),
  end: () => localStorage.removeItem(TOKEN),
});

export class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

export async function listProjects() {
  const answer = await exchange("projects");
  if (answer.error) throw new ApiError(answer.error);
  return answer.projects;
}

export class Project {
  constructor(id) {
    this.id = id;
  }

  /** A query's result. */
  async ask(kind, args = {}) {
    const receipt = await this.send(kind, args);
    if (receipt.error) throw new ApiError(receipt.error);
    return receipt.result;
  }

  /** A receipt, whatever it says. It throws only if none came. */
  send(kind, args, { id, actor } = {}) {
    const body = JSON.stringify({ kind, args, id, actor });
    return exchange(`projects/${this.id}/call?timeout=5`, { method: "POST", body });
  }

  /** Until `signal` aborts, report the kinds of the commands that end, and the connection. */
  async follow(signal, { onKinds, onConnection }) {
    while (!signal.aborted) {
      try {
        const response = await request(`projects/${this.id}/events`, { signal });
        if (response.ok) {
          onConnection(true);
          for await (const entries of readEvents(response)) onKinds(entries.map((one) => one.kind));
        }
      } catch (error) {
        if (!isNetworkError(error)) throw error;
      }
      if (signal.aborted) return;
      onConnection(false);
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }
}

export function newId() {
  // Not randomUUID, which is missing over plain HTTP to another machine.
  return `web-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
}

async function exchange(path, options = {}) {
  try {
    const response = await request(path, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    return await response.json();
  } catch {
    throw new ApiError({ code: "unreachable", message: "The server does not answer." });
  }
}

async function request(path, options) {
  const token = session.token();
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` } });
  if (response.status === 401 && token === session.token())
    session.dispatchEvent(new Event("refused"));
  return response;
}

// EventSource cannot send a header, so we read the stream ourselves.
async function* readEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    const data = lines.filter((line) => line.startsWith("data: "));
    yield data.map((line) => JSON.parse(line.slice("data: ".length))).filter((one) => one.kind);
  }
}

const isNetworkError = (error) => error instanceof TypeError || error instanceof DOMException;
