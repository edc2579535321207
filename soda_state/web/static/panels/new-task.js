// Adding a task. It goes under the current run's root task, since agents look nowhere else.

import { here } from "../address.js";
import { h } from "../dom.js";
import { Draft } from "../fields.js";

export const title = "Add a task";
export const changesWith = /^run\./;

export async function load({ ask }) {
  const { run_id: runId } = await ask("project.status");
  return { runId, parent: runId && (await ask("run.show", { run_id: runId })).root_task };
}

export function draw({ runId, parent }, panel) {
  const { actions } = panel;
  const [name, details] = ["title", "description"].map((one) => new Draft(panel, `task ${one}`));
  const priority = new Draft(panel, "task priority", 2);
  const create = (title, description) => {
    const args = { title, description, parent, priority: Number(priority.text) };
    return actions.send("task.create", args, ({ id }) => `Added ${id}.`);
  };
  const add = () =>
    name.sendWith(
      (title) => details.sendWith((description) => create(title, description)),
      "Write a title first.",
    );
  const onSend = () => actions.run(add);
  const { run = runId } = here();
  return [
    h(
      "div.row",
      name.field("input", "Title", { placeholder: "A new task's title" }, onSend),
      details.field("textarea", "Description", { rows: 1, placeholder: "Its description" }, onSend),
      priority.priorityField(),
      actions.button("Add task", add, { class: "primary" }),
    ),
    run !== runId &&
      h("p.hint", "The run shown is not the current one. A task goes to the current or next."),
    actions.outcome(),
  ];
}
