// What waits is listed above the task box. While someone is writing a task, the page scrolls as that list grows or
// shrinks, so that the box stays where it is on their screen.
(() => {
  let box, top;
  const moved = () => box.getBoundingClientRect().top - top;

  document.addEventListener("htmx:ws:before:message:incoming", () => {
    box = document.activeElement?.closest(".task-box");
    if (box && !agentui.hasUnsavedText(box)) box = null;
    top = box?.getBoundingClientRect().top;
  });
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    if (!box) return;
    scrollBy(0, moved());
    if (moved() < 1) return;
    // The page was too short to scroll that far.
    box.closest("main").classList.add("tall");
    scrollBy(0, moved());
  });
})();
