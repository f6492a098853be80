// Runs after the engine's bindings, which define `wasm_bindgen`.
// The first message holds the engine and the profiles, and each later one a frame from the page.
self.onmessage = ({ data: { engine, files } }) => {
  wasm_bindgen.initSync({ module: engine });
  const profiles = new wasm_bindgen.Profiles();
  for (const [id, file] of files) profiles.open(id, new Uint8Array(file));
  // An answer waits behind the messages that have already come, one of which may cancel it.
  const turns = new MessageChannel();
  self.onmessage = ({ data }) => {
    profiles.receive(data);
    turns.port1.postMessage(null);
  };
  turns.port2.onmessage = () => {
    const reply = profiles.answer()?.buffer;
    if (reply) self.postMessage(reply, [reply]);
  };
};
