// Keeps a page current without disturbing the person who reads it, and says when it cannot.
(() => {
  const ACCESS_CHANGED = 4403;
  const toggledByHand = new WeakSet();

  document.addEventListener("click", (event) => {
    const summary = event.target.closest("summary");
    if (summary) toggledByHand.add(summary.parentElement);
  });

  htmx.registerExtension("steady", {
    htmx_before_morph_attr: (element, { attrName }) => !(attrName === "open" && toggledByHand.has(element)),
    htmx_before_morph_node: (element, { newNode }) => {
      if (newNode.matches?.("time[data-relative]")) showRelative(newNode);
      // A new round of review starts afresh, also if it came so fast that the page never showed the run in between.
      if (element.id === "bar" && element.dataset.round !== newNode.dataset.round) {
        const [seen, current] = [element, newNode].map((bar) => bar.querySelector("#seen"));
        if (seen && current) seen.value = current.value;
      }
    },
  });

  const words = new Intl.RelativeTimeFormat("en", { numeric: "always" });
  function showRelative(time) {
    const moment = new Date(time.dateTime);
    const minutes = (moment - Date.now()) / 60000;
    const size = Math.abs(minutes);
    time.title = moment.toLocaleString();
    if (size < 1) time.textContent = minutes > 0.2 ? "in under a minute" : "just now";
    else if (size < 90) time.textContent = words.format(Math.round(minutes), "minute");
    else if (size < 36 * 60) time.textContent = words.format(Math.round(minutes / 60), "hour");
    else if (size < 30 * 1440) time.textContent = words.format(Math.round(minutes / 1440), "day");
  }
  const showTimes = () => document.querySelectorAll("time[data-relative]").forEach(showRelative);

  function showConnection(state, text) {
    const sign = document.getElementById("connection");
    sign.dataset.state = state;
    sign.textContent = text;
  }
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    if (document.getElementById("connection").dataset.state !== "live") showConnection("live", "Live");
    showTimes();
  });
  document.addEventListener("htmx:ws:close", ({ detail }) => {
    if (detail.code === ACCESS_CHANGED) showConnection("lost", "This page is no longer live. Reload it.");
    else if (detail.code !== 1000) showConnection("lost", "Connection lost. Trying again…");
  });

  // A page that comes back from the browser's history has a closed socket and an old state.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  document.addEventListener("DOMContentLoaded", showTimes);
  setInterval(showTimes, 20000);
})();
