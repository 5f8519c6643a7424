// Each crossing between wasm and JavaScript costs more than these do, so each does its steps in one.

const LARGEST_CHUNK = 128 << 10;
const STREAMED_BYTES = 1 << 20;

export function headerText(request) {
  let text = "";
  request.headers.forEach((value, name) => (text += `${name}:${value}\n`));
  return text;
}

export function header(message, name) {
  return message.headers.get(name);
}

// Each call of the result gives the next chunk, in the place of the last. A plain reader gives 4 kB at a time.
export function chunksOf(message) {
  const reader = message.body?.getReader({ mode: "byob" });
  let buffer = new ArrayBuffer(4096);
  return async () => {
    const { value, done } = (await reader?.read(new Uint8Array(buffer))) ?? { done: true };
    if (done) return undefined;
    // It grows only with what really comes, so that idle connections hold little.
    const isTooSmall = value.length === value.buffer.byteLength && value.length < LARGEST_CHUNK;
    buffer = isTooSmall ? new ArrayBuffer(2 * value.length) : value.buffer;
    return value;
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

export function send(stub, url, method, pieces) {
  return stub.fetch(url, { method, body: bodyOf(pieces) });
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
