// The box in which the supervisor comments, or asks for a pause, a resumption or an abort.

import { newId } from "./api.js";
import { show } from "./dom.js";

const NAME = "soda-state name";
const drafts = new Map(); // By project, so that a look at another one loses no text.

export class SteeringBox {
  #form;
  #project;
  #onSent;
  #runId = null;
  #isSending = false;
  #unanswered = null;

  constructor(form, project, onSent) {
    this.#form = form;
    this.#project = project;
    this.#onSent = onSent;
    const { content, actor } = form.elements;
    content.value = drafts.get(project.id) ?? "";
    content.oninput = () => drafts.set(project.id, content.value);
    content.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#send("comment");
    };
    actor.value = localStorage.getItem(NAME) ?? "";
    actor.oninput = () => localStorage.setItem(NAME, actor.value);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#send(event.submitter.value);
    };
    this.aimAt(null);
  }

  /** Requests name the run on the page, so that none affects a run that began a moment ago. */
  aimAt(runId) {
    this.#runId = runId;
    for (const button of this.#form.querySelectorAll("button:not([value=comment])")) {
      button.disabled = runId === null;
    }
  }

  async #send(type) {
    const { content, actor } = this.#form.elements;
    const args = { type, content: content.value, run_id: type === "comment" ? null : this.#runId };
    if (this.#isSending) return;
    if (type === "comment" && !args.content.trim())
      return this.#say("Write a comment first.", "bad");
    if (type === "abort" && !confirm("Ask the agents to abort this run? That is final.")) return;
    this.#isSending = true;
    this.#say("Sending…");
    try {
      const receipt = await this.#sendOnce(args, actor.value.trim() || "web");
      const isAccepted = receipt.status === "applied" || receipt.status === "queued";
      if (isAccepted && content.value === args.content) {
        content.value = "";
        drafts.delete(this.#project.id);
      }
      this.#say(...(isAccepted ? [describe(receipt), "good"] : [receipt.error.message, "bad"]));
      this.#onSent();
    } catch (error) {
      this.#say(`${error.message} It is safe to send this again.`, "bad");
    } finally {
      this.#isSending = false;
    }
  }

  /** What got no answer keeps its id, so that sending it again cannot add it twice. */
  async #sendOnce(args, actor) {
    const what = JSON.stringify([args, actor]);
    if (this.#unanswered?.what !== what) this.#unanswered = { what, id: newId() };
    const receipt = await this.#project.send("input.add", args, { id: this.#unanswered.id, actor });
    this.#unanswered = null;
    return receipt;
  }

  #say(text, tone = "plain") {
    const outcome = this.#form.querySelector(".outcome");
    outcome.dataset.tone = tone;
    show(outcome, text);
  }
}

function describe({ status, result }) {
  if (status === "queued") return "Queued. The agents get it once the writer reaches it.";
  if (result.run_id === null) return "Held for the next run.";
  return result.type === "comment" ? "Sent." : `The agents are asked to ${result.type}.`;
}
