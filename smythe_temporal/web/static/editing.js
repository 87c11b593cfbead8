// A person's changes at a gate. Each is kept in the tab as it is typed, checked by the server, and
// sent with the approval.

import { $, $$, afterTyping, ask, grids, partOf, tell } from "./grid.js";

const MOST_CELLS = 5000;
const form = $("#decide");
const mine = $("#mine");
const key = `draft ${mine?.dataset.draft}`;
// A node's name is the key of `cells`, and ITEM/COLUMN the key within that.
const draft = { cells: {}, texts: {}, comment: "", ...JSON.parse(sessionStorage[key] ?? "{}") };
// What the server has said of each change since this page opened. A change is replaced, not altered.
const verdicts = new WeakMap();
const editors = $$(".editor");
let redrawOpenCell = () => {};

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const cellsOf = (node) => Object.entries(draft.cells[node] ?? {});
const allCells = () => Object.keys(draft.cells).flatMap((node) => cellsOf(node).map((each) => [node, ...each]));
const hasChanges = () => allCells().length + Object.keys(draft.texts).length > 0;

// A citation cannot hold the quotation marks of a file's name, and finds the file without them.
function written({ value, quote, file }) {
  const words = quote.trim().replace(/\s+/g, " ");
  return words ? `${value} [${file.replaceAll('"', "")}: "${words}"]` : value;
}

function save() {
  if (hasChanges() || draft.comment) sessionStorage[key] = JSON.stringify(draft);
  else delete sessionStorage[key];
  draw();
}

function setCell(node, place, change) {
  const cells = (draft.cells[node] ??= {});
  if (change) cells[place] = change;
  else delete cells[place];
  if (!cellsOf(node).length) delete draft.cells[node];
}

// Checks

function problemOf(change) {
  const verdict = verdicts.get(change);
  if (verdict?.problem) return verdict.problem;
  return isStale(change) ? `It has become “${verdict.was}” since you corrected it.` : "";
}

function isStale(change) {
  const verdict = verdicts.get(change);
  return Boolean(verdict && !verdict.problem && verdict.was !== change.was && verdict.was !== verdict.now);
}

async function checkCells(grid) {
  const unchecked = cellsOf(grid.node).filter(([, change]) => !verdicts.has(change));
  if (!unchecked.length) return;
  const cells = Object.fromEntries(unchecked.map(([place, change]) => [place, written(change)]));
  const answer = await (await ask(grid.address("check", { as: mine.dataset.signer }), { cells })).json();
  for (const [place, change] of unchecked) {
    verdicts.set(change, answer[place]);
    if (answer[place].changes_nothing && draft.cells[grid.node]?.[place] === change) setCell(grid.node, place, null);
  }
}

async function checkText(editor) {
  const { node, address } = editor.dataset;
  const change = draft.texts[node];
  if (!change || verdicts.has(change)) return;
  const found = await partOf(await ask(address, { text: change.text }), "[data-checked]", `${node}-`);
  verdicts.set(change, JSON.parse(found.dataset.checked));
  if (draft.texts[node] !== change) return;
  if (verdicts.get(change).changes_nothing) delete draft.texts[node];
  $("details", found).open = Boolean($("[data-findings] details", editor)?.open);
  $("[data-findings]", editor).replaceChildren(found);
}

let wasHeldBack = false;

// It returns what kept the server from checking, if anything did.
async function check() {
  const checks = [...grids.map(checkCells), ...editors.map(checkText)];
  const trouble = await Promise.all(checks).then(() => null, (error) => error);
  for (const each of [...editors, ...grids.map((grid) => grid.dialog)]) tell(each, trouble);
  // A check that was due from typing must not wipe the reason why an approval was not sent.
  wasHeldBack &&= Boolean(obstacle());
  tell(form, trouble ?? (wasHeldBack ? new Error(obstacle()) : null));
  save();
  return trouble;
}

const checkSoon = afterTyping(check);

// A decision names one node, so it can change one table and one text, if one of them needs no name.
function tooMany() {
  const [tables, texts] = [Object.keys(draft.cells), Object.keys(draft.texts)];
  const needsTwoNames = tables.length && texts.length && grids.length > 1 && editors.length > 1;
  if (allCells().length > MOST_CELLS) return `One approval can correct ${counted(MOST_CELLS, "cell")}. Undo some.`;
  if (tables.length < 2 && texts.length < 2 && !needsTwoNames) return "";
  return `One approval cannot change all of: ${[...tables, ...texts].join(", ")}. Undo your changes to one.`;
}

