// Starts the app. It is a file of its own because the content security policy forbids inline scripts.
const app = "./app.js";
/** @type {{ default: () => Promise<unknown> }} */
const { default: start } = await import(app);
await start();
export {};
