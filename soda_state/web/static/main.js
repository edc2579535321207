// Signing in, and following the address to a project.

import { changed, here, replace } from "./address.js";
import { listProjects, Project, session } from "./api.js";
import { Board } from "./board.js";
import { show } from "./dom.js";
import { forgetDrafts } from "./fields.js";
import { showConnection, showProjects } from "./top-bar.js";

const POLL_MS = 5000;
const $ = (selector) => document.querySelector(selector);

let projects = null;
let board = null;
const statuses = new Map();

function signIn(token) {
  if (!/^[!-~]+$/.test(token)) return signOut("That is not the token.");
  session.begin(token);
  $("#sign-in").reset();
  loadProjects();
}

function signOut(reason = "") {
  session.end();
  projects = null;
  showProject();
  show($("#sign-in .problem"), reason);
  $("#sign-in input").focus();
}

async function loadProjects() {
  if (!session.token()) return showProject();
  try {
    projects = await listProjects();
  } catch (error) {
    if (error.code === "forbidden") signOut(error.message);
    else if (session.token() && !board) showConnection(false);
    return;
  }
  showProject();
  for (const { id } of projects ?? []) {
    // One at a time, to leave the browser's few connections to the panels.
    noteStatus(id, await new Project(id).status().catch(() => null));
  }
}

function noteStatus(id, status) {
  statuses.set(id, status);
  showProjects(projects ?? [], statuses, board?.project.id);
}

function showProject() {
  const isSignedIn = session.token() !== null;
  if (!isSignedIn) projects = null;
  const wanted = here().project;
  if (projects?.length && !wanted) return replace(changed({ project: projects[0].id }));
  const id = projects?.find((project) => project.id === wanted)?.id;
  $("#sign-in").hidden = isSignedIn;
  $("#sign-out").hidden = !isSignedIn;
  $("#no-project").hidden = projects?.length !== 0;
  $("#wrong-project").hidden = !projects?.length || id !== undefined;
  $("#board").hidden = !id;
  if (id !== board?.project.id) {
    board?.stop();
    $("#board").replaceChildren();
    showConnection(null);
    const listeners = { onConnection: showConnection, onStatus: (one) => noteStatus(id, one) };
    board = id ? new Board($("#board"), id, listeners) : null;
    board?.showAddress();
  }
  if (!board) showConnection(null);
  else if (!document.hidden) board.start();
  showProjects(projects ?? [], statuses, id);
}

function followAddress() {
  const { token } = here();
  if (token !== undefined) {
    history.replaceState(null, "", changed({ token: null }));
    signIn(token);
  }
  showProject();
  board?.showAddress();
}

/** A hidden tab polls too, so that its title can tell of what needs the reader. */
async function poll() {
  await loadProjects();
  setTimeout(poll, POLL_MS);
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(event.target.elements.token.value.trim());
};
$("#sign-out").onclick = () => {
  forgetDrafts();
  signOut();
};
session.addEventListener("refused", () => signOut("That is not the token."));
history.scrollRestoration = "manual"; // The board does it, once the screen is in place.
addEventListener("hashchange", followAddress);
// A browser allows six connections to a server, so hidden tabs give their streams back.
document.addEventListener("visibilitychange", () =>
  document.hidden ? board?.stop() : showProject(),
);

followAddress();
poll();
