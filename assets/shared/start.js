// Runs after the dashboard's bindings, which define `initSync`.

/** The bytes of a part of this file. Each of its lines is base64 of its own. */
async function unpack(part) {
  const decode = (line) => {
    const text = atob(line);
    const bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
    return bytes;
  };
  const packed = new Blob(part.textContent.split("\n").map(decode));
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

const CUT_OFF = "the file is damaged or cut off. Ask for it again, or copy it once more.";

function fail(cause) {
  const notice = document.createElement("p");
  notice.className = "banner";
  notice.role = "alert";
  notice.textContent = `This page cannot show its profile: ${cause}`;
  document.body.replaceChildren(notice);
}

async function startPage() {
  // This part is written last.
  if (!document.getElementById("contents")) return fail(CUT_OFF);
  if (!globalThis.DecompressionStream || !globalThis.WebAssembly) {
    return fail("this browser is too old, or has WebAssembly turned off.");
  }
  const part = (name) => unpack(document.getElementById(name));
  const profileParts = [...document.querySelectorAll("[data-profile]")];
  const [dashboard, engine, script, contents, ...files] = await Promise.all([
    part("dashboard").then(WebAssembly.compile),
    part("engine").then(WebAssembly.compile),
    part("worker"),
    part("contents"),
    ...profileParts.map(async (part) => [Number(part.dataset.profile), await unpack(part)]),
  ]);
  const saved = new Map(files.map(([id, file]) => [id, new Blob([file])]));
  const worker = new Worker(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  worker.onerror = ({ message }) => fail(`its engine stopped (${message}). It may be out of memory.`);
  worker.postMessage(
    { engine, files },
    files.map(([, file]) => file),
  );
  globalThis.flamewatchShared = {
    contents: new TextDecoder().decode(contents),
    ask: (frame) => worker.postMessage(frame.slice()),
    listen: (listener) => worker.addEventListener("message", listener),
    file: (id) => saved.get(id),
  };
  document.body.replaceChildren();
  initSync({ module: dashboard });
}

// A part that does not unpack gives one of several errors, none of which says more than that.
const isDamage = (error) => ["TypeError", "InvalidCharacterError", "AbortError"].includes(error.name);
startPage().catch((error) =>
  fail(isDamage(error) ? CUT_OFF : `the browser cannot run it (${error.message}).`),
);
