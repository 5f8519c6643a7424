// Each crossing between wasm and JavaScript costs more than these do, so each does its steps in one.

export function headerText(request) {
  let text = "";
  request.headers.forEach((value, name) => (text += `${name}:${value}\n`));
  return text;
}

export function header(message, name) {
  return message.headers.get(name);
}

// Each call of the result gives the next chunk, in the place of the last. A plain reader would give 4 kB at a time.
export function chunksOf(message) {
  const reader = message.body?.getReader({ mode: "byob" });
  let buffer = new ArrayBuffer(128 * 1024);
  return async () => {
    const { value, done } = (await reader?.read(new Uint8Array(buffer))) ?? { done: true };
    buffer = value?.buffer;
    return done ? undefined : value;
  };
}

export function join(pieces) {
  return new Blob(pieces);
}

export function send(stub, url, method, body) {
  return stub.fetch(url, { method, body });
}

export function respond(status, contentType, retryAfter, body) {
  const headers = { "content-type": contentType };
  if (retryAfter) headers["retry-after"] = retryAfter;
  return new Response(body, { status, headers });
}

export function respondWithBytes(view) {
  return new Response(view.slice());
}

// Gives the status, Retry-After, and as much of the answer as comes in time, up to about `most` bytes.
export async function post(url, headerText, body, signal, most) {
  // The runtime takes an object several times faster than a list of pairs.
  const headers = Object.create(null);
  for (const line of headerText.split("\n")) {
    const colon = line.indexOf(":");
    const [name, value] = [line.slice(0, colon), line.slice(colon + 1)];
    if (colon > 0) headers[name] = name in headers ? `${headers[name]}, ${value}` : value;
  }
  const answer = await fetch(url, { method: "POST", headers, body, signal, redirect: "manual" });
  const { status, headers: answered } = answer;
  const start = await readStart(answer, answered, most).catch(() => new Uint8Array());
  return [status, status < 300 ? null : answered.get("retry-after"), start];
}

async function readStart(answer, headers, most) {
  const length = headers.get("content-length");
  if (length !== null && length <= most && !headers.has("content-encoding")) return new Uint8Array(await answer.arrayBuffer());
  const reader = answer.body.getReader();
  let start = [];
  while (start.length < most) {
    const { value } = await reader.read().catch(() => ({}));
    if (!value) return new Uint8Array(start);
    start = [...start, ...value.subarray(0, most - start.length)];
  }
  await reader.cancel();
  return new Uint8Array(start);
}
