// Leaves the empty filters out of a search's address, so that it is short enough to share.
document.querySelector("form[data-tidy]").addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