function obstacle() {
  const wrong = allCells().filter(([, , change]) => !verdicts.has(change) || problemOf(change));
  if (wrong.length) return `Mend or undo ${counted(wrong.length, "correction")} first. See “Your corrections”.`;
  for (const { dataset } of editors) {
    const change = draft.texts[dataset.node];
    if (change && change.base !== dataset.base) return `${dataset.node} has changed since you began your edit. Keep or discard your version first.`;
    if (change && verdicts.get(change)?.problem !== "") return `Mend your version of ${dataset.node} first. The reason is below it.`;
  }
  return tooMany();
}

// Drawing

function drawGrid(grid) {
  for (const link of $$("[data-cell]", grid.card)) {
    const change = draft.cells[grid.node]?.[JSON.parse(link.dataset.cell)];
    $(".mine", link)?.remove();
    delete link.parentElement.dataset.mine;
    if (!change) continue;
    const [own, mark, problem] = [document.createElement("span"), document.createElement("span"), problemOf(change)];
    Object.assign(mark, { className: "mark", textContent: problem ? "Needs mending" : "Not sent yet" });
    own.className = "mine";
    own.append(valueOf(change), " ", mark);
    link.prepend(own);
    link.parentElement.dataset.mine = problem ? "wrong" : "right";
  }
}

const valueOf = (change) => verdicts.get(change)?.now || change.value || "Not found";

function entryFor([node, place, change]) {
  const entry = $("template", mine).content.firstElementChild.cloneNode(true);
  const where = `${change.item}, ${change.heading}`;
  const texts = { "[data-where]": where, del: change.was, ins: valueOf(change), ".problem": problemOf(change) };
  for (const [part, text] of Object.entries(texts)) $(part, entry).textContent = text;
  const settle = (kept) => () => {
    setCell(node, place, kept);
    save();
    check();
    $("h2", mine).focus({ preventScroll: true });
  };
  const kept = { ...change, was: verdicts.get(change)?.was };
  Object.assign($("[data-keep]", entry), { hidden: !isStale(change), onclick: settle(kept) });
  Object.assign($("[data-undo]", entry), { ariaLabel: `Undo ${where}`, onclick: settle(null) });
  return entry;
}

let listed = "";

function draw() {
  const cells = allCells();
  const edits = Object.keys(draft.texts).length;
  const what = [cells.length && counted(cells.length, "correction"), edits && "your edit"].filter(Boolean).join(" and ");
  // A button that is replaced between press and release loses its click.
  const list = JSON.stringify(cells.map((each) => [each, verdicts.get(each[2])]));
  if (list !== listed) $("ul", mine).replaceChildren(...cells.map(entryFor));
  listed = list;
  mine.hidden = !grids.length;
  $("[data-none]", mine).hidden = cells.length > 0;
  $("#pending").hidden = !cells.length;
  $("#pending span").textContent = tooMany() || `${counted(cells.length, "correction")}, not sent yet.`;
  // Whoever has approved already may still approve with changes.
  const approve = $("[value=approve]", form);
  approve.textContent = what ? `Approve with ${what}` : "Approve";
  if ("onlyChanged" in approve.dataset) approve.hidden = !what;
  grids.forEach(drawGrid);
  for (const editor of editors) {
    const change = draft.texts[editor.dataset.node];
    $("[data-stale]", editor).hidden = !change || change.base === editor.dataset.base;
  }
  redrawOpenCell();
}

// A cell's form

function offerCorrection(grid, fields) {
  const about = JSON.parse(fields.dataset.correction);
  const [place, { value, quote, file }] = [`${about.item}/${about.column}`, fields.elements];
  const [first, current] = [value.value, () => draft.cells[grid.node]?.[place]];
  const take = (isMeant) => {
    // A date that is half typed has no value, and must not pass for none.
    const typed = value.validity.badInput ? "an unfinished date" : value.value;
    const change = { ...about, value: typed, quote: quote.value, file: file.value };
    setCell(grid.node, place, isMeant || typed !== first || quote.value.trim() ? change : null);
    save();
    checkSoon();
  };
  if (current()) for (const field of [value, quote, file]) field.value = current()[field.name];
  fields.hidden = false;
  fields.oninput = () => take(false);
  fields.onclick = ({ target: { dataset } }) => {
    if (!["sets", "cites", "undo"].some((each) => each in dataset)) return;
    const cited = "cites" in dataset && JSON.parse(fields.dataset.cited);
    value.value = "undo" in dataset ? first : (dataset.sets ?? value.value);
    if (cited) [quote.value, file.value] = [cited.quote, cited.file];
    else if (!dataset.sets) quote.value = "";
    take("sets" in dataset);
    (current() ? $(".primary", fields) : value).focus();
  };
  fields.onsubmit = async (event) => {
    event.preventDefault();
    if (await check()) return;
    if (current() && verdicts.get(current())?.problem) value.focus();
    else if (fields.isConnected) grid.dialog.close();
  };
  redrawOpenCell = () => {
    const [change, box] = [current(), $("[data-verdict]", fields)];
    const verdict = change && verdicts.get(change);
    $("[data-undo]", fields).hidden = !change;
    // They would write over what has been typed.
    for (const button of $$("[data-sets]", fields)) button.hidden = Boolean(change);
    if (change && !verdict) return;
    const problem = change && (problemOf(change) || tooMany());
    const said = verdict ? problem || `It will read “${verdict.now}” once you approve.` : "";
    if (box.textContent !== said) box.textContent = said;
    Object.assign(box, { hidden: !said, className: `notice ${problem ? "bad" : "good"}` });
    value.ariaInvalid = String(Boolean(verdict?.problem));
  };
  redrawOpenCell();
}

