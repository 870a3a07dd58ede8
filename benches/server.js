// usage: node server.js FOLDER MILLISECONDS
// Serves a folder through nginx with that latency. Prints its URL, and ends with its standard input.
import { nginx, proxy } from "../tests/e2e/servers.js";

const web = await nginx(process.argv[2]);
const slow = await proxy(web.port, { latency: Number(process.argv[3]) });
console.log(`${slow.origin}/open/`);
process.stdin.resume().on("end", () => [slow.close(), web.close()]);
