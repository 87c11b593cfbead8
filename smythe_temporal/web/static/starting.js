// Sends the form of a new run: first for its estimate, and then to start it.
// It shows progress, sends the files only once, and keeps them if the server refuses.

const form = document.querySelector("#start");
const $ = (selector) => form.querySelector(selector);
const [progress, alert, status] = ["progress", "[role=alert]", "[role=status]"].map($);
const EXPIRED = "Your sign-in has expired. Sign in again in another tab, and then go on here.";
const LEAVE_THE_ESTIMATE = ["name", "max_budget_usd"];

// The id of the chosen files, whether the server may have them, and how often the form has changed.
let [upload, isHeld, edits] = [form.elements.upload.value, false, 0];

// A browser writes a quote in a name as %22, and leaves a name that has %22 as it is.
function dataToSend() {
  const data = new FormData(form);
  const files = isHeld ? [] : data.getAll("documents");
  data.delete("documents");
  for (const file of files) {
    const name = file.webkitRelativePath || file.name;
    if (name) data.append("escaped-documents", file, name.replaceAll("%", "%25"));
  }
  data.set("upload", upload);
  if (isHeld) data.set("held", "true");
  return data;
}

function post(address) {
  const request = new XMLHttpRequest();
  request.open("POST", address);
  request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
  request.upload.onload = () => progress.removeAttribute("value");
  request.send(dataToSend());
  return new Promise((resolve) => (request.onloadend = () => resolve(request)));
}

function refusalOf({ status, statusText, responseText }) {
  if (!status) return "The upload was cut off. Try again.";
  if (status === 401) return EXPIRED;
  return responseText.startsWith("{") ? JSON.parse(responseText).detail : `The server refused it: ${statusText}.`;
}

function settle({ working = "", problem = "" }) {
  for (const button of form.querySelectorAll("button")) button.disabled = Boolean(working);
  progress.hidden = !working;
  status.textContent = working;
  Object.assign(alert, { textContent: problem, hidden: !problem });
}

function showEstimate(section) {
  $("#estimate")?.remove();
  if (section) alert.before(section);
  $("#estimating").hidden = Boolean(section);
  section?.focus();
  weighBudget();
}

function weighBudget() {
  const [notice, { value }] = [$("[data-over]"), form.elements.max_budget_usd];
  if (notice) notice.hidden = Number(notice.dataset.over) <= Number(value);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const start = event.submitter?.getAttribute("formaction");
  const [address, sent, before] = [start ?? form.getAttribute("action"), upload, edits];
  settle({ working: start ? "Starting…" : "Working it out…" });
  let answer = await post(address);
  if (answer.status === 410) {
    isHeld = false; // they have expired, or another server has them
    answer = await post(address);
  }
  if (answer.status === 200 && start) return location.replace(answer.responseURL);
  isHeld ||= !start && upload === sent && [200, 422].includes(answer.status);
  settle({ problem: answer.status === 200 ? "" : refusalOf(answer) });
  if (answer.status !== 200 || edits !== before) return;
  showEstimate(new DOMParser().parseFromString(answer.responseText, "text/html").querySelector("#estimate"));
});

// Enter in a field never spends: it presses the first button, which only estimates.
form.addEventListener("input", ({ target }) => {
  if (LEAVE_THE_ESTIMATE.includes(target.name)) return weighBudget();
  edits++;
  if (target.type === "file") [upload, isHeld] = [Math.random().toString(36).slice(2), false];
  showEstimate(null);
});