// A text's editor

function offerEditing(editor) {
  const { node, base } = editor.dataset;
  const [field, button] = [$("textarea", editor), $("[data-edit]", editor)];
  const first = field.value;
  const open = (isOpen) => ([button.hidden, $("[data-pane]", editor).hidden] = [isOpen, !isOpen]);
  const take = (from) => {
    if (field.value !== first) draft.texts[node] = { text: field.value, base: from };
    else delete draft.texts[node];
    if (field.value === first) $("[data-findings]", editor).replaceChildren();
    save();
    checkSoon();
  };
  field.value = draft.texts[node]?.text ?? first;
  open(node in draft.texts);
  field.oninput = () => take(draft.texts[node]?.base ?? base);
  button.onclick = () => (open(true), field.focus(), field.setSelectionRange(0, 0), (field.scrollTop = 0));
  $("[data-keep]", editor).onclick = () => (take(base), field.focus());
  $("[data-undo]", editor).onclick = () => {
    if (field.value !== first && !confirm("Discard your edit?")) return;
    field.value = first;
    take(base);
    open(false);
    button.focus();
  };
}

// The decision

let isCleared = false;

function fillIn(withChanges) {
  const [[table], [text]] = [Object.keys(draft.cells), Object.keys(draft.texts)].map((x) => (withChanges ? x : []));
  const cells = cellsOf(table).map(([place, change]) => [place, written(change)]);
  form.elements.cells.value = table ? JSON.stringify(Object.fromEntries(cells), null, 1) : "";
  form.elements.edit.value = text ? draft.texts[text].text : "";
  form.elements.changed.value = (grids.length > 1 ? (table ?? text) : (text ?? table)) ?? "";
}

async function approveOnceChecked(button) {
  if (await check()) return;
  wasHeldBack = Boolean(obstacle());
  if (wasHeldBack) return tell(form, new Error(obstacle()));
  const untraced = Object.values(draft.texts).flatMap((change) => verdicts.get(change).untraced);
  const question = `Approve, with these marked as untraced? ${untraced.slice(0, 10).join("; ")}`;
  if (untraced.length && !confirm(question)) return;
  await new Promise((resolve) => setTimeout(resolve)); // a form cannot be sent from its own event
  isCleared = true;
  form.requestSubmit(button);
  isCleared = false;
}

function decide(event) {
  const isApproval = event.submitter.value === "approve";
  fillIn(isApproval);
  if (isCleared || !hasChanges()) return;
  if (!isApproval && confirm("Your changes are not sent with this. They stay in this tab for the next round. Go on?")) return;
  event.preventDefault();
  event.stopPropagation();
  if (isApproval) approveOnceChecked(event.submitter);
}

function start() {
  for (const node of Object.keys(draft.texts)) if (!editors.some((x) => x.dataset.node === node)) delete draft.texts[node];
  for (const grid of grids.filter((each) => "correct" in each.card.dataset)) {
    grid.card.addEventListener("drawn", () => drawGrid(grid));
    grid.card.addEventListener("opened", ({ detail }) => offerCorrection(grid, $("[data-correction]", detail)));
  }
  editors.forEach(offerEditing);
  const { comment } = form.elements;
  comment.value ||= draft.comment;
  comment.addEventListener("input", () => ((draft.comment = comment.value), save()));
  form.addEventListener("submit", decide);

  // The tab keeps the changes through the console's own pages, but not once it is closed.
  let staysInTab = false;
  addEventListener("click", ({ target }) => (staysInTab = Boolean(target.closest("a:not([data-place], [href^='#'])"))), true);
  addEventListener("leaving", () => (staysInTab = true));
  addEventListener("beforeunload", (event) => hasChanges() && !staysInTab && event.preventDefault());
  addEventListener("submit", (event) => {
    if (event.defaultPrevented) return;
    staysInTab = true;
    if (event.target !== form) return;
    draft.comment = ""; // from here on, the console's own script keeps it
    save();
  });
  draw();
  check();
}

if (mine) start();
