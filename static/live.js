// Keeps a page current without disturbing the person who reads it, and says when it cannot.
(() => {
  const ACCESS_CHANGED = 4403;
  const HEARTBEAT = "<!-- heartbeat -->";
  const LONGEST_SILENCE = 40000;
  const LOST = "Connection lost. Trying again…";
  const toggledByHand = new WeakSet();

  document.addEventListener("click", (event) => {
    const summary = event.target.closest("summary");
    if (summary) toggledByHand.add(summary.parentElement);
  });

  htmx.registerExtension("steady", {
    htmx_before_morph_attr: (element, { attrName }) => !(attrName === "open" && toggledByHand.has(element)),
    htmx_before_morph_node: (element, { newNode }) => {
      if (newNode.matches?.("time[data-relative]")) showRelative(newNode);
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

  // A connection can die with no sign, as when a laptop changes networks. The server sends heartbeats, so a long
  // silence means that it has.
  let watchdog;
  function expectMessage() {
    clearTimeout(watchdog);
    watchdog = setTimeout(reconnect, LONGEST_SILENCE);
  }
  function reconnect() {
    // htmx closes the socket of an element that it replaces, and opens one for the new element.
    const sign = document.getElementById("connection");
    showConnection("lost", LOST);
    htmx.swap({ sourceElement: sign, target: sign, swap: "outerHTML", text: sign.outerHTML });
  }
  document.addEventListener("htmx:ws:before:connection", expectMessage);
  document.addEventListener("htmx:ws:before:message:incoming", (event) => {
    expectMessage();
    agentui.serverIsBack();
    if (event.detail.message.data === HEARTBEAT) event.preventDefault();
  });

  document.addEventListener("htmx:ws:after:message:incoming", () => {
    if (document.getElementById("connection").dataset.state !== "live") showConnection("live", "Live");
    showTimes();
  });
  document.addEventListener("htmx:ws:close", ({ detail }) => {
    if (detail.code === ACCESS_CHANGED) {
      clearTimeout(watchdog);
      showConnection("lost", "This page is no longer live. Reload it.");
    } else if (detail.code !== 1000) showConnection("lost", LOST);
  });

  // A page that comes back from the browser's history has a closed socket and an old state.
  addEventListener("pageshow", (event) => event.persisted && agentui.reload());
  document.addEventListener("DOMContentLoaded", showTimes);
  setInterval(showTimes, 20000);
})();
