// Keyboard shortcuts for moving through a plan. No single key approves or rejects anything.
(() => {
  const focusedStep = () => document.activeElement.closest(".step");
  const summaryOf = (step) => step?.querySelector("summary");

  function unfold(step) {
    if (step && !step.firstElementChild.open) summaryOf(step).click();
    return step;
  }

  function visit(step) {
    step?.scrollIntoView({ block: "nearest" });
    if (step?.matches(".red")) unfold(step);
    (step?.querySelector("[aria-invalid=true]") ?? summaryOf(step))?.focus();
  }

  function move(selector, by) {
    const all = [...document.querySelectorAll(".step")];
    const here = all.indexOf(focusedStep());
    const ahead = by > 0 ? [...all.slice(here + 1), ...all] : all.slice(0, Math.max(here, 0)).reverse();
    return ahead.find((step) => step.matches(selector));
  }

  const firstShown = (scope, selector) => [...(scope?.querySelectorAll(selector) ?? [])].find((each) => each.checkVisibility() && !each.disabled);
  const KEYS = {
    j: () => summaryOf(move(".step", 1))?.focus(),
    k: () => summaryOf(move(".step", -1))?.focus(),
    n: () => visit(move(".step.red, .step:has(.question)", 1)),
    f: () => firstShown(unfold(focusedStep()), ".fixes button, [data-remove]")?.focus(),
    e: () => focusedStep()?.querySelector("[data-edit]")?.click(),
    c: () => focusedStep()?.querySelector("[data-comment]")?.click(),
    a: () => (firstShown(document, "#approval-comment") ?? firstShown(document, "#bar :is(button, .button):not(.link)"))?.focus(),
    "?": () => document.getElementById("keys")?.showModal(),
  };
  const openTab = (key) => /^[1-9]$/.test(key) && (() => document.querySelectorAll("#heading + .tabs a:not([hidden])")[key - 1]?.click());

  function pickNext(event) {
    const all = [...document.querySelectorAll("#picker [type=search], #picks button")];
    all[all.indexOf(event.target) + (event.key === "ArrowUp" ? -1 : 1)]?.focus();
    event.preventDefault();
  }

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
      const { sends } = target.dataset;
      (sends ? document.querySelector(sends) : target.closest("form")?.querySelector("button.primary"))?.click();
      return event.preventDefault();
    }
    if (target.closest("#picker") && (/^Arrow(Up|Down)$/.test(key) || (key === "Enter" && target.type === "search"))) return pickNext(event);
    if (target.closest("dialog") || event.isComposing) return;
    if (key === "Escape") return focusedStep() ? summaryOf(focusedStep()).focus() : target.closest("#bar") && target.blur();
    const action = KEYS[key?.toLowerCase()] ?? openTab(key);
    if (!action || !document.getElementById("heading") || target.closest("input, textarea, select")) return;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });

  // Applying a fix removes its button. The focus then stays with the step, or with the one that takes its place.
  let places = [];
  document.addEventListener("htmx:ws:before:message:incoming", () => {
    const step = focusedStep();
    places = step ? [step, step.nextElementSibling, step.previousElementSibling] : [];
  });
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    const { activeElement } = document;
    if (activeElement !== document.body && activeElement.checkVisibility()) return;
    summaryOf(places.find((step) => step?.isConnected))?.focus({ preventScroll: true });
  });

  function openLinkedStep() {
    const step = /^#step-[\d-]+$/.test(location.hash) && document.querySelector(location.hash);
    if (!step) return;
    if (!step.querySelector(".question")) unfold(step);
    summaryOf(step).focus({ preventScroll: true });
  }
  addEventListener("hashchange", openLinkedStep);
  document.addEventListener("DOMContentLoaded", openLinkedStep);
})();
