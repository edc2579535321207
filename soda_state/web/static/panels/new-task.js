// Adding a task. It goes under the root task, since agents look nowhere else.

import { h } from "../dom.js";
import { Draft } from "../fields.js";
import { shownRoot } from "../runs.js";

const PRIORITIES = ["P0, most urgent", "P1", "P2", "P3", "P4, least urgent"];

export const title = "Add a task";
export const changesWith = /^run\./;

export async function load(panel) {
  const root = await shownRoot(panel);
  if (root) return root;
  const { run_id: runId } = await panel.ask("project.status");
  return runId && (await panel.ask("run.show")).root_task;
}

export function draw(parent, panel) {
  const { actions, state } = panel;
  const [name, details] = ["title", "description"].map((one) => new Draft(panel, `task ${one}`));
  const create = (title, description) => {
    const args = { title, description, parent, priority: state.priority ?? 2 };
    return actions.send("task.create", args, ({ id }) => `Added ${id}.`);
  };
  const add = () =>
    name.sendWith(
      (title) => details.sendWith((description) => create(title, description)),
      "Write a title first.",
    );
  const onSend = () => actions.run(add);
  const onchange = ({ target }) => (state.priority = target.selectedIndex);
  const option = (label, at) =>
    h("option", { selected: at === (state.priority ?? 2) && "" }, label);
  return [
    h(
      "div.row",
      name.field("input", "Title", { placeholder: "A new task's title" }, onSend),
      details.field("textarea", "Description", { rows: 1, placeholder: "Its description" }, onSend),
      h("select", { "aria-label": "Priority", onchange }, PRIORITIES.map(option)),
      actions.button("Add task", add, { class: "primary" }),
    ),
    actions.outcome(),
  ];
}
