// Which panels each view and each item has, and where. `panel(name, view)` makes one.

import { h } from "./dom.js";
import * as check from "./items/check.js";
import * as command from "./items/command.js";
import * as commit from "./items/commit.js";
import * as input from "./items/input.js";
import * as message from "./items/message.js";
import * as output from "./items/output.js";
import * as task from "./items/task.js";
import * as taskActions from "./items/task-actions.js";
import * as taskChanges from "./items/task-changes.js";
import * as taskOutputs from "./items/task-outputs.js";
import * as agents from "./panels/agents.js";
import * as attention from "./panels/attention.js";
import * as code from "./panels/code.js";
import * as failed from "./panels/failed.js";
import * as fleet from "./panels/fleet.js";
import * as graph from "./panels/graph.js";
import * as inputs from "./panels/inputs.js";
import * as landings from "./panels/landings.js";
import * as memory from "./panels/memory.js";
import * as messages from "./panels/messages.js";
import * as newTask from "./panels/new-task.js";
import * as outputs from "./panels/outputs.js";
import * as queue from "./panels/queue.js";
import * as report from "./panels/report.js";
import * as run from "./panels/run.js";
import * as search from "./panels/search.js";
import * as steering from "./panels/steering.js";
import * as tasks from "./panels/tasks.js";

const columns = (main, side) => h("div.columns", h("div.column", main), h("div.column", side));

const overview = (panel) => [
  panel("section.attention", attention),
  columns(
    [
      panel("section.fleet", fleet),
      panel("section.landings", landings),
      panel("section.run", run),
      panel("section.tasks", tasks),
    ],
    [
      h(
        "section.steer",
        { "aria-label": "Input" },
        panel("div.stack", steering),
        panel("div.stack", inputs),
      ),
      panel("section.failed", failed),
      panel("section.agents", agents),
      panel("section.code", code),
      panel("section.memory", memory),
      panel("section.queue", queue),
    ],
  ),
];

export const VIEWS = new Map([
  ["overview", overview],
  ["tasks", (panel) => [panel("section.new-task", newTask), panel("section.tasks", tasks)]],
  ["dependencies", (panel) => panel("section", graph)],
  ["outputs", (panel) => panel("section", outputs)],
  ["messages", (panel) => panel("section", messages)],
  ["memory", (panel) => panel("section.whole", memory)],
  ["report", (panel) => panel("section.report", report)],
  ["search", (panel) => panel("section", search)],
]);

export const ITEM_VIEWS = {
  task: (panel) =>
    columns(
      [panel("section.task", task), panel("section.changes", taskChanges)],
      [panel("section.decide", taskActions), panel("section", taskOutputs)],
    ),
  output: (panel) => panel("section.whole", output),
  commit: (panel) => panel("section", commit),
  check: (panel) => panel("section.whole", check),
  command: (panel) => panel("section.whole", command),
  message: (panel) => panel("section", message),
  input: (panel) => panel("section", input),
};
