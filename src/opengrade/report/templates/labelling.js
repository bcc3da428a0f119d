
// The labelling queue: a key presses the control that names it, once.
byId("queue")?.addEventListener("submit", (event) => {
  if (event.target.dataset.sent) event.preventDefault();
  event.target.dataset.sent = "yes";
});
addEventListener("pageshow", () => delete byId("queue")?.dataset.sent);
addEventListener("keydown", (event) => {
  const form = byId("queue");
  if (!form || event.repeat || event.isComposing) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select, textarea")) {
    if (event.target.form === form && ["Enter", "Escape"].includes(event.key)) event.target.blur();
    return;
  }
  const controls = [...form.querySelectorAll("[aria-keyshortcuts]")];
  const control = controls.find((c) => c.getAttribute("aria-keyshortcuts") === event.key.toUpperCase());
  if (!control) return;
  event.preventDefault();
  control.matches("input") ? control.focus() : control.click();
});
