// Keeps the keyboard's place while the page is drawn anew.

// Return a function that focuses this button again: itself, its successor, or else what it was in.
export function bookmark(button) {
  const data = JSON.stringify(button.dataset);
  const containers = [];
  for (let each = button.parentElement; each; each = each.parentElement) containers.push(each);
  return (options) => {
    const container = containers.find((each) => each.isConnected);
    const successors = [...container.querySelectorAll("button")].filter(
      (each) => JSON.stringify(each.dataset) === data,
    );
    const owner = container.closest(".node")?.querySelector("button") ?? container.closest("[tabindex]");
    (button.isConnected ? button : (successors[0] ?? owner))?.focus(options);
  };
}

export function keepingFocus(draw) {
  const focused = document.activeElement;
  const restore = focused !== document.body && bookmark(focused);
  draw();
  if (restore && document.activeElement !== focused) restore({ preventScroll: true });
}
