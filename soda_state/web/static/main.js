// Signing in, and choosing the project to show. The address names it: `#project=ID`.

import { listProjects, Project, session } from "./api.js";
import { Board } from "./board.js";
import { h, harmless, show } from "./dom.js";
import { badge, toneOf } from "./parts.js";

const POLL_MS = 5000;
const $ = (selector) => document.querySelector(selector);

let projects = [];
let board = null;
const statuses = new Map();

function takeTokenFromAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (!address.has("token")) return;
  const token = address.get("token");
  address.delete("token");
  history.replaceState(null, "", address.size ? `#${address}` : location.pathname);
  signIn(token);
}

function signIn(token) {
  if (!/^[!-~]+$/.test(token)) return signOut("That is not the token.");
  session.begin(token);
  $("#sign-in").reset();
}

function signOut(reason = "") {
  session.end();
  projects = [];
  showProject();
  show($("#sign-in .problem"), reason);
  $("#sign-in input").focus();
}

async function refresh() {
  if (!session.token()) return showProject();
  try {
    projects = await listProjects();
  } catch (error) {
    if (error.code === "forbidden") signOut(error.message);
    else if (session.token() && !board) showConnection(false);
    return;
  }
  showProject();
  for (const { id } of projects) {
    // One at a time, to leave the browser's few connections to the panels.
    statuses.set(id, await new Project(id).ask("project.status").catch(() => null));
    showNavigation();
  }
}

function showProject() {
  const isSignedIn = session.token() !== null;
  const wanted = new URLSearchParams(location.hash.slice(1)).get("project") ?? board?.project.id;
  const chosen = isSignedIn ? (projects.find(({ id }) => id === wanted) ?? projects[0]) : undefined;
  $("#sign-in").hidden = isSignedIn;
  $("#sign-out").hidden = !isSignedIn;
  $("#no-project").hidden = !isSignedIn || chosen !== undefined;
  $("#board").hidden = !chosen;
  document.title = chosen ? `${harmless(chosen.name)} · soda-state` : "soda-state";
  if (chosen?.id !== board?.project.id) {
    board?.stop();
    $("#board").replaceChildren();
    board = chosen ? new Board($("#board"), chosen.id, showConnection) : null;
  }
  if (!board) show($("#connection"));
  else if (!document.hidden) board.start();
  showNavigation();
}

function showNavigation() {
  const link = ({ id, name, root }) => {
    const { run_status: status, failed } = statuses.get(id) ?? {};
    const attributes = {
      href: `#project=${id}`,
      title: [root, status].filter(Boolean).join(": "),
      "aria-current": id === board?.project.id && "page",
      "data-key": id,
    };
    const dot = h("span.dot", { "data-tone": toneOf(status) });
    return h("a", attributes, dot, name, failed > 0 && badge(`${failed} failed`, "bad"));
  };
  show($("#projects"), session.token() && projects.map(link));
}

function showConnection(isLive) {
  show($("#connection"), isLive ? badge("Live", "good") : badge("Reconnecting…", "bad"));
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(event.target.elements.token.value.trim());
  refresh();
};
$("#sign-out").onclick = () => signOut();
session.addEventListener("refused", () => signOut("That is not the token."));
addEventListener("hashchange", () => {
  takeTokenFromAddress();
  refresh();
});
// A browser allows six connections to a server, so hidden tabs give their streams back.
document.addEventListener("visibilitychange", () => (document.hidden ? board?.stop() : refresh()));

takeTokenFromAddress();
poll();
