// Puts the picture of a cited page in place of its link, once its citation is opened.

const LINK = "a[data-shows-page]";
const SHOWN_WITH_A_CELL = 3;

async function show(link) {
  if (!link || link.ariaBusy === "true") return;
  Object.assign(link, { ariaBusy: "true", textContent: "Drawing the page…" });
  try {
    const response = await fetch(link.href);
    if (!response.ok) throw new Error((await response.json()).detail);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const shown = page.querySelector(".pictured");
    // Another copy of this picture may be in a part that is hidden, or about to be replaced.
    const own = `-${Math.random().toString(36).slice(2)}`;
    for (const image of shown.querySelectorAll("image")) image.id += own;
    for (const use of shown.querySelectorAll("use")) use.href.baseVal += own;
    const hadFocus = link === document.activeElement;
    link.parentElement.replaceWith(shown);
    if (hadFocus) shown.querySelector("summary")?.focus({ preventScroll: true });
  } catch (error) {
    const why = error.name === "Error" ? error.message : "The server is not answering.";
    Object.assign(link, { ariaBusy: "false", textContent: `${why} Try again` });
  }
}

addEventListener("click", (event) => {
  const link = event.target.closest(LINK);
  if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  show(link);
});

// Neither event bubbles. The second is a grid's, for a cell.
addEventListener("toggle", ({ target }) => target.matches(":popover-open") && show(target.querySelector(LINK)), true);
addEventListener("opened", ({ detail }) => [...detail.querySelectorAll(LINK)].slice(0, SHOWN_WITH_A_CELL).forEach(show), true);
