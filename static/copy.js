// Copies a secret that is shown only once, when the button beside it is pressed.
document.addEventListener("click", async ({ target }) => {
  if (!("copy" in target.dataset)) return;
  const secret = target.previousElementSibling;
  getSelection().selectAllChildren(secret);
  // Browsers offer the clipboard only on HTTPS and localhost.
  const isCopied = await navigator.clipboard?.writeText(secret.textContent).then(() => true, () => false);
  target.textContent = isCopied ? "Copied" : "Press Ctrl+C";
});
