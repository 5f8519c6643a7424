// Each crossing between wasm and JavaScript costs more than these do, so each does its steps in one.

const STREAMED_BYTES = 1 << 20;

export function headerText(request) {
  let text = "";
  request.headers.forEach((value, name) => (text += `${name}:${value}\n`));
  return text;
}

export function header(message, name) {
  return message.headers.get(name);
}

// Each call of the result gives the next `least` to `most` bytes, or fewer at the body's end. Filling one
// buffer takes far less CPU than a plain reader's 4 kB at a time. With `reuse`, it overwrites the last piece.
export function readerOf(message, reuse) {
  let reader, buffer;
  return async (least, most) => {
    reader ??= message.body?.getReader({ mode: "byob" });
    if (!(buffer?.byteLength >= most)) buffer = new ArrayBuffer(most);
    const piece = (await reader?.readAtLeast(least, new Uint8Array(buffer, 0, most)))?.value;
    buffer = reuse ? piece?.buffer : undefined;
    return piece ?? new Uint8Array();
  };
}

// The runtime would copy any other kind of body, and an isolate has no room for spare copies of 25 MiB.
function bodyOf(pieces) {
  const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
  if (length <= STREAMED_BYTES) return pieces.length > 1 ? new Blob(pieces) : pieces[0];
  const { readable, writable } = new FixedLengthStream(length);
  // If this fails, so does the request.
  pour(pieces, writable.getWriter()).catch(() => {});
  return readable;
}

// Lets go of each piece once it is written.
async function pour(pieces, writer) {
  for (let piece; (piece = pieces.shift()); ) {
    for (let start = 0; start < piece.length; start += STREAMED_BYTES) {
      await writer.write(piece.subarray(start, start + STREAMED_BYTES));
    }
  }
  await writer.close();
}

export function namespaceOf(env, binding) {
  return env.JURISDICTION ? env[binding].jurisdiction(env.JURISDICTION) : env[binding];
}

// The hint counts only for an object that does not exist yet.
export function stubOf(env, binding, name) {
  return namespaceOf(env, binding).getByName(name, env.LOCATION_HINT ? { locationHint: env.LOCATION_HINT } : undefined);
}

export function send(stub, url, method, pieces, signal) {
  return stub.fetch(url, { method, body: bodyOf(pieces), signal });
}

export function respond(status, contentType, retryAfter, body) {
  const headers = { "content-type": contentType };
  if (retryAfter) headers["retry-after"] = retryAfter;
  return new Response(body, { status, headers });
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
  const options = { method: "POST", headers, body: bodyOf([body]), signal, redirect: "manual" };
  const answer = await fetch(url, options);
  const { status, headers: answered } = answer;
  const start = await readStart(answer, answered, most).catch(() => new Uint8Array());
  return [status, status < 300 ? null : answered.get("retry-after"), start];
}

async function readStart(answer, headers, most) {
  const length = headers.get("content-length");
  const isShort = length !== null && length <= most && !headers.has("content-encoding");
  if (isShort) return new Uint8Array(await answer.arrayBuffer());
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
