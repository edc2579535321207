// The HTTP API. The token travels in a header and never in a cookie, which other sites could send.

const TOKEN = "soda-state token";
const TIMEOUT_MS = 60_000;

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
  #queries = new AbortController();

  constructor(id) {
    this.id = id;
  }

  /** A query's receipt, with its `result` and `warnings`. It throws if there is no result. */
  async ask(kind, args = {}) {
    const receipt = await this.send(kind, args, { signal: this.#queries.signal });
    if (receipt.error) throw new ApiError(receipt.error);
    return receipt;
  }

  /** Its status, with `needs`: how many things need a person, if its tracker can be read. */
  async status() {
    const [{ result }, attention] = await Promise.all([
      this.ask("project.status"),
      this.ask("project.attention", { limit: 1 }).catch(() => null),
    ]);
    return { ...result, needs: attention?.result.total ?? result.open_questions };
  }

  /** A receipt, whatever it says. It throws only if none came. */
  send(kind, args, { id, actor, signal } = {}) {
    const body = JSON.stringify({ kind, args, id, actor });
    return exchange(`projects/${this.id}/call?timeout=5`, { method: "POST", body, signal });
  }

  /** Queries to a server that has hung would otherwise hold all of the browser's connections. */
  abortQueries() {
    this.#queries.abort();
    this.#queries = new AbortController();
  }
}

export async function request(path, options) {
  const token = session.token();
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` } });
  if (response.status === 401 && token === session.token())
    session.dispatchEvent(new Event("refused"));
  return response;
}

async function exchange(path, options = {}) {
  const signal = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), options.signal].filter(Boolean));
  try {
    const response = await request(path, { ...options, signal });
    return await response.json();
  } catch {
    throw new ApiError({ code: "unreachable", message: "The server does not answer." });
  }
}
