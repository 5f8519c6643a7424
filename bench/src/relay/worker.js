// The bare relay as a Durable Object. Its classes have Switchboard's names, so it runs with the same settings.
import { DurableObject } from "cloudflare:workers";
import targets from "./targets.js";

// A row holds at most 2 MB.
const PART_BYTES = 1 << 20;

export default {
  fetch(request, env) {
    return env.HUB.get(env.HUB.idFromName("relay")).fetch(request);
  },
};

export class Courier extends DurableObject {}

export class Hub extends DurableObject {
  #nextCommit = null;

  constructor(state, env) {
    super(state, env);
    state.storage.sql.exec("CREATE TABLE parts (sender_id TEXT, start INTEGER, bytes BLOB, UNIQUE (sender_id, start))");
  }

  async fetch(request) {
    if (request.method === "POST") {
      const body = new Uint8Array(await request.arrayBuffer());
      // Writes with no wait between them share a commit, and the runtime holds all output until it is durable.
      await (this.#nextCommit ??= scheduler.wait(1).then(() => (this.#nextCommit = null)));
      this.#store(request.headers.get("x-github-delivery"), body);
      targets.forEach((target) => forward(target, body));
    }
    return new Response();
  }

  #store(senderId, body) {
    for (let start = 0; start < body.length; start += PART_BYTES) {
      const part = body.subarray(start, start + PART_BYTES);
      this.ctx.storage.sql.exec("INSERT INTO parts VALUES (?, ?, ?)", senderId, start, part);
    }
  }
}

async function forward(target, body) {
  const answer = await fetch(target, { method: "POST", body });
  await answer.bytes();
}
