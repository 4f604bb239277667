// A new schedule begins in this browser's time zone.
document.addEventListener("DOMContentLoaded", () => {
  const field = document.querySelector("[data-own-zone]");
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  if (!field || ![...field.list.options].some(({ value }) => value === timeZone)) return;
  field.value = timeZone;
  // By then htmx listens, and fetches the next times in that zone.
  window.addEventListener("load", () => field.dispatchEvent(new Event("input", { bubbles: true })));
});
