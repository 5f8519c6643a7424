// The Worker's entry. `cargo xtask worker` copies it next to the wasm and its bindings.
import * as runtime from "cloudflare:workers";
import module from "./switchboard_bg.wasm";
import * as wasm from "./switchboard.js";

// At its CPU limit Cloudflare stops the code without running any `finally`, and keeps the isolate. The wasm
// is then stuck in mid-call and would fail every later request, so the next call ends the isolate instead.
let isInWasm = false;

function guarded(call) {
  if (isInWasm) runtime.abortIsolate("an earlier request was stopped in mid-work, probably at the CPU limit");
  isInWasm = true;
  try {
    return call();
  } finally {
    isInWasm = false;
  }
}

// Every wake-up of a Rust future goes through this, and a promise does it without leaving JavaScript.
const resolved = Promise.resolve();
globalThis.queueMicrotask = (task) => void resolved.then(() => guarded(task));

wasm.initSync({ module });

export class Hub {
  #hub;

  constructor(state, env) {
    this.#hub = guarded(() => new wasm.Hub(state, env));
  }

  fetch(request) {
    return guarded(() => this.#hub.fetch(request));
  }

  alarm() {
    return guarded(() => this.#hub.alarm());
  }
}

export class Courier {
  #courier = guarded(() => new wasm.Courier());

  fetch(request) {
    return guarded(() => this.#courier.fetch(request));
  }
}

export default {
  fetch(request, env, context) {
    const response = guarded(() => wasm.fetch(request, env));
    // If the sender hung up and the request were dropped, its wasm memory would never be freed.
    context.waitUntil(response);
    return response;
  },
  scheduled: (_, env) => guarded(() => wasm.wakeHubs(env)),
};
