// Sorts, filters and pages a grid in place, opens its cells, and sends a row back.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const TYPING_MS = 200;
// Where there is room, a cell opens beside the grid, which can still be used.
const BESIDE = matchMedia("(min-width: 70rem)");

class Expired extends Error {}

export async function ask(address, body) {
  const sent = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, body && sent).catch(() => {
    throw new Error("The server is not answering. Try again: what you typed is kept.");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Expired("Your sign-in has expired. What you typed is kept.");
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The server refused it: ${response.status}.`);
}

// Its sources are renamed, since the page may have some of its own.
export async function partOf(response, selector, prefix = "") {
  const part = $(selector, new DOMParser().parseFromString(await response.text(), "text/html"));
  for (const name of prefix ? ["id", "popovertarget"] : [])
    for (const each of $$(`[${name}]`, part)) each.setAttribute(name, prefix + each.getAttribute(name));
  return part;
}

export function tell(within, error) {
  const box = $("[data-trouble]", within);
  box.hidden = !error;
  box.textContent = error?.message ?? "";
  if (!(error instanceof Expired)) return;
  const href = `/signin?${new URLSearchParams({ next: location.pathname + location.search })}`;
  box.append(" ", Object.assign(document.createElement("a"), { href, textContent: "Sign in again" }));
}

export function afterTyping(act) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(act, TYPING_MS);
  };
}

const isPlain = (click) => !(click.metaKey || click.ctrlKey || click.shiftKey || click.altKey);

class Grid {
  #asked = 0;
  #opened = 0;
  #place = null;

  constructor(card) {
    this.card = card;
    this.node = card.dataset.node;
    this.dialog = $("dialog", card);
    this.form = $("[role=search]", card);
    // A gate's address has no room for a view, so the tab keeps it, through rounds too.
    this.atAGate = Boolean($("#decide"));
    this.key = `${document.body.dataset.signer} ${card.dataset.address} ${this.node}`;
    this.query = this.atAGate ? (sessionStorage[`view ${this.key}`] ?? "") : location.search;
    $("table", card).role = "grid";

    const filter = () => this.show(this.#filters());
    const filterSoon = afterTyping(filter);
    card.addEventListener("input", ({ target }) => target.form === this.form && filterSoon());
    this.form.addEventListener("submit", (event) => (event.preventDefault(), filter()));
    card.addEventListener("click", (event) => this.#click(event));
    card.addEventListener("keydown", (event) => this.#press(event));
    this.dialog.addEventListener("close", () => {
      this.#opened++;
      this.#current?.focus();
    });
    this.#drawn();
    if (this.atAGate && this.query) this.show(this.query, { fillIn: true });
  }

  address(route, query) {
    const asked = new URLSearchParams(query);
    asked.set("node", this.node);
    asked.set("seen", this.card.dataset.version);
    return `${this.card.dataset.address}/${route}?${asked}`;
  }

  async show(query, { fillIn = false, keepPlace = false } = {}) {
    const turn = ++this.#asked;
    this.query = query = String(new URLSearchParams(query));
    if (fillIn) for (const each of this.#fields) each.value = new URLSearchParams(query).get(each.name) ?? "";
    if (this.atAGate) sessionStorage[`view ${this.key}`] = query;
    else history.replaceState(null, "", `?${query}`);
    this.card.ariaBusy = "true";
    try {
      const fresh = await partOf(await ask(this.address("rows", query)), ".tabular");
      // A link that is replaced between press and release loses its click.
      while ($("a:active", this.card) && keepPlace) await new Promise(requestAnimationFrame);
      if (turn === this.#asked) this.#draw(fresh, keepPlace);
    } catch (error) {
      if (turn === this.#asked) tell(this.card, error);
    }
    if (turn === this.#asked) this.card.ariaBusy = "false";
  }

  get #fields() {
    return [...this.form.elements].filter((each) => each.type !== "hidden");
  }

  get #current() {
    return $(`tbody [data-place="${CSS.escape(this.#place)}"]`, this.card) ?? $("tbody a", this.card);
  }

  #filters() {
    const query = new URLSearchParams(this.query);
    query.delete("start");
    query.set("node", this.node);
    for (const { name, value } of this.#fields) value ? query.set(name, value) : query.delete(name);
    return query;
  }

  #draw(fresh, keepPlace) {
    const focused = document.activeElement.closest("[data-part]") && document.activeElement;
    this.card.dataset.version = fresh.dataset.version;
    for (const part of $$("[data-part]", fresh)) $(`[data-part=${part.dataset.part}]`, this.card).replaceWith(part);
    tell(this.card, null);
    this.#drawn();
    if (focused && !focused.isConnected) {
      const again = $(`[data-place="${CSS.escape(focused.dataset.place)}"]`, this.card);
      (again ?? this.#current)?.focus({ preventScroll: true });
    }
    if (keepPlace) return;
    $(".frame", this.card).scrollTop = 0;
    $("[data-said]", this.card).textContent = $(".pager span", this.card).textContent;
  }

  // The cells are one stop for Tab, and the arrow keys move among them.
  #drawn() {
    const current = this.#current;
    for (const link of $$("tbody a", this.card)) link.tabIndex = link === current ? 0 : -1;
    this.card.dispatchEvent(new Event("drawn"));
  }

  #moveTo(link) {
    this.#current.tabIndex = -1;
    this.#place = link.dataset.place;
    link.tabIndex = 0;
    link.scrollIntoView({ block: "nearest", inline: "nearest" });
    return link;
  }

  #beside(link, down, across) {
    const cell = link.closest("td");
    const row = cell.closest("tbody").rows[cell.parentElement.sectionRowIndex + down];
    return row?.cells[cell.cellIndex + across]?.querySelector("a");
  }

  #press(event) {
    if (event.key === "Escape" && !$(":popover-open")) this.dialog.close();
    const link = event.target.closest("tbody a[data-cell]");
    if (!link || !isPlain(event)) return;
    const { cellIndex, parentElement: row } = link.closest("td");
    const steps = {
      ArrowUp: [-1, 0],
      ArrowDown: [1, 0],
      ArrowLeft: [0, -1],
      ArrowRight: [0, 1],
      Home: [0, 1 - cellIndex],
      End: [0, row.cells.length - 1 - cellIndex],
    };
    if (!(event.key in steps)) return;
    event.preventDefault();
    const next = this.#beside(link, ...steps[event.key]);
    if (!next) return;
    this.#moveTo(next).focus({ preventScroll: true });
    if (this.dialog.open) this.#open(next, false);
  }

  #click(event) {
    const { target } = event;
    const link = target.closest("[data-part] a");
    if (target.matches("[data-close]")) this.dialog.close();
    if (target.dataset.step) {
      const next = this.#beside(this.#current, Number(target.dataset.step), 0);
      if (next) this.#open(next, false);
    }
    if (!link || !isPlain(event)) return;
    event.preventDefault();
    if (link.dataset.cell) this.#open(link, true);
    else this.show(link.search, { fillIn: true });
  }

  async #open(link, takesFocus) {
    const [turn, body] = [++this.#opened, $("[data-body]", this.dialog)];
    for (const button of $$("[data-step]", this.dialog))
      button.ariaDisabled = String(!this.#beside(link, Number(button.dataset.step), 0));
    body.replaceChildren("Opening…");
    tell(this.dialog, null);
    if (!this.dialog.open) this.dialog[BESIDE.matches ? "show" : "showModal"]();
    this.#moveTo(link);
    try {
      const cell = await partOf(await ask(this.address("cell", link.search)), ".opened", "cell-");
      if (turn !== this.#opened) return;
      cell.className = "opened";
      body.replaceChildren(cell);
      this.#offerSendingBack($("[data-row]", cell));
      this.card.dispatchEvent(new CustomEvent("opened", { detail: cell }));
      if (takesFocus) $("h2", cell).focus();
    } catch (error) {
      if (turn !== this.#opened) return;
      body.replaceChildren();
      tell(this.dialog, error);
    }
  }

  #offerSendingBack(details) {
    if (!details || !$("#gate")) return;
    const { address, shown } = $("#gate").dataset;
    const [node, form] = [JSON.parse(details.dataset.row), $("form", details)];
    const [field, button, key] = [form.elements.remark, $("button", form), `remark ${this.key} ${node}`];
    field.value = sessionStorage[key] ?? "";
    Object.assign(details, { hidden: false, open: Boolean(field.value) });
    field.oninput = () => (sessionStorage[key] = field.value);
    form.onsubmit = async (event) => {
      event.preventDefault();
      button.disabled = true;
      try {
        await ask(address, { decision: "revise", node, shown, comment: field.value });
        delete sessionStorage[key];
        this.card.dispatchEvent(new Event("leaving", { bubbles: true }));
        const view = new URLSearchParams(this.query);
        view.set("node", this.node);
        location.assign(`${this.card.dataset.address}?${view}`);
      } catch (error) {
        tell(form, error);
        button.disabled = false;
      }
    };
  }
}

export const grids = $$(".tabular").map((card) => new Grid(card));

// The console keeps a live page's header fresh, and that names the table's latest version.
new MutationObserver(() => {
  const [version, [grid]] = [$("#head")?.dataset.version, grids];
  if (!version || version === grid.card.dataset.version) return;
  grid.card.dataset.version = version;
  grid.show(grid.query, { keepPlace: true });
}).observe($("main"), { childList: true });

addEventListener("click", (event) => {
  const link = event.target.closest("[data-shows]");
  const grid = grids.find((each) => each.node === link?.dataset.shows);
  if (!grid || !isPlain(event)) return;
  event.preventDefault();
  grid.show(link.search, { fillIn: true });
  grid.card.scrollIntoView({ block: "nearest" });
});
