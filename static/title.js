// The tab's title shows how many runs wait. That matters most while the tab is hidden, so htmx must keep the socket
// open then.
htmx.config.ws.pauseOnBackground = false;

document.addEventListener("DOMContentLoaded", () => {
  const title = document.title;
  const show = () => {
    const count = Number(document.getElementById("inbox-count")?.textContent);
    document.title = count ? `(${count}) ${title}` : title;
  };
  new MutationObserver(show).observe(document.querySelector(".top"), { childList: true, characterData: true, subtree: true });
  show();
});
