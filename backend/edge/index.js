// The Worker's entry. `cargo xtask worker` copies it next to the wasm and its bindings.
import module from "./switchboard_bg.wasm";
import { fetch, initSync, wakeHubs } from "./switchboard.js";

// Every wake-up of a Rust future goes through this, and a promise does it without leaving JavaScript.
const resolved = Promise.resolve();
globalThis.queueMicrotask = (task) => void resolved.then(task);

initSync({ module });

export { Courier, Hub } from "./switchboard.js";
export default {
  fetch(request, env, context) {
    const response = fetch(request, env);
    // If the sender hung up and the request were dropped, its wasm memory would never be freed.
    context.waitUntil(response);
    return response;
  },
  scheduled: (_, env) => wakeHubs(env),
};
