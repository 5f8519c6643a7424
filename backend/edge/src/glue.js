// Each crossing between wasm and JavaScript costs more than these do, so headers cross as one text.

export function headerText(request) {
  let text = "";
  request.headers.forEach((value, name) => (text += `${name}:${value}\n`));
  return text;
}

export function header(message, name) {
  return message.headers.get(name);
}

export function send(stub, url, method, body, headersOf) {
  return stub.fetch(url, { method, body, headers: headersOf?.headers });
}

export function post(url, text, body, signal) {
  const headers = [];
  for (const line of text.split("\n")) {
    const colon = line.indexOf(":");
    if (colon > 0) headers.push([line.slice(0, colon), line.slice(colon + 1)]);
  }
  return fetch(url, { method: "POST", headers, body, signal, redirect: "manual" });
}

export function respond(status, contentType, retryAfter, body) {
  const headers = { "content-type": contentType };
  if (retryAfter) headers["retry-after"] = retryAfter;
  return new Response(body, { status, headers });
}
