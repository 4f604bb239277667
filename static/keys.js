// Moving through a plan by keyboard. No single key decides anything.
(() => {
  function visit(step) {
    if (!step) return;
    step.scrollIntoView({ block: "nearest" });
    (step.querySelector("[aria-invalid]") ?? step.querySelector("summary")).focus();
  }

  function move(selector, by) {
    const all = [...document.querySelectorAll(".step")];
    const here = all.indexOf(document.activeElement.closest(".step"));
    const ahead = by > 0 ? [...all.slice(here + 1), ...all] : all.slice(0, Math.max(here, 0)).reverse();
    return ahead.find((step) => step.matches(selector));
  }

  const KEYS = {
    j: () => move(".step", 1)?.querySelector("summary").focus(),
    k: () => move(".step", -1)?.querySelector("summary").focus(),
    n: () => visit(move(".step.red, .step:has(.question)", 1)),
    e: () => document.activeElement.closest(".step")?.querySelector("[data-edit]")?.click(),
    "?": () => document.getElementById("keys")?.showModal(),
  };

  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      const { sends } = event.target.dataset;
      (sends ? document.querySelector(sends) : event.target.closest("form")?.querySelector("button.primary"))?.click();
      return event.preventDefault();
    }
    const isTyping = event.target.closest("input, textarea, select, dialog");
    const action = KEYS[event.key?.toLowerCase()];
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });

  function openLinkedStep() {
    const section = /^#step-[\d-]+$/.test(location.hash) && document.querySelector(`${location.hash} > details`);
    if (section && !section.open && !section.parentElement.querySelector(".question")) section.firstElementChild.click();
  }
  addEventListener("hashchange", openLinkedStep);
  document.addEventListener("DOMContentLoaded", openLinkedStep);
})();
