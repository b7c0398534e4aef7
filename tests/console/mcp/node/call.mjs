// Makes one call with an official TypeScript client, and prints the result as JSON.
// Usage: TOKEN=... node call.mjs sdk|client URL TOOL ARGUMENTS

const [library, url, name, given] = process.argv.slice(2);
const about = { name: "test", version: "1" };
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } } };

let client;
if (library === "sdk") {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const http = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  client = new Client(about);
  await client.connect(new http.StreamableHTTPClientTransport(new URL(url), options));
} else {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  client = new Client(about, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), options));
  if (client.getNegotiatedProtocolVersion() !== "2026-07-28") throw new Error("It fell back.");
}

await client.listTools(); // A client checks results only against the schemas that it has listed.
console.log(JSON.stringify(await client.callTool({ name, arguments: JSON.parse(given) })));
await client.close();
