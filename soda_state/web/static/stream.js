// A project's event stream. EventSource cannot send a header, so we read it ourselves.

import { request } from "./api.js";

const RECONNECT_MS = 1000;
const SILENCE_MS = 6000; // The server sends a line every two seconds.

/** Until `signal` aborts, report the kinds of the commands that end, and the connection. */
export async function follow(projectId, signal, { onKinds, onConnection }) {
  while (!signal.aborted) {
    let isLive = false;
    try {
      for await (const kinds of readKinds(projectId, signal)) {
        // Only bytes show that it is live: a proxy may pass on the headers and hold the rest.
        if (!isLive) onConnection((isLive = true));
        onKinds(kinds);
      }
    } catch (error) {
      if (!(error instanceof TypeError || error instanceof DOMException)) throw error;
    }
    if (signal.aborted) return;
    onConnection(false);
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

async function* readKinds(projectId, signal) {
  const silence = new AbortController();
  const inTime = (promise) => {
    const timer = setTimeout(() => silence.abort(), SILENCE_MS);
    return promise.finally(() => clearTimeout(timer));
  };
  const options = { signal: AbortSignal.any([signal, silence.signal]) };
  const response = await inTime(request(`projects/${projectId}/events`, options));
  if (!response.ok) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await inTime(reader.read())).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield lines
      .filter((line) => line.startsWith("data: "))
      .map((line) => JSON.parse(line.slice("data: ".length)).kind)
      .filter(Boolean);
  }
}
