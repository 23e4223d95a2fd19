// The editor's commands, by key and by button.

import { byId } from "../util.js";
import { catchUp, discard, save } from "./saving.js";

export function watchKeys(editor) {
  const { draft } = editor;

  /** While a line is half drawn, undo drops the line. */
  const stepping = (step) => () => {
    if (!editor.tool.reset?.() && draft[`${step}Label`]) draft[step]();
    if (!draft.isDirty) catchUp(editor); // With the changes, any clash that kept the newer file out is gone.
    editor.select([]);
  };
  const commands = {
    undo: stepping("undo"),
    redo: stepping("redo"),
    save() {
      byId("tag-layer").focus(); // A field that is being typed in is taken first.
      save(editor);
    },
    discard: () => editor.attempt(() => discard(editor)),
  };
  for (const [id, command] of Object.entries(commands)) byId(id).addEventListener("click", command);

  function backOut() {
    if (editor.tool.reset?.()) editor.refresh();
    else if (editor.selection.length) editor.select([]);
    else editor.useTool();
    editor.canvas.cancelDrag();
  }

  function climb(step) {
    const next = editor.floors[editor.floors.indexOf(editor.floor) + step];
    if (next) editor.showFloor(next.name);
  }

  /** Return what a key does, if anything. */
  function commandOf(event) {
    const [key, { target }] = [event.key.toLowerCase(), event];
    const isCommand = event.ctrlKey || event.metaKey;
    if (isCommand && key === "s") return commands.save;
    if (target.matches("input:not([type=radio]), select, textarea")) return null;
    if (isCommand) return { z: event.shiftKey ? commands.redo : commands.undo, y: commands.redo }[key];
    if (event.altKey) return null;
    if (editor.tool.key?.(event)) return () => editor.refresh();
    const tool = editor.tools.find(({ shortcut }) => shortcut === key);
    if (tool) return () => editor.useTool(tool);
    const remove = editor.selection.length > 0 && (() => editor.removeSelected());
    return { escape: backOut, delete: remove, backspace: remove, pageup: () => climb(1), pagedown: () => climb(-1) }[
      key
    ];
  }

  addEventListener(
    "keydown",
    (event) => {
      if (document.querySelector("dialog[open]")) return;
      // Enter or Escape in a field hands the keys back to the drawing, and only Enter takes what was typed.
      const field = event.target;
      if (field instanceof HTMLInputElement && field.type !== "radio" && ["Enter", "Escape"].includes(event.key)) {
        if (event.key === "Escape") field.value = field.defaultValue;
        return byId("tag-layer").focus();
      }
      const command = commandOf(event);
      if (!command) return;
      event.preventDefault();
      event.stopPropagation();
      command();
    },
    { capture: true },
  );
}
