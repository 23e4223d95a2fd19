// Mouse, touch and keys on the map.

const TAP_PX = 6;
const KEY_STEP_PX = 60;
export const ZOOM_STEP = 1.5;

/** `on` has pan(right, down, isPinch), zoom(factor, x, y), fit(), tap(x, y, isTouch) and hover(x, y). */
export function watchGestures(canvas, on) {
  const pointers = new Map();
  let travelled = 0;
  /** How far the pointers have moved while that could still be a tap. The map makes it up once it pans. */
  let [right, down] = [0, 0];
  /** A gesture that has had two fingers is a pinch until the last is lifted. */
  let isPinch = false;

  /** The pointers' midpoint, and how far the first two are apart. */
  function grip() {
    const [a, b = a] = pointers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, span: Math.hypot(a.x - b.x, a.y - b.y) };
  }

  const hold = (event) => pointers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    hold(event);
    isPinch = pointers.size > 1;
    travelled = isPinch ? Infinity : 0;
    [right, down] = [0, 0];
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return on.hover(event.offsetX, event.offsetY);
    const before = grip();
    hold(event);
    const { x, y, span } = grip();
    travelled += Math.hypot(x - before.x, y - before.y);
    [right, down] = [right + x - before.x, down + y - before.y];
    if (travelled <= TAP_PX) return;
    on.pan(right, down, isPinch);
    [right, down] = [0, 0];
    if (span && before.span) on.zoom(span / before.span, x, y);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && travelled <= TAP_PX)
      on.tap(event.offsetX, event.offsetY, event.pointerType === "touch");
  });
  canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => on.hover(NaN, NaN));
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      // A pinch on a touchpad comes as small steps with the Ctrl key.
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1);
      on.zoom(Math.exp(-pixels / 500), event.offsetX, event.offsetY);
    },
    { passive: false },
  );

  const keys = {
    ArrowLeft: () => on.pan(KEY_STEP_PX, 0),
    ArrowRight: () => on.pan(-KEY_STEP_PX, 0),
    ArrowUp: () => on.pan(0, KEY_STEP_PX),
    ArrowDown: () => on.pan(0, -KEY_STEP_PX),
    "+": () => on.zoom(ZOOM_STEP),
    "=": () => on.zoom(ZOOM_STEP),
    "-": () => on.zoom(1 / ZOOM_STEP),
    0: () => on.fit(),
  };
  canvas.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}
