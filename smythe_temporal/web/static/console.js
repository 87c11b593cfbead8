// The pages work without this. It keeps them fresh, and guards and reports on their forms.

const $ = (selector, root = document) => root.querySelector(selector);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function fillInToken() {
  const field = $("#token");
  if (!field || !location.hash) return;
  field.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
}

// What the server last sent for each part, so that an unchanged one is left as the reader has it.
const sent = new Map();
const partsOf = (main) => [...main.querySelectorAll(":scope > [id]")];

function replace(part, fresh) {
  const html = fresh.outerHTML;
  if (sent.get(fresh.id) === html) return;
  sent.set(fresh.id, html);
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const typing = $("#filter", part);
  if (typing && !typing.hidden) $("#rows", part).replaceWith($("#rows", fresh));
  else part.replaceWith(fresh);
  const now = document.getElementById(fresh.id);
  const address = focused?.getAttribute("href");
  if (address) $(`[href="${CSS.escape(address)}"]`, now)?.focus({ preventScroll: true });
}

async function refresh(main) {
  const headers = { Accept: "text/html", "If-None-Match": main.dataset.live };
  const response = await fetch(location.href, { headers });
  if (response.redirected) return location.reload();
  if (response.status === 304) return;
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = $("main", page);
  // A link that is replaced between press and release loses its click.
  while ($("a:active, button:active", main)) await pause(100);
  for (const part of partsOf(fresh)) replace(document.getElementById(part.id), part);
  document.title = page.title;
  if ("live" in fresh.dataset) main.dataset.live = fresh.dataset.live;
  else delete main.dataset.live;
}

async function keepFresh(main) {
  for (const part of partsOf(main)) sent.set(part.id, part.outerHTML);
  let took = 0;
  while ("live" in main.dataset) {
    // A large run is slow to draw, so it is asked for less often.
    await pause(Math.max(main.dataset.live ? 1000 : 4000, 3 * took));
    followText();
    if (document.hidden) continue;
    const start = performance.now();
    $("#offline").hidden = await refresh(main).then(() => true, () => false);
    took = Math.min(performance.now() - start, 5000);
  }
  followText();
}

// A browser allows few connections to a host, so a hidden tab lets go of its stream.
let followed = null;

function followText() {
  const box = document.hidden ? null : $("[data-events]");
  if (box === (followed?.box ?? null)) return;
  followed?.source.close();
  followed = box && { box, source: new EventSource(box.dataset.events) };
  if (!followed) return;
  const on = (type, act) =>
    followed.source.addEventListener(type, (message) => {
      const event = JSON.parse(message.data);
      if (event.node === box.dataset.node) act(event);
    });
  let reply = null;
  on("text", (event) => {
    if (event.data.reply !== reply) box.replaceChildren();
    reply = event.data.reply;
    box.append(event.text);
  });
  on("restart", () => box.replaceChildren());
  on("node", () => box.replaceChildren());
  on("tool_call", (event) => box.replaceChildren(`Calling ${event.text}…`));
  followed.source.addEventListener("end", (message) => message.target.close());
}

// `maxlength` would cut a pasted text without a word.
function measure(field) {
  const over = [...field.value].length - field.dataset.most;
  const count = `${over.toLocaleString("en")} character${over === 1 ? "" : "s"}`;
  const problem = over > 0 ? `This is ${count} too long. Shorten it.` : "";
  field.setCustomValidity(problem);
  Object.assign($("[data-excess]", field.form), { textContent: problem, hidden: !problem });
}

// What was last sent stays with its tab until the next page, in case that is a refusal or a sign-in.
const typedIn = (form) =>
  [...form.elements].filter((each) => each.name && !["hidden", "submit"].includes(each.type));

function keepTyped(form) {
  const fields = typedIn(form).map(({ name, type, value, checked }) => ({ name, type, value, checked }));
  const action = form.getAttribute("action");
  sessionStorage.typed = JSON.stringify({ action, signer: document.body.dataset.signer, fields });
}

function restoreTyped() {
  const { signer, unsent } = document.body.dataset;
  const kept = JSON.parse(sessionStorage.typed ?? "null");
  if (signer) delete sessionStorage.typed;
  if (unsent !== undefined) {
    const here = new URL(location);
    here.searchParams.delete("unsent");
    history.replaceState(null, "", here);
    if (kept?.signer !== signer) return;
  }
  if (!kept) return;
  const form = unsent !== undefined && $(`form[action="${CSS.escape(kept.action)}"]`);
  for (const field of form ? typedIn(form) : []) {
    const isBox = field.type === "checkbox";
    const was = kept.fields.find((x) => x.name === field.name && (!isBox || x.value === field.value));
    if (was) Object.assign(field, isBox ? { checked: was.checked } : { value: was.value });
  }
  form?.closest?.("details")?.setAttribute("open", "");
  const texts = kept.fields.filter((each) => each.type.startsWith("text") && each.value);
  if (!texts.length || !$("#typed")) return;
  $("#typed textarea").value = texts.map((each) => each.value).join("\n\n");
  $("#typed").hidden = false;
}

// Changes at a gate stay with their tab until the server has taken them, or their author signs out.
function dropDrafts() {
  const here = new URL(location);
  $("[action='/signout']")?.addEventListener("submit", (event) => {
    const hasDrafts = Object.keys(sessionStorage).some((key) => key.startsWith("draft "));
    if (hasDrafts && !confirm("Sign out, and lose what you have typed at a gate?")) event.preventDefault();
    else sessionStorage.clear();
  });
  if (!here.searchParams.has("taken")) return;
  sessionStorage.removeItem(`draft ${here.searchParams.get("taken")}`);
  here.searchParams.delete("taken");
  history.replaceState(null, "", here);
}

// A second click comes before the next page does. If none comes, the form works again.
const AGAIN_AFTER_MS = 5000;
let sentAt = -Infinity;

function guard(event) {
  const { target: form, submitter: button } = event;
  if (event.defaultPrevented || form.method !== "post" || !form.closest("main") || $("#token")) return;
  const comment = form.elements.comment;
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (performance.now() - sentAt < AGAIN_AFTER_MS) {
    event.preventDefault();
  } else if (button?.dataset.needsComment && !comment.value.trim()) {
    event.preventDefault();
    comment.setCustomValidity(button.dataset.needsComment);
    comment.reportValidity();
    measure(comment);
  } else if (comment?.reportValidity() === false || (question && !confirm(question))) {
    event.preventDefault();
  } else {
    sentAt = performance.now();
    keepTyped(form);
  }
}

fillInToken();
addEventListener("hashchange", fillInToken);
addEventListener("submit", guard);
addEventListener("pageshow", () => (sentAt = -Infinity));
addEventListener("input", ({ target }) => target.dataset.most && measure(target));
restoreTyped();
dropDrafts();
document.querySelectorAll("[data-most]").forEach(measure);
followText();
keepFresh($("main"));
