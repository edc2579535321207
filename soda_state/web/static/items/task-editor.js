// Changing a task's title, description and priority, inside the panel that shows them.

import { h } from "../dom.js";
import { Draft } from "../fields.js";

const FIELDS = { title: String, description: String, priority: Number };

export function editButton(panel) {
  const onclick = () => {
    panel.state.isEditing = true;
    panel.redraw();
    panel.element.querySelector(".editor input").focus();
  };
  return h("button.more", { type: "button", onclick }, "Edit");
}

/** It is null unless the reader has opened it, or has edits left from before a reload. */
export function editor(task, panel) {
  const { actions, state } = panel;
  const drafts = Object.fromEntries(
    Object.keys(FIELDS).map((name) => [name, new Draft(panel, `${name} ${task.id}`, task[name])]),
  );
  const edited = () => Object.entries(drafts).filter(([, draft]) => draft.isChanged);
  state.isEditing ||= edited().length > 0;
  if (!state.isEditing) return null;

  const valueOf = (name) => FIELDS[name](drafts[name].text);
  const leave = (done) => {
    for (const [, draft] of done) draft.forget();
    state.isEditing = false;
  };
  // Only what was edited is sent, so that others' changes to the other fields stay.
  const save = async () => {
    const changes = Object.fromEntries(edited().map(([name]) => [name, valueOf(name)]));
    const args = { task_id: task.id, ...changes };
    const said = edited().length > 0 && (await actions.send("task.update", args, () => "Saved."));
    // What was typed while it was being saved keeps the editor open.
    leave(edited().filter(([name]) => valueOf(name) === changes[name]));
    return said;
  };
  const onSend = () => actions.run(save);
  return h(
    "div.editor.stack",
    drafts.title.field("input", "Title", {}, onSend),
    drafts.description.field("textarea", "Description", { placeholder: "Its description" }, onSend),
    h(
      "div.row",
      drafts.priority.priorityField(),
      actions.button("Save", save, { class: "primary" }),
      actions.button("Cancel", async () => leave(edited())),
    ),
  );
}
